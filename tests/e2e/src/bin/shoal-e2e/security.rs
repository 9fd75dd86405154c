//! Encryption, passwords and rights.

use std::collections::BTreeSet;

use anyhow::{Context, Result, ensure};
use shoal_e2e::{Tenant, check_mentions, e2e, ensure_eq};
use shoal_lab::Run;
use shoal_testkit::Route;
use tokio::process::Command;
use tokio_postgres::error::SqlState;

#[e2e(Core, Namespace)]
async fn every_connection_is_encrypted_and_the_secret_is_enough(tenant: &Tenant) -> Result<()> {
    let db = tenant.provision(2).await?;
    let (leader, binding) = (db.leader().await?, db.binding().await?);

    let secret = tenant.get("Secret", "orders-app").await?;
    ensure_eq!(secret["type"], "servicebinding.io/postgresql");
    let keys: BTreeSet<_> = secret["data"].as_object().context("it is empty")?.keys().map(String::as_str).collect();
    let public = ["type", "provider", "host", "port", "database", "username", "password", "uri", "jdbc-url", "ca.crt"];
    ensure_eq!(keys, BTreeSet::from(public));

    let uri =
        tenant.kubectl(&["get", "secret/orders-app", "--output=go-template={{.data.uri | base64decode}}"]).await?;
    let authority = tempfile::NamedTempFile::new()?;
    std::fs::write(&authority, &binding.authority)?;
    let psql = |uri: String| {
        let mut psql = Command::new("psql");
        psql.args(["-XAtw", "-c", "select ssl from pg_stat_ssl where pid = pg_backend_pid()", &uri]);
        psql.env("PGSSLROOTCERT", authority.path());
        psql
    };
    let with_mode = |mode: &str| uri.replace("sslmode=require", &format!("sslmode={mode}"));
    ensure_eq!(psql(uri.clone()).run().await?.trim(), "t");
    ensure_eq!(psql(with_mode("verify-full")).run().await?.trim(), "t");
    check_mentions(&psql(with_mode("disable")).capture("").await?.stderr, &["no encryption"])?;
    let mistyped = psql(uri.replace(&binding.password, "mistyped")).capture("").await?;
    check_mentions(&mistyped.stderr, &["password authentication failed"])?;

    let owner = db.connect(Route::ReadWrite).await?;
    let denied = owner.batch_execute("alter system set fsync = off").await.err();
    ensure_eq!(denied.as_ref().and_then(|error| error.code()), Some(&SqlState::INSUFFICIENT_PRIVILEGE));
    db.connect(Route::ReadOnly).await?.batch_execute("select").await?;

    for truth in [
        "select count(*) = 1 and bool_and(ssl) from pg_stat_replication join pg_stat_ssl using (pid)",
        "select bool_and(usename = 'shoal_replication' and sync_state = 'quorum') from pg_stat_replication",
        "select bool_and(ssl) from pg_stat_activity join pg_stat_ssl using (pid) where client_addr is not null",
        "select bool_and(auth_method = 'reject' or (type = 'hostssl' and auth_method = 'scram-sha-256'))
         from pg_hba_file_rules where type <> 'local'",
        "select bool_and(rolpassword like 'SCRAM-SHA-256$%') from pg_authid where rolpassword is not null",
        "select not (rolsuper or rolreplication or rolbypassrls) from pg_roles where rolname = 'app'",
        "select current_setting('data_checksums')::bool",
    ] {
        ensure!(db.admin(&leader, &[truth]).await? == "t", "this does not hold: {truth}");
    }
    Ok(())
}
