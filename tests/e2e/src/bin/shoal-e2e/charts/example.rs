//! The example of Shoal as a library, in the stock manager's place.

use anyhow::{Result, ensure};
use serde_json::{Value, json};
use shoal_e2e::{Tenant, built, check_mentions, e2e, ensure_eq, name_of, until};
use shoal_lab::Engine;

use super::store_chart;

#[e2e(Full, Cluster)]
async fn a_manager_of_ones_own_gives_a_chart_backups(tenant: &Tenant) -> Result<()> {
    let (lab, example) = (&tenant.lab, tenant.lab.repository().join("examples/cache"));
    lab.load_engine(Engine::Valkey).await?;
    let image =
        format!("manager.image={}", lab.load_manager("cache-manager", &built("cache-manager")?).await?.reference);
    lab.apply("default", &std::fs::read_to_string(example.join("rbac.yaml"))?).await?;

    let outcome = async {
        lab.upgrade_shoal(&lab.chart(), &[&image]).await?;
        let file = format!("--filename={}", example.join("service.yaml").display());
        let mut service: Value =
            serde_json::from_str(&lab.kubectl(&["create", &file, "--dry-run=client", "--output=json"]).await?)?;
        service["metadata"]["labels"] = tenant.metadata("")["labels"].take();
        service["spec"]["chart"] = store_chart(tenant, &example.join("chart"), "1.0.0").await?;
        tenant.create("ChartService", service).await?;
        use_cache(tenant).await
    };
    let outcome = outcome.await;
    lab.upgrade_shoal(&lab.chart(), &[]).await?;
    outcome
}

async fn use_cache(tenant: &Tenant) -> Result<()> {
    // The stock controllers run too.
    let db = tenant.order("orders", 1, json!({})).await?;
    tenant.await_condition("ChartService", "cache", "Ready=True").await?;
    tenant.create("Cache", json!({"metadata": {"name": "sessions"}, "spec": {"size": "huge"}})).await?;
    check_mentions(&tenant.await_condition("Cache", "sessions", "Ready=False/Values").await?, &["small or large"])?;
    let resize = async |size: &str| {
        tenant.patch("Cache", "sessions", json!({"spec": {"size": size}})).await?;
        tenant.await_condition("Cache", "sessions", "Ready=True").await
    };
    resize("small").await?;
    tenant.await_condition("Cache", "sessions", "BackedUp=False").await?;
    let client = tenant.run_image("client", json!({}), &Engine::Valkey.image().reference(), "sleep 3600").await?;
    let ask = async |words: &str| {
        until("the cache answers", || async { client.shell("valkey-cli -e -h sessions $0", &[words]).await }).await
    };
    check_mentions(&ask("config get maxmemory").await?, &["67108864"])?;

    resize("large").await?;
    check_mentions(&ask("config get maxmemory").await?, &["268435456"])?;
    ask("set cart three-apples").await?;
    resize("small").await?;
    let cache = tenant.uid("Cache", "sessions").await?;
    let backup = format!("sessions-{cache:.8}-2");
    check_mentions(&tenant.await_condition("Cache", "sessions", "BackedUp=True").await?, &[&backup])?;
    ensure_eq!(Vec::from_iter(tenant.list("CacheBackup", "").await?.iter().map(name_of)), [backup.as_str()]);

    let mut reader = tenant.get("Pod", &client.name).await?["spec"].take();
    (reader["nodeName"], reader["restartPolicy"]) = (Value::Null, "Never".into());
    reader["volumes"][0] = json!({"name": "tmp", "persistentVolumeClaim": {"claimName": format!("{backup}-rdb")}});
    reader["containers"][0]["command"] = json!(["grep", "-q", "three-apples", "/tmp/dump.rdb"]);
    tenant.create("Pod", json!({"metadata": {"name": "reader"}, "spec": reader})).await?;
    until("the key is found in the backup", || async {
        let phase = tenant.get("Pod", "reader").await?["status"]["phase"].take();
        ensure!(phase == "Succeeded", "the reader is {phase}");
        Ok(())
    })
    .await?;
    db.await_whole(1).await?;
    tenant.delete("Cache", "sessions").await?;
    tenant.await_gone("Cache", "sessions", &cache).await
}
