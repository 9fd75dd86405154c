//! What `/metrics` says of this member. Nothing is asked of the engine until someone scrapes.

mod lag;

use std::{sync::Arc, time::Duration};

use anyhow::Result;
use lag::History;
use prometheus::{Counter, GaugeVec, Opts, Registry, TextEncoder};
use shoal_api::{Activity, Report, names::keys};
use tokio::{
    sync::{Mutex, watch},
    time::{Instant, timeout},
};

use crate::{
    engine::{Steward, Usage},
    protocol::{Link, Mode, View},
    secrets, space, volume,
};

/// How long the engine has to answer a scrape.
const PATIENCE: Duration = Duration::from_secs(2);
/// Any pod may scrape, so the engine is asked no more often than this.
const FRESH: Duration = Duration::from_secs(1);

/// What the agent's loop has seen.
#[derive(Default)]
struct Seen {
    history: History,
    links: Vec<Link>,
    /// For how long a finished segment has waited for the store, if this member archives.
    archive_delay: Option<Duration>,
}

pub(crate) struct Meter<S> {
    database: String,
    steward: S,
    started: Instant,
    reports: watch::Receiver<Option<Report>>,
    seen: watch::Sender<Seen>,
    usage: Mutex<Option<(Instant, Option<Usage>)>>,
}

impl<S: Steward> Meter<S> {
    pub(crate) fn new(database: &str, steward: S, reports: watch::Receiver<Option<Report>>) -> Arc<Self> {
        let (database, started) = (database.to_owned(), Instant::now());
        Arc::new(Self { database, steward, started, reports, seen: Default::default(), usage: Mutex::default() })
    }

    pub(crate) fn observe(&self, view: &View, archive_delay: Option<Duration>) {
        self.seen.send_modify(|seen| match &view.mode {
            Mode::Leader(leader) => {
                seen.history.record(self.started.elapsed(), leader.offset);
                seen.links.clone_from(&leader.links);
                seen.archive_delay = archive_delay;
            }
            _ => *seen = Seen::default(),
        });
    }

    async fn usage(&self) -> Option<Usage> {
        let mut last = self.usage.lock().await;
        if last.is_none_or(|(at, _)| at.elapsed() >= FRESH) {
            let usage = timeout(PATIENCE, self.steward.usage()).await.ok().and_then(Result::ok);
            *last = Some((Instant::now(), usage));
        }
        last.and_then(|(_, usage)| usage)
    }

    /// In Prometheus' text format.
    pub(crate) async fn render(&self) -> Result<String> {
        let usage = self.usage().await;
        let registry = Registry::new_custom(None, Some([("database".to_owned(), self.database.clone())].into()))?;
        let family = |name: &str, help: &str, labels: &[&str]| {
            let family = GaugeVec::new(Opts::new(name, help), labels)?;
            registry.register(Box::new(family.clone())).map(|()| family)
        };

        let role = match self.reports.borrow().as_ref().map(|report| report.activity) {
            Some(Activity::Leading) => "leader",
            Some(Activity::Following) => "replica",
            _ => "none",
        };
        family("shoal_member_role", "1 for its role: leader, replica or none.", &["role"])?
            .with_label_values(&[role])
            .set(1.0);
        let seen = self.seen.borrow();
        let lag = family("shoal_replica_lag_seconds", "The age of the oldest log that a replica lacks.", &["replica"])?;
        for link in &seen.links {
            let behind = seen.history.lag(link.applied, self.started.elapsed());
            lag.with_label_values(&[link.copy.member()]).set(behind.as_secs_f64());
        }
        let number = |count: Option<u64>| count.map(|count| count as f64);
        let (memory_used, memory_limit) = self.steward.memory().unzip();
        for (name, help, value) in [
            ("engine_up", "1 if its engine has answered this scrape.", Some(usage.is_some().into())),
            ("connections", "Open connections.", number(usage.map(|usage| usage.connections))),
            (
                "connections_limit",
                "The most that the engine takes.",
                number(usage.map(|usage| usage.connections_limit)),
            ),
            (
                "data_memory_bytes",
                "The memory that counts towards maxmemory, if no key is evicted.",
                number(memory_used),
            ),
            ("data_memory_limit_bytes", "Its maxmemory, above which it refuses writes.", number(memory_limit)),
            ("volume_size_bytes", "The size of its file system.", number(volume::size().ok())),
            (
                "volume_free_bytes",
                "How much of that is free, or 0 once only the reserve is.",
                number(space::usable().ok()),
            ),
            (
                "archive_delay_seconds",
                "How long finished log has waited for the store.",
                seen.archive_delay.map(|delay| delay.as_secs_f64()),
            ),
            ("certificate_expiry_timestamp_seconds", "When its certificate expires.", expiry().map(|time| time as f64)),
        ] {
            if let Some(value) = value {
                family(&format!("shoal_member_{name}"), help, &[])?.with_label_values::<&str>(&[]).set(value);
            }
        }
        if let Some(usage) = usage {
            let help = "Transactions that have ended; for an engine other than PostgreSQL, commands.";
            let transactions = Counter::new("shoal_member_transactions_total", help)?;
            transactions.inc_by(usage.transactions as f64);
            registry.register(Box::new(transactions))?;
        }
        Ok(TextEncoder::new().encode_to_string(&registry.gather())?)
    }
}

fn expiry() -> Option<i64> {
    let (_, block) = x509_parser::pem::parse_x509_pem(secrets::read(keys::CERTIFICATE).ok()?.as_bytes()).ok()?;
    Some(block.parse_x509().ok()?.validity().not_after.timestamp())
}
