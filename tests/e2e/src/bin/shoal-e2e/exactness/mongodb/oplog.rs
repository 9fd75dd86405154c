//! Busy capped collections, and bursts of writes that are larger than the oplog.

use std::cell::Cell;

use anyhow::{Context, Result, ensure};
use chrono::{SecondsFormat, Utc};
use futures::TryStreamExt;
use mongodb::Database;
use mongodb::bson::{Document, doc};
use serde_json::{Value, json};
use shoal_archive::layout::Item;
use shoal_e2e::oracle::mongodb::run;
use shoal_e2e::{Db, Tenant, e2e, ensure_eq, keys, step, until, with_memory};
use shoal_lab::Engine::MongoDB;

use super::{offer, shop, start};
use crate::releases::before_upgrading;

/// The most documents in the capped collection.
const CAP: i64 = 2000;

#[e2e(Full, Namespace)]
async fn mongodb_7_restores_a_busy_capped_collection_as_it_was(tenant: &Tenant) -> Result<()> {
    check_restores(tenant, back_up_while_busy(tenant).await?).await
}

#[e2e(Full, EarlierRelease)]
async fn mongodb_7_restores_a_busy_capped_collection_from_the_last_release(tenant: &Tenant) -> Result<()> {
    check_restores(tenant, before_upgrading(tenant, async |_| back_up_while_busy(tenant).await).await?).await
}

#[e2e(Full, Namespace)]
async fn mongodb_takes_large_transactions_and_the_largest_documents_with_the_default_memory(
    tenant: &Tenant,
) -> Result<()> {
    let plan = offer(tenant).await?;
    for version in [7, 8] {
        let spec = json!({"version": version, "resources": with_memory(1024), "storage": {"size": "2Gi"}});
        write_largest_documents(&start(tenant, &format!("v{version}"), &plan, spec).await?).await?;
    }
    Ok(())
}

async fn write_largest_documents(db: &Db) -> Result<()> {
    let shop = shop(db).await?;
    let scans = shop.collection::<Document>("scans");
    let mut session = shop.client().start_session().await?;
    for _ in 0..15 {
        scans.insert_one(doc! {"page": "y".repeat((16 << 20) - 100)}).await?;
        session.start_transaction().await?;
        for _ in 0..17 {
            scans.insert_one(doc! {"page": "x".repeat(1 << 20)}).session(&mut session).await?;
        }
        session.commit_transaction().await?;
    }
    ensure_eq!(scans.count_documents(doc! {}).await?, 15 * 18);
    Ok(())
}

/// Makes the Database `source` and its Backup `busy`. Returns the Plan, and a time amid the writes.
async fn back_up_while_busy(tenant: &Tenant) -> Result<(String, String)> {
    let plan = offer(tenant).await?;
    let db = start(tenant, "source", &plan, json!({"version": 7})).await?;
    let shop = shop(&db).await?;
    let collation = doc! {"locale": "en", "strength": 2};
    run(&shop, doc! {"create": "events", "capped": true, "size": 1 << 30, "max": CAP, "collation": collation}).await?;
    let events: Vec<Document> = (0..CAP).map(event).collect();
    run(&shop, doc! {"insert": "events", "documents": events}).await?;
    count(&shop, CAP - 1).await?;

    let is_done = Cell::new(false);
    let write = async {
        for number in (CAP..).take_while(|_| !is_done.get()) {
            run(&shop, doc! {"insert": "events", "documents": [event(number)]}).await?;
            count(&shop, number).await?;
        }
        anyhow::Ok(())
    };
    let back_up = async {
        db.back_up("busy").await?;
        let time = Utc::now().to_rfc3339_opts(SecondsFormat::Micros, true);
        is_done.set(true);
        Ok(time)
    };
    tokio::try_join!(write, back_up).map(|((), time)| (plan, time))
}

async fn check_restores(tenant: &Tenant, (plan, time): (String, String)) -> Result<()> {
    tokio::try_join!(
        step("the Backup", check_events(tenant, "backup", &plan, json!({"backupRef": {"name": "busy"}}))),
        step("a time", check_events(tenant, "then", &plan, json!({"databaseRef": {"name": "source"}, "time": time}))),
    )
    .map(drop)
}

fn event(number: i64) -> Document {
    doc! {"_id": number, "filling": "x".repeat(4000)}
}

/// Notes the number of the last event in an ordinary collection, which a backup reads exactly at its instant.
async fn count(shop: &Database, number: i64) -> Result<()> {
    let update = doc! {"q": {"_id": 0}, "u": {"last": number}, "upsert": true};
    run(shop, doc! {"update": "counter", "updates": [update]}).await.map(drop)
}

async fn check_events(tenant: &Tenant, name: &str, plan: &str, source: Value) -> Result<()> {
    let copy = tenant.start(name, plan, json!({"source": source})).await?;
    let shop = shop(&copy).await?;
    let counter = shop.collection::<Document>("counter").find_one(doc! {}).await?.context("the counter is missing")?;
    let events: Vec<Document> = shop.collection("events").find(doc! {}).await?.try_collect().await?;
    let numbers: Vec<i64> = events.iter().map(|event| event.get_i64("_id")).collect::<Result<_, _>>()?;
    let (counted, last) = (counter.get_i64("last")?, *numbers.last().context("there is no event")?);
    ensure!(last == counted || last == counted + 1, "the last event is {last}, at a time when {counted} were counted");
    ensure!(
        numbers == Vec::from_iter(last - CAP + 1..=last),
        "the events are not the last {CAP} in order: {numbers:?}"
    );
    let index = shop.collection::<Document>("events").list_indexes().await?.try_next().await?;
    ensure!(
        index.as_ref().is_some_and(|index| index.options.as_ref().is_some_and(|one| one.collation.is_some())),
        "{index:?}"
    );
    Ok(())
}

/// No stretch is due by time within the test, and the burst is twice the size of the oplog.
#[e2e(Full, Namespace)]
async fn mongodb_archives_a_burst_by_size_and_grows_its_oplog_with_the_volume(tenant: &Tenant) -> Result<()> {
    let store = tenant.publish_store("store", json!({})).await?;
    let plan = json!({"objectStore": store, "finalBackup": false, "archiveDelay": "1h", "allowAdminUsers": true});
    let db =
        start(tenant, "orders", &tenant.offer(MongoDB, plan).await?, json!({"resources": with_memory(1024)})).await?;
    let shop = shop(&db).await?;
    let mut offsets = Vec::new();
    for number in 0..256 {
        let update = doc! {"q": {"_id": 0}, "u": {"filling": format!("{number:04}").repeat(1 << 18)}, "upsert": true};
        let written =
            run(&shop, doc! {"update": "large", "updates": [update]}).await?.get_timestamp("operationTime")?;
        offsets.push(u64::from(written.time) << 24 | u64::from(written.increment));
    }
    // What is left at the end may be less than a stretch of 16 MiB.
    until("the burst is archived", || check_archived(&db, offsets[0], offsets[256 - 17])).await?;

    let local = shop.client().database("local");
    let mebibytes = async || {
        let statistics = run(&local, doc! {"collStats": "oplog.rs", "scale": 1 << 20}).await?;
        anyhow::Ok(statistics.get("maxSize").context("the oplog has no size")?.to_string().parse::<u64>()?)
    };
    ensure!(mebibytes().await? <= 128, "the oplog is more than an eighth of the volume");
    db.edit(json!({"storage": {"size": "5Gi"}})).await?;
    until("the oplog has grown", || async {
        ensure_eq!(mebibytes().await?, 990);
        Ok(())
    })
    .await
}

/// Fails unless stretches lead from one offset to the other without a hole.
async fn check_archived(db: &Db, from: u64, to: u64) -> Result<()> {
    let mut reached = from - 1;
    for key in keys(&db.archive().await?, "/oplog-").await? {
        if let Some((_, Item::Stretch { from, to })) = Item::parse(&key)
            && from <= reached
        {
            reached = reached.max(to);
        }
    }
    ensure!(reached >= to, "the archive is unbroken only up to {reached:X}, not {to:X}");
    Ok(())
}
