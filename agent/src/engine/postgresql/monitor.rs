//! Watches the local server from a task of its own, so that a slow server never holds up the agent's loop.

use std::{convert::Infallible, path::Path, sync::Arc, time::Duration};

use anyhow::{Result, ensure};
use shoal_api::{CopyId, Term, names};
use tokio::{
    io::{AsyncReadExt, AsyncWriteExt},
    net::UnixStream,
    sync::watch,
    time::{Instant, sleep},
};
use tokio_postgres::{Row, types::PgLsn};

use super::{
    PORT, REPLICATOR,
    full::FULL_REPLICA,
    session::{self, Session, TIMELINE},
    wal::PAGE,
};
use crate::protocol::Link;

const QUICK: Duration = Duration::from_millis(10);
const CALM: Duration = Duration::from_millis(500);
const CLIENT_LIMIT: &str = "current_setting('max_connections')::int - current_setting('reserved_connections')::int
    - current_setting('superuser_reserved_connections')::int";
/// PostgreSQL stops three million transactions short of wraparound.
const OLDEST_AGE: i32 = i32::MAX - 3_000_000;

/// What the server said of itself.
#[derive(Debug, PartialEq)]
pub(super) struct Sample {
    pub(super) in_recovery: bool,
    /// The timeline that it writes on, once it is out of recovery.
    pub(super) timeline: Option<Term>,
    /// How far it has replayed or, out of recovery, how far a replica can have.
    pub(super) offset: u64,
    /// How far its log is durable and, in recovery, replayed.
    pub(super) durable: u64,
    pub(super) receiving: bool,
    /// Whether replay has been paused.
    pub(super) is_paused: bool,
    pub(super) links: Vec<Link>,
    /// The copies of the replicas that say that their volumes are full.
    pub(super) full_replicas: Vec<String>,
    /// Whether only the reserved connections are left.
    pub(super) refuses_clients: bool,
    /// Whether it has stopped assigning transaction IDs.
    pub(super) nears_wraparound: bool,
}

#[derive(Clone, Default)]
pub(super) struct Pulse {
    /// How long it has been watched since its last sign of life. A refusal is one too.
    pub(super) silence: Duration,
    pub(super) answer: Option<(Arc<Session>, Arc<Sample>)>,
}

/// Samples the server for ever: quickly until the moment in `hurry`, and then at leisure.
pub(super) async fn run(pulse: watch::Sender<Pulse>, hurry: watch::Receiver<Instant>, knock_period: Duration) {
    // Counted and not read off the clock, so that an agent that was itself stalled blames no one.
    let count_silence = async {
        let tick = knock_period / 4;
        loop {
            sleep(tick).await;
            pulse.send_if_modified(|pulse| {
                pulse.silence += tick;
                false
            });
        }
    };
    tokio::join!(count_silence, attend(&pulse, hurry, knock_period));
}

/// Ends when the server begins to stop. After a stray SIGTERM it admits no one and waits for its sessions, perhaps for
/// ever, so from then on it counts as silent.
async fn attend(pulse: &watch::Sender<Pulse>, mut hurry: watch::Receiver<Instant>, knock_period: Duration) {
    while !says("stopping") {
        // Trying before it is ready would fill its log with refusals.
        if says("ready")
            && let Err(error) = converse(pulse, &mut hurry, knock_period).await
        {
            tracing::debug!("the server does not answer: {error:#}");
        }
        pulse.send_replace(Pulse::default());
        rest(&mut hurry).await;
    }
}

/// The postmaster's state, as its lock file gives it.
pub(super) fn state() -> Option<String> {
    let lock = std::fs::read_to_string(Path::new(names::VOLUME_DIR).join("pgdata/postmaster.pid")).ok()?;
    lock.lines().nth(7).map(str::trim).filter(|state| !state.is_empty()).map(str::to_owned)
}

/// Whether the postmaster gives this as its state.
pub(super) fn says(wanted: &str) -> bool {
    state().is_some_and(|state| state == wanted)
}

async fn rest(hurry: &mut watch::Receiver<Instant>) {
    let period = if Instant::now() < *hurry.borrow_and_update() { QUICK } else { CALM };
    tokio::select! {
        () = sleep(period) => {}
        Ok(()) = hurry.changed() => {}
    }
}

async fn converse(
    pulse: &watch::Sender<Pulse>,
    hurry: &mut watch::Receiver<Instant>,
    knock_period: Duration,
) -> Result<Infallible> {
    let session = Arc::new(Session::local().await?);
    let query = format!(
        "select pg_is_in_recovery(), {TIMELINE},
                case when pg_is_in_recovery() then pg_last_wal_replay_lsn() else pg_current_wal_flush_lsn() end,
                exists (select from pg_stat_wal_receiver where status = 'streaming'),
                link.application_name, link.flush_lsn, link.replay_lsn,
                case when pg_is_in_recovery() then pg_is_wal_replay_paused() else false end,
                array(select application_name from pg_stat_activity
                      where usename = '{REPLICATOR}' and starts_with(application_name, '{FULL_REPLICA}')),
                (select count(*) from pg_stat_activity where backend_type = 'client backend') >= {CLIENT_LIMIT},
                (select max(age(datfrozenxid)) from pg_database where datconnlimit <> -2) >= {OLDEST_AGE}
         from (select) as server
         left join pg_stat_replication as link on link.state in ('catchup', 'streaming') and link.replay_lsn is not null"
    );
    let statement = session.prepare(&query).await?;
    let (mut knocked, mut offset) = (Instant::now(), 0);
    loop {
        let mut sample = read(&session.query(&statement, &[]).await?)?;
        offset = if sample.in_recovery { sample.offset } else { replayable(sample.offset, offset) };
        sample.offset = offset;
        if knocked.elapsed() >= knock_period {
            ensure!(!says("stopping"), "it is shutting down");
            knock().await?;
            knocked = Instant::now();
        }
        pulse.send_replace(Pulse { silence: Duration::ZERO, answer: Some((session.clone(), Arc::new(sample))) });
        rest(hurry).await;
    }
}

/// Between commits the log is flushed by whole pages, and so up to the middle of a record. No replica can replay that
/// record, and on a quiet server its rest may follow only after 15 seconds.
fn replayable(flushed: u64, before: u64) -> u64 {
    const LONG_RECORD: u64 = 1 << 20;
    if flushed.is_multiple_of(PAGE) { flushed.saturating_sub(LONG_RECORD).max(before) } else { flushed }
}

fn read(rows: &[Row]) -> Result<Sample> {
    let offset =
        |row: &Row, column| Ok::<_, anyhow::Error>(row.try_get::<_, Option<PgLsn>>(column)?.map_or(0, u64::from));
    let mut links = Vec::new();
    for row in rows {
        if let Some(copy) = row.try_get::<_, Option<&str>>(4)?.and_then(CopyId::parse) {
            links.push(Link { copy, flushed: offset(row, 5)?, applied: offset(row, 6)? });
        }
    }
    let row = rows.first().ok_or_else(|| anyhow::anyhow!("no row"))?;
    let full: Vec<&str> = row.try_get(8)?;
    Ok(Sample {
        in_recovery: row.try_get(0)?,
        timeline: session::timeline(row.try_get(1)?),
        offset: offset(row, 2)?,
        durable: offset(row, 2)?,
        receiving: row.try_get(3)?,
        is_paused: row.try_get(7)?,
        links,
        full_replicas: full.iter().filter_map(|name| name.strip_prefix(FULL_REPLICA)).map(str::to_owned).collect(),
        refuses_clients: row.try_get(9)?,
        nears_wraparound: row.try_get(10)?,
    })
}

/// An open session outlives a frozen postmaster. Asking a new connection about TLS proves that it still forks, at far
/// less than the cost of a login.
async fn knock() -> Result<()> {
    const SSL_REQUEST: [u8; 8] = [0, 0, 0, 8, 0x04, 0xd2, 0x16, 0x2f];
    let mut socket = UnixStream::connect(Path::new(names::RUN_DIR).join(format!(".s.PGSQL.{PORT}"))).await?;
    socket.write_all(&SSL_REQUEST).await?;
    socket.read_u8().await?;
    Ok(())
}

#[cfg(test)]
mod tests {
    #[test]
    fn replicas_are_not_measured_against_half_a_record() {
        for (flushed, wanted) in [(0x300_2128, 0x300_2128), (0x300_4000, 0x300_0028), (0x500_0000, 0x4f0_0000)] {
            assert_eq!(super::replayable(flushed, 0x300_0028), wanted, "{flushed:x}");
        }
    }
}
