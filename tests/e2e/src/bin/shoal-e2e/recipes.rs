//! The blocks of the docs, run as they stand.

use anyhow::{Context, Result, bail, ensure};
use serde_json::{Value, json};
use shoal_e2e::{CHECKSUM, Db, Tenant, check_mentions, command, e2e, ensure_eq, keys, raw, until};
use shoal_lab::{Engine::Valkey, Run};
use shoal_testkit::Route;
use tempfile::TempDir;
use tokio::process::Command;

/// Where the recipe for PostgreSQL runs in a pod.
const BY_HAND: &str = "/var/lib/shoal/by-hand";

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
    join_oplog: String,
}

fn recipes(tenant: &Tenant) -> Result<Recipes> {
    let page = std::fs::read_to_string(tenant.lab.repository().join("docs/archive-format.md"))?;
    let blocks = blocks(&page, "sh");
    let [unpack, start, snapshot, oplog] = blocks[..] else { bail!("the page has {} shell blocks", blocks.len()) };
    let unseal = unpack.lines().find(|line| line.starts_with("unseal()")).context("the page has no `unseal`")?;
    Ok(Recipes {
        unpack_postgresql: unpack.to_owned(),
        start_postgresql: start.to_owned(),
        unpack_valkey: format!("{unseal}\n{snapshot}"),
        join_oplog: format!("{unseal}\n{oplog}"),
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

/// The recipe for PostgreSQL, and a copy of an archive to run it on.
struct ByHand<'a> {
    db: &'a Db,
    recipes: Recipes,
    folder: TempDir,
}

impl ByHand<'_> {
    /// Runs the first script with these variables.
    async fn unpack(&self, variables: &[(&str, &str)]) -> Result<()> {
        let script = format!("rm -rf pgdata wal\n{}", self.recipes.unpack_postgresql);
        let mut bash = Command::new("bash");
        let output = bash.args(["-c", &script]).envs(variables.iter().copied()).current_dir(&self.folder).capture("");
        let output = output.await?;
        ensure!(output.success, "{}", output.stderr);
        Ok(())
    }

    /// Runs both scripts, the second in the leader's pod, and returns what `commands` print beside the restored server.
    async fn restore(&self, variables: &[(&str, &str)], commands: &str) -> Result<String> {
        self.unpack(variables).await?;
        let (leader, namespace) = (self.db.leader().await?, &self.db.tenant.namespace);
        let copy = format!(
            "set -o pipefail; tar -c pgdata wal |
             kubectl exec -i -n {namespace} {leader} -c engine -- sh -c 'mkdir $0 && tar -x -C $0' {BY_HAND}"
        );
        Command::new("bash").args(["-c", &copy]).current_dir(&self.folder).run().await?;
        // pg_prewarm stands in for a scheduler: it starts a background worker when it is preloaded.
        let preload = "echo 'shared_preload_libraries = pg_prewarm' >> pgdata/postgresql.auto.conf";
        let start = format!("cd {BY_HAND}\n{preload}\n{}", self.recipes.start_postgresql);
        self.db.shell(&leader, &start, &[]).await?;
        let script = format!(
            r#"set -e; cd {BY_HAND}
            sql() {{ psql -h {BY_HAND} -U postgres -d "$1" -XAtqc "$2"; }}
            {commands}
            pg_ctl stop --silent --pgdata pgdata --mode immediate; rm -r {BY_HAND}"#
        );
        self.db.shell(&leader, &script, &[CHECKSUM]).await
    }

    /// The first script's error while these objects are missing from the archive.
    async fn error_without(&self, keys: &[&str]) -> Result<String> {
        let places =
            |key: &&str| (self.folder.path().join("archive").join(key), self.folder.path().join(key.replace('/', "_")));
        keys.iter().map(places).try_for_each(|(kept, hidden)| std::fs::rename(kept, hidden))?;
        let error = self.unpack(&[]).await.err().with_context(|| format!("the recipe succeeds without {keys:?}"))?;
        keys.iter().map(places).try_for_each(|(kept, hidden)| std::fs::rename(hidden, kept))?;
        Ok(error.to_string())
    }

    /// The keys of the downloaded objects that match a shell pattern, in order.
    async fn find(&self, pattern: &str) -> Result<Vec<String>> {
        let list = format!("cd archive && LC_ALL=C ls -d {pattern}");
        let listed = Command::new("bash").args(["-c", &list]).current_dir(&self.folder).run().await?;
        Ok(listed.lines().map(str::to_owned).collect())
    }

    async fn check_gaps_are_found(&self) -> Result<()> {
        self.unpack(&[]).await?;
        let used = self.find("../wal/????????????????????????").await?;
        let names: Vec<&str> = used.iter().map(|path| path.trim_start_matches("../wal/")).collect();
        let head = self.find("*/log/*.head").await?.pop().context("the archive has no head")?;
        let written: Value = serde_json::from_slice(&std::fs::read(self.folder.path().join("archive").join(&head))?)?;
        // The download may have caught segments that were uploaded after the head.
        let last = (written["offset"].as_u64().context("the head has no offset")? - 1) >> 24;
        let last = names.iter().position(|name| name.ends_with(&format!("{last:08X}"))).context("no last segment")?;
        let switch = names.iter().position(|name| name[..8] != names[0][..8]).context("the WAL has one timeline")?;
        ensure!(switch < last, "the second timeline has one segment: {names:?}");

        for (index, also_missing) in
            [(0, None), (switch - 1, None), (switch, None), (last, None), (switch, Some(&head))]
        {
            let objects = self.find(&format!("*/log/{}*", names[index])).await?;
            let missing: Vec<&str> = objects.iter().chain(also_missing).map(String::as_str).collect();
            check_mentions(&self.error_without(&missing).await?, &[names[index], "is missing"])?;
        }
        for (pattern, message) in [("*/base/*/data-00001*", "lacks data"), ("*/log/*.history", ".history")] {
            let objects = self.find(pattern).await?;
            check_mentions(
                &self.error_without(&objects.iter().map(String::as_str).collect::<Vec<_>>()).await?,
                &[message],
            )?;
        }
        Ok(())
    }
}

#[e2e(Full, Namespace)]
async fn postgresql_is_restored_with_age_zstd_and_tar(tenant: &Tenant) -> Result<()> {
    tenant.publish_backed_plan(json!({}), json!({"archiveDelay": "1h", "failureTimeout": "10s"})).await?;
    let spec = json!({"members": 2, "storage": {"size": "2Gi"}, "parameters": {"max_prepared_transactions": "10"}});
    let db = tenant.start_backed("orders", spec).await?;
    db.await_condition("Archiving=True").await?;
    db.stock(5_000).await?;
    db.admin(&db.leader().await?, &["create database doomed", "select pg_switch_wal()"]).await?;
    db.operate(json!({"switchover": {}})).await?;
    db.stock(5_000).await?;

    let prepare =
        |name: &str| format!("begin; insert into fish (genes) values ('{name}'); prepare transaction '{name}'");
    let now = "select to_char(clock_timestamp() at time zone 'UTC', 'YYYY-MM-DD HH24:MI:SS.US')";
    let leader = db.leader().await?;
    db.admin(&leader, &["select pg_switch_wal()", &prepare("open"), &prepare("done"), "commit prepared 'done'"])
        .await?;
    let earlier = db.checksum().await?;
    let target = db.admin(&leader, &[now, "drop database doomed"]).await?;
    db.stock(10).await?;
    let backup = json!({"metadata": {"name": "mark"}, "spec": {"databaseRef": {"name": "orders"}, "logOnly": true}});
    db.await_backup(&tenant.create("Backup", backup).await?).await?;

    let by_hand = ByHand { db: &db, recipes: recipes(tenant)?, folder: download(&db).await? };
    let commands = r#"sql app "$1"; sql app 'select gid from pg_prepared_xacts'; ps | grep -c '[a]utoprewarm' || true"#;
    ensure_eq!(by_hand.restore(&[], commands).await?, format!("{}\nopen\n0", db.checksum().await?));
    let commands = r#"sql app "$1"; sql doomed 'select current_database()'"#;
    ensure_eq!(by_hand.restore(&[("target", &target)], commands).await?, format!("{earlier}\ndoomed"));
    by_hand.check_gaps_are_found().await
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

#[e2e(Full, Namespace)]
async fn mongodbs_oplog_is_joined_with_age_and_zstd_unless_it_has_a_gap(tenant: &Tenant) -> Result<()> {
    let plan = tenant.offer_backed(shoal_lab::Engine::MongoDB, json!({})).await?;
    let db = tenant.start("orders", &plan, json!({"backups": {"schedule": "never"}})).await?;
    db.await_condition("Archiving=True").await?;
    let notes = ["first-note", "second-note", "third-note"];
    for note in notes {
        db.write(note).await?;
        db.back_up(note).await?;
    }
    let (folder, join) = (download(&db).await?, recipes(tenant)?.join_oplog);
    let run = async |before: &str| {
        let choose = "set -euo pipefail; line=$(ls -d archive/*/); backups=($line/base/*); backup=${backups[0]}";
        Command::new("bash").args(["-c", &format!("{choose}\n{before}\n{join}")]).current_dir(&folder).capture("").await
    };
    let joined = run("").await?;
    ensure!(joined.success, "{}", joined.stderr);
    let oplog = std::fs::read(folder.path().join("oplog.bson"))?;
    check_mentions(&String::from_utf8_lossy(&oplog), &notes)?;

    let lose = "for stretch in $line/log/oplog-*; do
        if [[ $(age -d -i recovery.key $stretch | zstd -d | grep -ac second-note) != 0 ]]; then rm $stretch; fi; done";
    let broken = run(lose).await?;
    ensure!(!broken.success, "the script has passed over a gap");
    check_mentions(&broken.stderr, &["gap before"])
}
