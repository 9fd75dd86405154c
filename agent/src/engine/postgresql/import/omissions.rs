//! The entries of `status.import.notImported` for what a dump leaves behind. They name objects, and quote no values.

use std::collections::BTreeMap;

use anyhow::Result;
use postgres_protocol::escape::{escape_identifier, escape_literal};
use serde::Deserialize;

use super::{listed, parameters, source::Source};
use crate::engine::postgresql::session::Session;

/// How many names an entry gives.
const NAMES: usize = 10;

#[derive(Deserialize)]
struct Omissions {
    /// Each reason, with the objects that it applies to.
    kinds: Vec<(String, Vec<String>)>,
    /// The version of each extension.
    extensions: BTreeMap<String, String>,
    comment: Option<String>,
}

/// Copies the comment on the database, which a dump also leaves out, and lists what cannot come along.
pub(super) async fn survey(source: &Source<'_>, database: &str) -> Result<Vec<String>> {
    let found: Omissions = source.json(include_str!("omissions.sql")).await?;
    let inside = Session::durable(database).await?;
    if let Some(comment) = &found.comment {
        inside
            .run(&format!("comment on database {} is {}", escape_identifier(database), escape_literal(comment)))
            .await?;
    }

    let (parameters, mut extensions) = (parameters::differing(source).await?.others, Vec::new());
    for (name, version) in &found.extensions {
        let own = inside.texts("select extversion from pg_extension where extname = $1", &[name]).await?.concat();
        extensions.extend((own != *version).then(|| format!("{name} {version} is {own} here")));
    }
    let compared = [
        ("Settings of the source server that differ here; add them to spec.parameters".into(), parameters),
        ("Versions of extensions, as the Release's are installed".into(), extensions),
    ];
    Ok(compared.iter().chain(&found.kinds).filter_map(|(reason, names)| listed(reason, names, NAMES)).collect())
}
