//! A commit that is cancelled while it waits for replicas.

use anyhow::{Context, Result, ensure};
use serde_json::json;
use shoal_e2e::{Tenant, answer, e2e, ensure_eq, log_in};
use shoal_lab::PostgresImage;

const WAITING: &str = "select count(*) from pg_stat_activity where wait_event = 'SyncRep' and usename = 'app'";

async fn cancel_commits(tenant: &Tenant, image: PostgresImage, version: &str) -> Result<()> {
    tenant.lab.load_postgres(image).await?;
    let release = tenant.publish_release("build", version, image).await?;
    let plan = json!({"releases": [release], "durability": "Strict", "failureTimeout": "30s"});
    // With these levels, PostgreSQL would not even produce its warning.
    let parameters = json!({"log_min_messages": "fatal", "client_min_messages": "error"});
    let db =
        tenant.provision_as(json!({"members": 2, "pooler": {"instances": 1}, "parameters": parameters}), plan).await?;
    let [leader, replica] = db.roles().await?;
    db.execute("create table orders (id int)").await?;
    let (direct, pooled) = (db.binding().await?, db.binding().await?.pooled());
    let sessions = [(log_in(&direct).await?, &direct), (log_in(&pooled).await?, &pooled)];
    let reader = log_in(&direct).await?;

    let receiver = db.admin(&replica, &["select pid from pg_stat_wal_receiver"]).await?;
    db.shell(&replica, r#"kill -STOP "$1""#, &[&receiver]).await?;
    for (id, (session, binding)) in (1_i32..).zip(&sessions) {
        let cancel = async {
            db.await_answer(&leader, WAITING, &id.to_string()).await?;
            binding.cancel(session).await
        };
        let insert = async { anyhow::Ok(session.execute("insert into orders values ($1)", &[&id]).await) };
        let (inserted, ()) = tokio::try_join!(insert, cancel)?;
        let error = inserted.err().with_context(|| format!("commit {id} succeeded, and no replica has it"))?;
        ensure!(error.code().is_none_or(|code| code.code().starts_with("08")), "it claims a rollback: {error:?}");
    }
    // A client that looked before it tried again would take a visible row for a durable one.
    ensure_eq!(answer(&reader, "select count(*) from orders").await?, "0");

    db.shell(&replica, r#"kill -CONT "$1""#, &[&receiver]).await?;
    db.await_everywhere(2, "select count(*) from orders", "2").await?;
    db.await_answer(&leader, WAITING, "0").await?;
    let timed_out = reader.batch_execute("set local statement_timeout = 10; select pg_sleep(60)").await;
    ensure_eq!(timed_out.err().and_then(|error| Some(error.code()?.code().to_owned())).as_deref(), Some("57014"));
    ensure_eq!(answer(&reader, "select 'still connected'").await?, "still connected");
    Ok(())
}

#[e2e(Full, Namespace)]
async fn a_cancelled_commit_never_succeeds_on_16(tenant: &Tenant) -> Result<()> {
    cancel_commits(tenant, PostgresImage::V16, "16.14").await
}

#[e2e(Full, Namespace)]
async fn a_cancelled_commit_never_succeeds_on_17(tenant: &Tenant) -> Result<()> {
    cancel_commits(tenant, PostgresImage::V17, "17.10").await
}

#[e2e(Full, Namespace)]
async fn a_cancelled_commit_never_succeeds_on_18(tenant: &Tenant) -> Result<()> {
    cancel_commits(tenant, PostgresImage::V18, "18.6").await
}
