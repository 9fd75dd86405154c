//! The blocks of the docs, run as they stand.

use anyhow::{Context, Result, bail, ensure};
use serde_json::json;
use shoal_e2e::{CHECKSUM, Db, Tenant, command, e2e, ensure_eq, keys, raw, until};
use shoal_lab::{Engine::Valkey, Run};
use shoal_testkit::Route;
use tempfile::TempDir;
use tokio::process::Command;

fn blocks<'a>(page: &'a str, language: &str) -> Vec<&'a str> {
    page.split(&format!("```{language}\n")).skip(1).filter_map(|block| block.split("```").next()).collect()
}

/// A block that is no whole object is a part of a Database's spec.
fn manifest(block: &str) -> String {
    let head = "apiVersion: shoal.dev/v1alpha1\nkind: Database\nmetadata: {name: orders}\nspec:\n  plan: postgres-ha\n";
    match block.strip_prefix("spec:\n") {
        Some(fields) => format!("{head}{fields}"),
        None if block.starts_with("apiVersion") => block.to_owned(),
        None => format!("{head}  {}", block.replace('\n', "\n  ")),
    }
}

#[e2e(Core, ApiServer)]
async fn every_manifest_in_the_docs_is_accepted(tenant: &Tenant) -> Result<()> {
    let (repository, mut count) = (tenant.lab.repository(), 0);
    let docs = std::fs::read_dir(repository.join("docs"))?.flatten().map(|entry| entry.path());
    // The kinds of the page on charts exist only once their service is published.
    for page in docs.filter(|page| !page.ends_with("charts.md")).chain([repository.join("README.md")]) {
        for block in blocks(&std::fs::read_to_string(&page)?, "yaml") {
            let apply = ["apply", "--dry-run=server", "--filename=-", "--namespace", &tenant.namespace];
            let applied = tenant.lab.kubectl_command().args(apply).feed(&manifest(block)).await;
            applied.with_context(|| format!("{} has this:\n{block}", page.display()))?;
            count += 1;
        }
    }
    ensure!(count > 0, "the docs have no manifests");
    Ok(())
}

struct Recipes {
    unpack_postgresql: String,
    start_postgresql: String,
    unpack_valkey: String,
}

fn recipes(tenant: &Tenant) -> Result<Recipes> {
    let page = std::fs::read_to_string(tenant.lab.repository().join("docs/archive-format.md"))?;
    let blocks = blocks(&page, "sh");
    let [unpack, start, snapshot] = blocks[..] else { bail!("the page has {} shell blocks", blocks.len()) };
    let unseal = unpack.lines().find(|line| line.starts_with("unseal()")).context("the page has no `unseal`")?;
    Ok(Recipes {
        unpack_postgresql: unpack.to_owned(),
        start_postgresql: start.to_owned(),
        unpack_valkey: format!("{unseal}\n{snapshot}"),
    })
}

/// A folder with `archive` and `recovery.key`, as the page asks.
async fn download(db: &Db) -> Result<TempDir> {
    let (folder, archive) = (tempfile::tempdir()?, db.archive().await?);
    for key in keys(&archive, "").await? {
        let path = folder.path().join("archive").join(&key);
        std::fs::create_dir_all(path.parent().context("no folder")?)?;
        std::fs::write(path, raw(&archive, &key).await?)?;
    }
    let secret = format!("secret/{}-recovery-key", db.tenant.own("store"));
    let shown = r#"--output=go-template={{index .data "recovery.key" | base64decode}}"#;
    let key = db.tenant.lab.kubectl(&["get", "-n=shoal-system", &secret, shown]).await?;
    std::fs::write(folder.path().join("recovery.key"), key)?;
    Ok(folder)
}

#[e2e(Full, Namespace)]
async fn postgresql_is_restored_with_age_zstd_and_tar(tenant: &Tenant) -> Result<()> {
    let Recipes { unpack_postgresql: unpack, start_postgresql: start, .. } = recipes(tenant)?;
    tenant.publish_backed_plan(json!({}), json!({"archiveDelay": "1h"})).await?;
    let db = tenant.start_backed("orders", json!({"members": 2})).await?;
    db.await_condition("Archiving=True").await?;
    db.stock(5_000).await?;
    db.operate(json!({"switchover": {}})).await?;
    db.stock(5_000).await?;
    let backup = json!({"metadata": {"name": "mark"}, "spec": {"databaseRef": {"name": "orders"}, "logOnly": true}});
    db.await_backup(&tenant.create("Backup", backup).await?).await?;

    let folder = download(&db).await?;
    let (leader, namespace) = (db.leader().await?, &tenant.namespace);
    let copy = format!(
        "tar -c pgdata wal | kubectl exec -i -n {namespace} {leader} -c engine -- sh -c 'mkdir $0 && tar -x -C $0' /var/lib/shoal/by-hand"
    );
    Command::new("bash").args(["-c", &format!("{unpack}\n{copy}")]).current_dir(&folder).run().await?;
    db.shell(&leader, &format!("cd /var/lib/shoal/by-hand\n{start}"), &[]).await?;
    let psql = r#"psql -h /var/lib/shoal/by-hand -U postgres -d app -XAtc "$1""#;
    let restored = until("the restored server answers", || async { db.shell(&leader, psql, &[CHECKSUM]).await });
    ensure_eq!(restored.await?, db.checksum().await?);
    Ok(())
}

#[e2e(Full, Namespace)]
async fn valkey_is_restored_with_age_zstd_and_tar(tenant: &Tenant) -> Result<()> {
    let unpack = recipes(tenant)?.unpack_valkey;
    let plan = tenant.offer_backed(Valkey, json!({})).await?;
    let db = tenant.start("orders", &plan, json!({})).await?;
    db.await_condition("Archiving=True").await?;
    command::<()>(&db.binding().await?.redis(Route::ReadWrite).await?, "HSET cart item fish").await?;
    db.back_up("mark").await?;

    let server = "until [ -e /tmp/copied ]; do sleep 0.1; done; exec valkey-server --dir /tmp --protected-mode no";
    let pod = tenant.run_image("by-hand", json!({}), &Valkey.image().reference(), server).await?;
    let choose = "set -euo pipefail; backup=$(dirname $(ls archive/*/base/*/backup.json | tail -n 1))";
    let namespace = &tenant.namespace;
    let copy =
        format!("kubectl exec -i -n {namespace} by-hand -- sh -c 'cat > /tmp/dump.rdb && : > /tmp/copied' < dump.rdb");
    let folder = download(&db).await?;
    Command::new("bash").args(["-c", &format!("{choose}\n{unpack}\n{copy}")]).current_dir(&folder).run().await?;

    let client = redis::Client::open(format!("redis://{}:6379", pod.address))?;
    let restored = until("the restored server answers", || async {
        command::<String>(&client.get_multiplexed_async_connection().await?, "HGET cart item").await
    });
    ensure_eq!(restored.await?, "fish");
    Ok(())
}
