//! The end-to-end tests. `cargo lab test` runs them against a real cluster.

mod archiving;
mod artifacts;
mod certificates;
mod chaos;
mod charts;
mod conformance;
mod defaults;
mod deletion;
mod disaster;
mod drills;
mod engine;
mod exactness;
mod failover;
mod firewall;
mod imports;
mod interruption;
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

fn main() -> std::process::ExitCode {
    shoal_e2e::harness::main()
}
