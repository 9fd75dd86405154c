//! Clients behind the pooler.

use std::time::Duration;

use anyhow::{Context, Result, ensure};
use serde_json::json;
use shoal_e2e::{Db, Outage, Tenant, answer, check_mentions, e2e, ensure_eq, log_in, text, until};
use shoal_lab::HUB;
use shoal_testkit::{Binding, Route};

/// Runs `work` while one session, which never reconnects or retries, commits through the pooler.
async fn without_a_failure(db: &Db, work: impl Future<Output = Result<()>>) -> Result<()> {
    let (session, mut committed) = (log_in(&db.binding().await?.pooled()).await?, 0);
    session.batch_execute("create table steps (n int)").await?;
    let insert = session.prepare("insert into steps values ($1)").await?;
    let mut work = std::pin::pin!(work);
    let mut is_done = false;
    while !is_done {
        let step = committed;
        let commit = async {
            session.batch_execute("begin").await?;
            session.execute(&insert, &[&step]).await?;
            tokio::time::sleep(Duration::from_millis(20)).await;
            session.batch_execute("commit").await
        };
        let mut commit = std::pin::pin!(commit);
        let result = tokio::select! {
            result = &mut commit => result,
            done = &mut work => {
                is_done = done.map(|()| true)?;
                commit.await
            }
        };
        result.with_context(|| format!("transaction {committed} failed"))?;
        committed += 1;
    }
    ensure_eq!(answer(&session, "select count(*) from steps").await?, committed.to_string());
    Ok(())
}

#[e2e(Full, Namespace)]
async fn no_transaction_fails_across_planned_changes(tenant: &Tenant) -> Result<()> {
    let db = tenant.provision_as(json!({"members": 2, "pooler": {}}), json!({"failureTimeout": "10s"})).await?;
    let changes = async {
        db.operate(json!({"switchover": {}})).await?;
        for connections in [150, 100] {
            db.edit(json!({"parameters": {"max_connections": connections}})).await?;
            db.await_everywhere(2, "show max_connections", &connections.to_string()).await?;
        }
        db.operate(json!({"restart": {}})).await?;
        db.edit(json!({"storage": {"className": "fixed"}})).await?;
        db.await_whole(2).await
    };
    without_a_failure(&db, changes).await?;

    let old = db.leader().await?;
    db.signal_engine(&old, "KILL").await?;
    db.await_leader_other_than(&old).await?;
    let pooled = db.binding().await?.pooled();
    until("it follows a failover", || async {
        Ok(pooled.connect(Route::ReadWrite).await?.batch_execute("delete from steps").await?)
    })
    .await
}

#[e2e(Full, Namespace)]
async fn the_pooler_has_tls_the_firewall_and_every_user(tenant: &Tenant) -> Result<()> {
    let spec = json!({"pooler": {"mode": "transaction"}, "databases": [{"name": "my \"shop\""}], "allow": [{"cidr": HUB}, {"podSelector": {"matchLabels": {"app": "web"}}}]});
    let (db, web, other) = tokio::try_join!(
        tenant.provision_as(spec, json!({})),
        tenant.visitor("web", json!({"app": "web"})),
        tenant.visitor("other", json!({}))
    )?;
    let (pooled, member) = (db.binding().await?.pooled(), tenant.get("Pod", "orders-1").await?);
    let started_at = text(&member["status"]["containerStatuses"][0]["state"]["running"]["startedAt"]);
    let made_at = text(&tenant.get("Deployment", "orders-pooler").await?["metadata"]["creationTimestamp"]);
    ensure!(
        !started_at.is_empty() && made_at >= started_at,
        "the pooler came at {made_at}, and the engine at {started_at}"
    );
    let session = log_in(&pooled).await?;
    ensure_eq!(answer(&session, "select ssl from pg_stat_ssl where pid = pg_backend_pid()").await?, "t");
    // At the pod itself, as a node whose kube-proxy has yet to learn of the Service refuses anyone.
    let address =
        text(&tenant.list("Pod", "shoal.dev/role=pooler").await?.first().context("no pod")?["status"]["podIP"]);
    ensure_eq!([web.reaches(&address).await?, other.reaches(&address).await?], [true, false]);
    let plain = web.shell(r#"psql "host=$0 user=x sslmode=disable" -w 2>&1 || true"#, &[&address]).await?;
    check_mentions(&plain, &["SSL required"])?;

    tenant.put_secret("own", json!({"password": "with \"quotes\" and 密码"})).await?;
    let first = db.add_user("bi", json!({"username": "b \"i", "passwordSecretRef": {"name": "own"}})).await?.pooled();
    tenant.put_secret("own", json!({"password": "second"})).await?;
    for binding in [Binding { username: "b \"i~2".into(), password: "second".into(), ..first.clone() }, first.clone()] {
        ensure_eq!(answer(&log_in(&binding).await?, "select current_user").await?, "b \"i");
    }
    tenant.delete("User", "bi").await?;
    until("the User is refused", || async {
        ensure!(first.connect(Route::ReadWrite).await.is_err(), "it gets in");
        Ok(())
    })
    .await?;
    session.batch_execute("select").await?;

    db.edit(json!({"pooler": null})).await?;
    tenant.await_none("Pod", "shoal.dev/role=pooler").await
}

#[e2e(Full, Outage(Managers))]
async fn a_pooler_whose_manager_died_while_it_was_paused_resumes(tenant: &Tenant, outage: &Outage) -> Result<()> {
    let db = tenant.provision_as(json!({"pooler": {}}), json!({})).await?;
    let session = log_in(&db.binding().await?.pooled()).await?;
    outage.begin().await?;
    // As the last write of a manager that then died.
    let pause = json!({"term": db.term().await?, "since": chrono::Utc::now()});
    tenant.patch("Pooler", "orders", json!({"spec": {"pause": pause}})).await?;
    let await_paused = async |is_paused: bool| {
        until("the pod says how it stands", || async {
            ensure_eq!(
                tenant.get("Pooler", "orders").await?["status"]["paused"]
                    .as_object()
                    .is_some_and(|pods| !pods.is_empty()),
                is_paused
            );
            Ok(())
        })
        .await
    };
    await_paused(true).await?;
    let mut held = std::pin::pin!(session.batch_execute("select"));
    ensure!(tokio::time::timeout(Duration::from_secs(1), &mut held).await.is_err(), "a client was not held");
    held.await?;
    await_paused(false).await
}
