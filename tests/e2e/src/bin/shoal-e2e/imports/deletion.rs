//! Deleting a Database that follows its source.

use anyhow::Result;
use futures::future::try_join_all;
use kube::api::DeleteParams;
use serde_json::json;
use shoal_e2e::{Db, Reach, Tenant, check_mentions, e2e, ensure_eq, until};
use shoal_lab::PostgresImage;

use super::{Elsewhere, await_blocked, await_stage};

async fn start_source(tenant: &Tenant) -> Result<Elsewhere> {
    let source = Elsewhere::empty(tenant, &PostgresImage::V17.reference(), "").await?;
    source.session.batch_execute("create table orders (id int primary key); insert into orders values (1)").await?;
    source.as_superuser("alter role shop replication").await?;
    Ok(source)
}

/// Applies a Database that follows the source, with a Secret of its own name.
async fn follow(tenant: &Tenant, name: &str, plan: &str, source: &Elsewhere) -> Result<Db> {
    tenant.put_secret(name, source.secret("shop")).await?;
    let db = tenant.db(name);
    let external = json!({"secretRef": {"name": name}, "follow": true});
    db.apply(json!({"plan": plan, "members": 1, "source": {"external": external}})).await.map(|()| db)
}

#[e2e(Full, Namespace)]
async fn deleting_a_follower_removes_its_slot_and_a_lost_source_holds_no_deletion_up(tenant: &Tenant) -> Result<()> {
    let (plan, source) = (tenant.publish_plan("orders", json!({})).await?, start_source(tenant).await?);
    let start = async |name| {
        let db = follow(tenant, name, &plan, &source).await?;
        await_stage(&db, "Following").await.map(|_| db)
    };
    let all = try_join_all(["plain", "foreground", "lost"].map(start)).await?;
    let (plain, foreground, lost) = (&all[0], &all[1], &all[2]);
    // Each has a slot and a publication.
    ensure_eq!(source.leftovers().await?, "6");

    tenant.put_secret("lost", json!({"port": "1"})).await?;
    await_blocked(lost, &["port 1"]).await?;
    let others = async {
        // As `kubectl delete -f` of both does.
        tenant.delete("Secret", "plain").await?;
        plain.delete().await?;
        ensure_eq!(source.leftovers().await?, "4");
        tenant.delete_with("Database", "foreground", &DeleteParams::foreground()).await?;
        tenant.await_none("Pod", &foreground.selector()).await?;
        ensure_eq!(source.leftovers().await?, "2");

        // The retained volume lacks the changes since, and is not taken for a finished import.
        follow(tenant, "plain", &plan, &source).await?;
        await_blocked(plain, &["lost the slot", "restart"]).await
    };
    tokio::try_join!(lost.delete(), others)?;
    let slot = source.as_superuser("select slot_name from pg_replication_slots").await?;
    until("an Event names the slot that is left", || async {
        let events = tenant.kubectl(&["get", "events", "--field-selector=reason=SlotLeftAtSource"]).await?;
        check_mentions(&events, &["database/lost", slot.trim()])
    })
    .await
}

#[e2e(Full, Namespace)]
async fn deleting_a_followers_namespace_removes_its_slot(tenant: &Tenant) -> Result<()> {
    Tenant::scope("source", Reach::Namespace, async |elsewhere| {
        let (plan, source) = (tenant.publish_plan("orders", json!({})).await?, start_source(elsewhere).await?);
        await_stage(&follow(tenant, "orders", &plan, &source).await?, "Following").await?;
        ensure_eq!(source.leftovers().await?, "2");
        // The harness expects a namespace to clean up.
        tenant.remake_namespace().await?;
        ensure_eq!(source.leftovers().await?, "0");
        Ok(())
    })
    .await
}
