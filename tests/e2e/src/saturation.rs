//! Load that a database must bear without an election.

use std::time::Duration;

use anyhow::{Result, ensure};
use serde_json::json;
use shoal_lab::{Run, progress};
use shoal_testkit::Route;
use tokio::process::Command;
use tokio_postgres::Client;
use tokio_postgres::error::SqlState;

use crate::{Db, Tenant, ensure_eq, until};

/// Opens sessions until the leader refuses one for want of room, and returns them.
pub async fn fill_connections(db: &Db) -> Result<Vec<Client>> {
    let (binding, mut sessions) = (db.binding().await?, Vec::new());
    loop {
        match binding.connect(Route::ReadWrite).await {
            Ok(session) => sessions.push(session),
            Err(error) => {
                let code = error.downcast_ref::<tokio_postgres::Error>().and_then(tokio_postgres::Error::code);
                return if code == Some(&SqlState::TOO_MANY_CONNECTIONS) { Ok(sessions) } else { Err(error) };
            }
        }
    }
}

/// Runs pgbench with more clients than there are CPUs, takes every other connection too, and fails on any election.
pub async fn saturate(tenant: &Tenant, time: Duration) -> Result<()> {
    let db = tenant.db("orders");
    let plan = tenant.publish_plan("orders", json!({})).await?;
    let resources = json!({"requests": {"memory": "1Gi"}});
    db.apply(json!({"plan": plan, "members": 3, "resources": resources, "storage": {"size": "2Gi"}})).await?;
    db.await_whole(3).await?;
    let (binding, leader, term) = (db.binding().await?, db.leader().await?, db.term().await?);
    let pgbench = |arguments: &[&str]| {
        let mut pgbench = Command::new("pgbench");
        pgbench.args(["--host", &binding.host, "--username", &binding.username]).args(arguments);
        pgbench.arg(&binding.database).env("PGPASSWORD", &binding.password).env("PGSSLMODE", "require");
        pgbench
    };
    pgbench(&["--initialize", "--scale=8"]).run().await?;

    let cpus = std::thread::available_parallelism()?.get();
    let clients = (8 * cpus).min(64).to_string();
    progress(format_args!("Running pgbench with {clients} clients for {time:?}"));
    let (jobs, seconds) = (format!("--jobs={cpus}"), format!("--time={}", time.as_secs()));
    let mut load = pgbench(&["--client", &clients, &jobs, &seconds, "--builtin=tpcb-like", "--builtin=select-only@4"]);
    let crowd = async {
        let busy = "select count(*) from pg_stat_activity where application_name = 'pgbench'";
        db.await_answer(&leader, busy, &clients).await?;
        let sessions = fill_connections(&db).await?;
        progress(format_args!("{} idle sessions fill max_connections", sessions.len()));
        Ok(sessions)
    };
    let (summary, sessions) = tokio::try_join!(load.run(), crowd)?;
    summary.lines().filter(|line| line.starts_with("tps")).for_each(|line| println!("{line}"));
    ensure!(sessions.iter().all(|session| !session.is_closed()), "sessions were ended");
    drop(sessions);

    ensure_eq!(until("the term can be read", || db.term()).await?, term);
    println!("no election: the term is still {term}");
    Ok(())
}
