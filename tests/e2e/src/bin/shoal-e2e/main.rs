//! The end-to-end tests. `cargo lab test [FILTER]` runs them against a real cluster.

/// Lists a file's tests, each an `async fn(&Tenant) -> Result<()>`, under how far it reaches.
macro_rules! tests {
    ($($reach:ident: $($test:ident),+;)+) => {
        pub fn tests() -> Vec<crate::Test> {
            vec![$($(crate::Test {
                module: module_path!(),
                name: stringify!($test),
                reach: shoal_e2e::Reach::$reach,
                body: |tenant| Box::pin($test(tenant)),
            }),+),+]
        }
    };
}

mod archiving;
mod artifacts;
mod certificates;
mod chaos;
mod charts;
mod conformance;
mod deletion;
mod disaster;
mod drills;
mod engine;
mod failover;
mod firewall;
mod imports;
mod lifecycle;
mod manager;
mod migrations;
mod mongodb;
mod monitoring;
mod nodes;
mod operations;
mod packaging;
mod partitions;
mod plans;
mod plugin;
mod pooler;
mod recipes;
mod releases;
mod repair;
mod replicas;
mod restores;
mod roles;
mod rollouts;
mod security;
mod settings;
mod sizes;
mod stores;
mod upgrades;
mod users;
mod validation;
mod valkey;

use std::process::ExitCode;
use std::sync::RwLock;
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use futures::future::LocalBoxFuture;
use libtest_mimic::{Arguments, Trial};
use shoal_e2e::{Reach, Tenant};

/// More tests than this at once starve each other on a small machine.
const SIDE_BY_SIDE: usize = 3;
const DEADLINE: Duration = Duration::from_secs(600);
/// A test that takes this long says so, as the whole run has a budget.
const SLOW: Duration = Duration::from_secs(40);

/// The tests that run only when asked for, as `[long]`.
const LONG: [&str; 18] = [
    // They wait for the clock.
    "an_absent_api_server_stops_no_write_and_causes_no_election",
    "agents_renew_their_watches_at_different_times",
    "a_healthy_database_causes_no_write_for_a_minute",
    "a_long_outage_of_the_store_shrinks_the_window_and_fills_neither_disk_nor_memory",
    "short_certificates_are_renewed_with_no_failed_handshake",
    // It guards the soak.
    "the_ledger_of_a_soak_is_read_whole",
    // They start a whole cluster, a virtual machine, or many members.
    "a_restart_of_the_whole_cluster_heals_unaided",
    "databases_come_back_on_a_new_cluster",
    "disk_limits_hold_under_cgroup_v2",
    "seven_members_survive_the_loss_of_three",
    "six_databases_roll_in_three_waves_across_the_death_of_every_manager",
    // They repeat other tests, with another build or another client.
    "debian_packages_run_under_any_user",
    "postgres_16_keeps_timeline_and_term_equal",
    "postgres_18_keeps_timeline_and_term_equal",
    "postgresql_is_backed_up_and_restored",
    "postgresql_replicates_and_loses_nothing",
    "redis_is_backed_up_and_restored",
    "redis_replicates_and_loses_nothing",
];

/// The filter that picks the tests of these files, which every supported version of Kubernetes must pass.
const CORE: (&str, [&str; 10]) = (
    "[core]",
    [
        "lifecycle",
        "validation",
        "security",
        "roles",
        "failover",
        "operations",
        "restores",
        "deletion",
        "charts",
        "releases",
    ],
);

/// Shared by the tests that stay in their namespace, and held alone by each of the others.
static CLUSTER: RwLock<()> = RwLock::new(());

struct Test {
    module: &'static str,
    name: &'static str,
    reach: Reach,
    body: fn(&Tenant) -> LocalBoxFuture<'_, Result<()>>,
}

impl Test {
    /// The file or the folder that it is in.
    fn file(&self) -> &'static str {
        self.module.split("::").nth(1).unwrap_or_default()
    }

    fn run(&self) -> Result<()> {
        let _shared = (self.reach == Reach::Namespace).then(|| CLUSTER.read());
        let _alone = (self.reach == Reach::Cluster).then(|| CLUSTER.write());
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
        let started = Instant::now();
        let result = runtime.block_on(Tenant::scope(self.name, self.reach, async |tenant| {
            tokio::time::timeout(DEADLINE, (self.body)(tenant)).await.context("the test hung")?
        }));
        if started.elapsed() >= SLOW {
            shoal_lab::progress(format_args!("{} took {} s", self.name, started.elapsed().as_secs()));
        }
        result
    }

    fn into_trial(self) -> Trial {
        let file = self.file();
        let kind = match self.reach {
            _ if LONG.contains(&self.name) => "long",
            Reach::Cluster => "alone",
            Reach::Namespace => "",
        };
        Trial::test(format!("{file}::{}", self.name), move || Ok(self.run().map_err(|error| format!("{error:#}"))?))
            .with_kind(kind)
    }
}

fn main() -> ExitCode {
    let mut arguments = Arguments::from_args();
    arguments.test_threads.get_or_insert(SIDE_BY_SIDE);
    // Those with long tests come first, so that none is left running by itself.
    let files = [
        mongodb::tests(),
        conformance::tests(),
        valkey::tests(),
        rollouts::tests(),
        deletion::tests(),
        upgrades::tests(),
        certificates::tests(),
        plugin::tests(),
        monitoring::tests(),
        charts::tests(),
        sizes::tests(),
        settings::tests(),
        pooler::tests(),
        imports::tests(),
        users::tests(),
        firewall::tests(),
        plans::tests(),
        roles::tests(),
        restores::tests(),
        recipes::tests(),
        drills::tests(),
        archiving::tests(),
        stores::tests(),
        lifecycle::tests(),
        validation::tests(),
        security::tests(),
        repair::tests(),
        engine::tests(),
        packaging::tests(),
        failover::tests(),
        replicas::tests(),
        operations::tests(),
        manager::tests(),
        releases::tests(),
        migrations::tests(),
        partitions::tests(),
        nodes::tests(),
        chaos::tests(),
        // It replaces the cluster.
        disaster::tests(),
    ];
    let mut tests: Vec<Test> = files.into_iter().flatten().collect();
    if std::env::var_os(shoal_lab::ARTIFACTS_VARIABLE).is_some() {
        tests.extend(artifacts::tests());
    }
    if arguments.filter.take_if(|filter| filter == CORE.0).is_some() {
        tests.retain(|test| CORE.1.contains(&test.file()) && !LONG.contains(&test.name));
    }
    tests.sort_by_key(|test| test.reach == Reach::Cluster);
    libtest_mimic::run(&arguments, tests.into_iter().map(Test::into_trial).collect()).exit_code()
}
