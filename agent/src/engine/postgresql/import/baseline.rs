//! What an import that follows remembers of its source. It is a table in the database `postgres`, so it survives a failover
//! and no tenant can read it.

use anyhow::Result;
use serde::{Deserialize, Serialize};

use super::{schema::Schema, settings::Setting};
use crate::engine::postgresql::session::{Session, without_detail};

const TABLE: &str = "public.shoal_import";

#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
pub(super) struct Baseline {
    /// The source's schema, as far as this database is known to match it.
    pub(super) schema: Schema,
    /// The schema changes that stalled the import at the last check.
    pub(super) unresolved: Vec<String>,
    /// The source's settings at the start. They are applied at the end if the source is lost.
    pub(super) settings: Vec<Setting>,
    /// The entries of `notImported` about locales, which are decided only once.
    pub(super) locale_notes: Vec<String>,
}

impl Baseline {
    pub(super) async fn load() -> Result<Option<Self>> {
        let session = Session::durable("postgres").await?;
        if session.texts("select '' where to_regclass($1) is not null", &[&TABLE]).await?.is_empty() {
            return Ok(None);
        }
        let rows = session.texts(&format!("select baseline from {TABLE}"), &[]).await?;
        Ok(rows.first().map(|text| serde_json::from_str(text)).transpose()?)
    }

    pub(super) async fn save(&self) -> Result<()> {
        let session = Session::durable("postgres").await?;
        session.run(&format!("begin; create table if not exists {TABLE} (baseline text); delete from {TABLE}")).await?;
        let text = serde_json::to_string(self)?;
        session.execute(&format!("insert into {TABLE} values ($1)"), &[&text]).await.map_err(without_detail)?;
        session.run("commit").await
    }

    /// The statement that removes it, for a session in the database `postgres`.
    pub(super) fn removal() -> String {
        format!("drop table if exists {TABLE}")
    }
}
