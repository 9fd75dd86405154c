//! A Database's backups, and data to tell a restore by.

use anyhow::{Result, bail, ensure};
use chrono::{DateTime, Utc};
use serde_json::{Value, json};

use crate::{Db, check_condition, text, until};

/// The query of [`Db::checksum`].
pub const CHECKSUM: &str = "select count(*) || ' rows ' || sum(hashtextextended(fish::text, 0)::numeric) from fish";

impl Db {
    /// Adds so many random rows, of about 100 bytes each, to the table `fish`.
    pub async fn stock(&self, rows: u32) -> Result<()> {
        self.execute(&format!(
            "create table if not exists fish (id serial primary key, genes bytea);
             insert into fish (genes) select sha512(random()::text::bytea) from generate_series(1, {rows})"
        ))
        .await
    }

    /// Overwrites three bytes in block 2 of `fish` on one member's volume.
    pub async fn damage_fish(&self, member: &str) -> Result<()> {
        self.damage(member, "fish").await
    }

    /// The same for the table `fish` or one of its indexes.
    pub async fn damage(&self, member: &str, relation: &str) -> Result<()> {
        // Autovacuum must find nothing to do, and the page must be clean, or the server would write it again.
        let settle = ["vacuum (freeze, analyze) fish", "checkpoint", "select pg_current_wal_lsn()"];
        let position = self.admin(&self.leader().await?, &settle).await?;
        let replayed = format!("select not pg_is_in_recovery() or pg_last_wal_replay_lsn() >= '{position}'");
        self.await_answer(member, &replayed, "t").await?;
        let file = self.admin(member, &["checkpoint", &format!("select pg_relation_filepath('{relation}')")]).await?;
        let rot = "printf rot | dd of=/var/lib/shoal/pgdata/$1 bs=1 seek=20000 conv=notrunc 2>/dev/null";
        self.shell(member, rot, &[&file]).await.map(drop)
    }

    /// Stands for every row of `fish`.
    pub async fn checksum(&self) -> Result<String> {
        self.value(CHECKSUM).await
    }

    /// The present moment, as psql prints it in another time zone.
    pub async fn now(&self) -> Result<String> {
        self.value("select (clock_timestamp() at time zone 'Asia/Kolkata') || '+05:30'").await
    }

    /// An end of `status.recoverable`: `from` or `until`.
    pub async fn recoverable(&self, end: &str) -> Result<DateTime<Utc>> {
        Ok(text(&self.status().await?["recoverable"][end]).parse()?)
    }

    /// Commits a note, and waits until the status says that it is archived.
    pub async fn write_and_archive(&self, note: &str) -> Result<()> {
        self.write(note).await?;
        let written = Utc::now();
        self.execute("select pg_logical_emit_message(true, 'test', 'later')").await?;
        until(&format!("note {note} is archived"), || async {
            check_condition(&self.tenant.get("Database", &self.name).await?, "Archiving=True")?;
            let until = self.recoverable("until").await?;
            ensure!(until >= written, "the window ends at {until}");
            Ok(())
        })
        .await
    }

    pub async fn ask_backup(&self, name: &str) -> Result<()> {
        let backup = json!({"metadata": {"name": name}, "spec": {"databaseRef": {"name": self.name}}});
        self.tenant.create("Backup", backup).await.map(drop)
    }

    /// Waits until a Backup is complete, and returns its status.
    pub async fn await_backup(&self, name: &str) -> Result<Value> {
        let mut backup = until(&format!("Backup {name} ends"), || async {
            let backup = self.tenant.get("Backup", name).await?;
            check_condition(&backup, "Reconciling=False").map(|_| backup)
        })
        .await?;
        match check_condition(&backup, "Stalled=True") {
            Ok(why) => bail!("Backup {name} failed: {why}"),
            Err(_) => Ok(backup["status"].take()),
        }
    }

    /// Asks for a drill, and returns `status.lastDrill` once the drill has ended and left nothing behind.
    pub async fn drill(&self) -> Result<Value> {
        let before = self.status().await?["lastDrill"].take();
        self.tenant.nudge("Database", &self.name, "shoal.dev/drill").await?;
        let scratch = format!("{}-drill", self.name);
        until("the drill ends and is cleaned up", || async {
            let result = self.status().await?["lastDrill"].take();
            ensure!(result != before, "it has no result yet");
            for kind in ["Member", "Pod", "PersistentVolumeClaim"] {
                ensure!(self.tenant.find(kind, &scratch).await?.is_none(), "{kind} {scratch} is still there");
            }
            Ok(result)
        })
        .await
    }

    pub async fn back_up(&self, name: &str) -> Result<Value> {
        self.ask_backup(name).await?;
        self.await_backup(name).await
    }
}
