//! The engines that the lab can run.

use std::fmt;

use anyhow::{Context, Result};

/// Its `Debug` form is the name in a Release, and its `Display` form the `type` of a connection Secret.
#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
#[value(rename_all = "lower")]
pub enum Engine {
    PostgreSQL,
    Valkey,
    Redis,
    MongoDB,
}

impl Engine {
    pub const ALL: [Self; 4] = [Self::PostgreSQL, Self::Valkey, Self::Redis, Self::MongoDB];

    /// The engine that the `type` of a connection Secret names.
    pub fn of_type(name: &str) -> Result<Self> {
        Self::ALL.into_iter().find(|engine| engine.to_string() == name).with_context(|| format!("{name} is no engine"))
    }

    /// The catalog's Plan of three members.
    pub fn plan(self) -> &'static str {
        match self {
            Self::PostgreSQL => "postgres-ha",
            Self::Valkey => "valkey-ha",
            Self::Redis => "redis-ha",
            Self::MongoDB => "mongodb-ha",
        }
    }

    /// The name of its server's program, and so of its main process.
    pub fn program(self) -> &'static str {
        match self {
            Self::PostgreSQL => "postgres",
            Self::Valkey => "valkey-server",
            Self::Redis => "redis-server",
            Self::MongoDB => "mongod",
        }
    }
}

impl fmt::Display for Engine {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.pad(&format!("{self:?}").to_lowercase())
    }
}
