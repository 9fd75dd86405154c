//! Installs extensions, whose scripts run as the superuser, out of reach of the objects that tenants have made.

use anyhow::{Context, Result};
use postgres_protocol::escape::escape_literal;

use super::session::Session;

/// Installs an extension and those that it requires into `schema`, unless it is installed already.
pub(super) async fn install(session: &Session, extension: &str, schema: &str) -> Result<()> {
    let statements = format!(
        "set local shoal.extension = {}; set local shoal.schema = {}; {}",
        escape_literal(extension),
        escape_literal(schema),
        include_str!("install.sql")
    );
    session.run(&statements).await.with_context(|| format!("cannot install the extension {extension}"))
}
