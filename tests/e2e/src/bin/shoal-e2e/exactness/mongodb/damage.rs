//! A bad block in one of WiredTiger's files.

use anyhow::{Context, Result, ensure};
use mongodb::bson::{Document, doc};
use serde_json::json;
use shoal_e2e::oracle::mongodb::run;
use shoal_e2e::{Db, Tenant, check_mentions, e2e, ensure_eq, step, until};

use super::{offer, shop, start};

/// Swaps the 4 KiB in the middle of a file with those in a spare file, which are zeros at first. Twice repairs the file.
const SWAP: &str = r#"cd /var/lib/shoal && file="mongodb/$1" && middle=$(($(stat -c %s "$file") / 8192))
    [ -e spare ] || dd if=/dev/zero of=spare bs=4096 count=1
    dd if="$file" of=taken bs=4096 skip=$middle count=1
    dd if=spare of="$file" bs=4096 seek=$middle conv=notrunc && mv taken spare"#;

#[e2e(Full, Namespace)]
async fn mongodb_7_reports_a_bad_block_from_a_check_a_backup_and_a_crash(tenant: &Tenant) -> Result<()> {
    find_bad_block(tenant, 7).await
}

#[e2e(Full, Namespace)]
async fn mongodb_8_reports_a_bad_block_from_a_check_a_backup_and_a_crash(tenant: &Tenant) -> Result<()> {
    find_bad_block(tenant, 8).await
}

#[e2e(Full, Namespace)]
async fn mongodb_hands_over_from_a_damaged_primary_and_rebuilds_it(tenant: &Tenant) -> Result<()> {
    let db = start(tenant, "orders", &offer(tenant).await?, json!({"members": 3})).await?;
    fill(&db).await?;
    db.operate(json!({"restart": {}})).await?;
    db.await_whole(3).await?;
    let (primary, file) = (db.leader().await?, leaders_file(&db).await?);
    let hash = async || anyhow::Ok(run(&shop(&db).await?, doc! {"dbHash": 1}).await?.get_str("md5")?.to_owned());
    let before = hash().await?;
    db.shell(&primary, SWAP, &[&file]).await?;
    db.back_up("from-a-secondary").await?;
    check_mentions(&db.await_warning("DataDamaged").await?, &[&primary, &file])?;
    until("the damaged member is replaced", || async {
        ensure!(!db.members().await?.contains(&primary), "{}", db.status().await?["conditions"]);
        Ok(())
    })
    .await?;
    db.await_whole(3).await?;
    db.await_condition("DataIntact=True").await?;
    ensure_eq!(hash().await?, before);
    Ok(())
}

/// The Database has one member, so that Shoal has no sound one to replace it from.
async fn find_bad_block(tenant: &Tenant, version: u32) -> Result<()> {
    let db = start(tenant, "orders", &offer(tenant).await?, json!({"version": version})).await?;
    step("fill", fill(&db)).await?;
    let (member, file) = (db.leader().await?, leaders_file(&db).await?);
    restart(&db).await?;
    let swap = async || db.shell(&member, SWAP, &[&file]).await.map(drop);
    let verify = async |id: &str| tenant.patch("Member", &member, json!({"spec": {"verify": id}})).await;
    let is_found = async || check_mentions(&db.await_condition("DataIntact=False/DataDamaged").await?, &[&file]);
    let repair = async |id: &str| {
        swap().await?;
        verify(id).await?;
        db.await_condition("DataIntact=True").await
    };

    // The server has every page in its cache, and so does not notice.
    read_all(&db).await?;
    swap().await?;
    verify("damaged").await?;
    step("verify", is_found()).await?;
    step("repair", repair("repaired")).await?;

    swap().await?;
    let failure = db.back_up("damaged").await.err().context("a Backup of damaged data is complete")?;
    check_mentions(&failure.to_string(), &[&file, "bad block"])?;
    step("back up", is_found()).await?;
    step("repair again", repair("repaired-again")).await?;
    db.shell(&member, "cd /var/lib/shoal && mv mongodb/$1 aside", &[&file]).await?;
    verify("missing").await?;
    check_mentions(&db.await_condition("DataIntact=False/DataDamaged").await?, &[&file, "is missing"])?;
    db.shell(&member, "cd /var/lib/shoal && mv aside mongodb/$1", &[&file]).await?;
    db.back_up("sound").await?;

    restart(&db).await?;
    swap().await?;
    read_all(&db).await.err().context("the server has read a bad block")?;
    step("crash", is_found()).await
}

async fn fill(db: &Db) -> Result<()> {
    let noise = || (0..64).map(|_| format!("{:x}", rand::random::<u64>())).collect::<String>();
    let documents: Vec<Document> = (0..4000).map(|id| doc! {"_id": id, "noise": noise()}).collect();
    run(&shop(db).await?, doc! {"insert": "orders", "documents": documents}).await.map(drop)
}

/// The name of the file that holds the documents on the leader.
async fn leaders_file(db: &Db) -> Result<String> {
    let statistics = run(&shop(db).await?, doc! {"collStats": "orders"}).await?;
    let table = statistics.get_document("wiredTiger")?.get_str("uri")?.rsplit(':').next().unwrap_or_default();
    Ok(format!("{table}.wt"))
}

/// A clean stop writes everything to the files, and the cache starts empty.
async fn restart(db: &Db) -> Result<()> {
    db.delete_pod(&db.leader().await?).await?;
    db.await_whole(1).await?;
    until("it takes writes", || db.write("restarted")).await
}

async fn read_all(db: &Db) -> Result<()> {
    run(&shop(db).await?, doc! {"count": "orders", "query": {"noise": "none"}}).await.map(drop)
}
