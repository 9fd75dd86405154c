//! Faults of a member's disk and memory. Each is held until the database has met it.

use std::time::Duration;

use anyhow::{Result, ensure};
use shoal_lab::Engine;
use shoal_testkit::Route;
use tokio::time::sleep;

use super::Subject;
use super::honesty::Causes;
use crate::{Db, await_writes, check_condition, until};

/// A note that is written once, and so stays in one place of the engine's files.
pub(super) const CANARY: &str = "kanarienvogel";
/// Writes `$2` over each `$1` in the files of notes.
const ROT: &str = r#"cd /var/lib/shoal
    for file in $(grep -ls "$1" pgdata/base/*/????? pgdata/base/*/?????? mongodb/collection-* valkey/appendonlydir/*); do
        find='{ at = $1; sub(/^ *[0-9]+ /, "") } found = index($0, note) { print at + found - 1 }'
        for at in $(strings -t d "$file" | awk -v note="$1" "$find"); do
            printf "$2" | dd of="$file" bs=1 conv=notrunc seek="$at" 2>/dev/null && echo "$file"
        done
    done"#;
const ROTTEN: &str = "verrottet";
/// Holds more than the container's limit, in processes that are each smaller than the engine, until the kernel has killed one.
const HOG: &str = r#"cd /sys/fs/cgroup
    kills() { cat memory.events memory/memory.oom_control 2>/dev/null | grep '^oom_kill '; }
    before=$(kills) limit=$(cat memory.max memory/memory.limit_in_bytes 2>/dev/null) holders=
    for _ in $(seq $((limit >> 22))); do
        dd if=/dev/zero bs=8M count=1 2>/dev/null | sleep 60 &
        holders="$holders $!"
        [ "$(kills)" = "$before" ] || break
    done
    kill $holders
    wait
    [ "$(kills)" != "$before" ] || echo spared"#;
/// Takes all the room but 1 MiB, unless the member knows that it is full and has released its reserve. A member may make
/// enough room by itself, as by removing WAL, and is then filled again.
const FILL: &str = r#"cd /var/lib/shoal
    room=$(($(stat -f -c '%a * %S' .) - (1 << 20)))
    if [ -e shoal-reserve ] && [ "$room" -gt 0 ]; then fallocate -l "$room" "ballast-$$"; fi"#;
const SLOW_READERS: usize = 5;
const SLOW_READING: Duration = Duration::from_secs(4);

/// Whether the Database gives this reason for being down. Fails if it gives it neither for that nor for being degraded.
async fn is_down_for(db: &Db, reason: &str) -> Result<bool> {
    let database = db.tenant.get("Database", &db.name).await?;
    let is_down = check_condition(&database, &format!("Ready=False/{reason}")).map(|_| true);
    is_down.or_else(|_| check_condition(&database, &format!("Degraded=True/{reason}")).map(|_| false))
}

/// A full leader refuses writes for long enough that its status is judged.
pub(super) async fn fill_disk(subject: &Subject, member: &str) -> Result<()> {
    let db = &subject.db;
    subject.causes.set(Causes::Only("DiskFull"));
    let checks = subject.checks.get();
    let is_down = until(&format!("{} says DiskFull", db.name), || async {
        db.shell(member, FILL, &[]).await?;
        let is_down = is_down_for(db, "DiskFull").await?;
        ensure!(!is_down || subject.checks.get() > checks, "the writer has not been refused for long enough");
        Ok(is_down)
    })
    .await?;
    if is_down {
        db.session(Route::ReadWrite).await?.notes().await?;
    }
    subject.causes.set(Causes::LostMembersOr("DiskFull"));
    db.shell(member, "rm /var/lib/shoal/ballast*", &[]).await.map(drop)
}

pub(super) async fn freeze_disk(subject: &Subject, member: &str) -> Result<()> {
    let db = &subject.db;
    subject.causes.set(Causes::LostMembersOr("DiskFrozen"));
    let _frozen = db.tenant.lab.freeze_volume(&db.tenant.namespace, member).await?;
    until(&format!("{} says DiskFrozen", db.name), || is_down_for(db, "DiskFrozen")).await?;
    await_writes(&subject.ledger).await
}

/// Damages the canary on a member's volume, and returns the files that it was in.
pub(super) async fn damage(subject: &Subject, member: &str) -> Result<Vec<String>> {
    let db = &subject.db;
    until(&format!("the canary is in a file of {member}"), || async {
        if subject.engine == Engine::PostgreSQL {
            db.admin(&db.leader().await?, &["checkpoint"]).await?;
            db.admin(member, &["checkpoint"]).await?;
        }
        let files = db.shell(member, ROT, &[CANARY, ROTTEN]).await?;
        ensure!(!files.is_empty(), "it is in none");
        Ok(files.lines().map(str::to_owned).collect())
    })
    .await
}

/// Has a Backup verify every member, and waits until the damaged files are rewritten or their member is replaced.
pub(super) async fn await_repair(db: &Db, member: &str, files: &[String]) -> Result<()> {
    db.ask_backup(&format!("{member}-rot-{}", rand::random::<u32>())).await?;
    let arguments = Vec::from_iter([ROTTEN].into_iter().chain(files.iter().map(String::as_str)));
    until(&format!("the damage on {member} is repaired"), || async {
        if db.members().await?.iter().any(|other| other == member) {
            db.shell(member, r#"cd /var/lib/shoal && ! grep -qs "$@""#, &arguments).await?;
        }
        Ok(())
    })
    .await
}

/// The kernel picks the victim. If that is the agent, the container ends, and this script with it.
pub(super) async fn exhaust_memory(subject: &Subject, member: &str) -> Result<()> {
    subject.causes.set(Causes::LostMembersOr("OutOfMemory"));
    let said = subject.db.shell(member, HOG, &[]).await;
    ensure!(!said.is_ok_and(|said| said.contains("spared")), "the kernel killed no process of {member}");
    Ok(())
}

pub(super) async fn read_slowly(subject: &Subject, route: Route) -> Result<()> {
    let db = &subject.db;
    if matches!((subject.engine, route), (Engine::Valkey | Engine::Redis, Route::ReadWrite)) {
        // These readers pipeline scripts, which take seconds on a loaded machine.
        subject.causes.set(Causes::LostMembersOr("Busy"));
    }
    let (binding, term) = (db.binding().await?, db.term().await?);
    let mut readers = Vec::new();
    for _ in 0..SLOW_READERS {
        readers.push(until("a slow reader connects", || binding.slow_reader(route)).await?);
    }
    sleep(SLOW_READING).await;
    ensure!(db.term().await? == term, "slow readers have cost {} its leader", db.name);
    Ok(())
}
