//! Indexes on collections that have a collation, in backups by this release and by the last one.

use anyhow::{Result, ensure};
use mongodb::Database;
use mongodb::bson::{Bson, Document, doc};
use serde_json::{Value, json};
use shoal_e2e::oracle::mongodb::{describe, run};
use shoal_e2e::oracle::{Description, compare};
use shoal_e2e::{Db, Tenant, check_mentions, e2e, ensure_eq, step, text, until};

use super::{offer, shop, start};
use crate::releases::{before_upgrading, roll_out_agent};

/// A collection that ignores case, with the document `Bob`.
async fn create_people(shop: &Database, name: &str) -> Result<()> {
    run(shop, doc! {"create": name, "collation": {"locale": "en", "strength": 2}}).await?;
    run(shop, doc! {"insert": name, "documents": [{"_id": "Bob", "code": "a"}]}).await.map(drop)
}

/// Adds what the last release could not restore: a decimal `_id`, and indexes that compare bytes.
async fn add_exact_keys(shop: &Database, name: &str) -> Result<()> {
    let decimal = Bson::Decimal128("1.5".parse()?);
    run(shop, doc! {"insert": name, "documents": [{"_id": decimal, "code": "A"}]}).await?;
    let unique = doc! {"key": {"code": 1}, "name": "code", "unique": true, "collation": {"locale": "simple"}};
    let words = doc! {"key": {"about": "text"}, "name": "words", "collation": {"locale": "simple"}};
    run(shop, doc! {"createIndexes": name, "indexes": [unique, words]}).await.map(drop)
}

/// The `_id` that a lookup of `id` finds.
async fn look_up(shop: &Database, name: &str, id: &str) -> Result<Option<String>> {
    let found = shop.collection::<Document>(name).find_one(doc! {"_id": id}).await?;
    Ok(found.and_then(|found| Some(found.get_str("_id").ok()?.to_owned())))
}

/// Makes one collection before the Backup `base` and one after it. Returns the state at that Backup, and at the end.
async fn fill(db: &Db) -> Result<(Description, Description)> {
    let shop = shop(db).await?;
    create_people(&shop, "early").await?;
    add_exact_keys(&shop, "early").await?;
    db.back_up("base").await?;
    let at_backup = describe(shop.client()).await?;
    create_people(&shop, "late").await?;
    add_exact_keys(&shop, "late").await?;
    Ok((at_backup, describe(shop.client()).await?))
}

async fn check_copy(tenant: &Tenant, name: &str, plan: &str, source: Value, wanted: &Description) -> Result<()> {
    let copy = tenant.start(name, plan, json!({"source": source})).await?;
    let shop = shop(&copy).await?;
    compare(wanted, &describe(shop.client()).await?)?;
    ensure_eq!(look_up(&shop, "early", "bob").await?.as_deref(), Some("Bob"));
    copy.await_condition("DataIntact=True").await.map(drop)
}

/// The lab's builds of 7.0 and 8.0 have different ICU versions.
#[e2e(Full, Namespace)]
async fn neither_an_upgrade_nor_a_clone_serves_views_that_it_cannot_open(tenant: &Tenant) -> Result<()> {
    let plan = offer(tenant).await?;
    let db = start(tenant, "source", &plan, json!({"version": 7})).await?;
    let shop = shop(&db).await?;
    run(&shop, doc! {"insert": "people", "documents": [{"_id": "Bob"}]}).await?;
    let collation = doc! {"locale": "en", "strength": 2};
    run(&shop, doc! {"create": "caseless", "viewOn": "people", "pipeline": [], "collation": collation}).await?;
    db.back_up("seven").await?;

    let (clone, source) = (tenant.db("clone"), json!({"backupRef": {"name": "seven"}}));
    clone.apply(json!({"plan": plan, "members": 1, "version": 8, "source": source})).await?;
    check_mentions(&clone.await_condition("Stalled=True").await?, &["cannot open the views"])?;
    clone.delete().await?;

    db.edit(json!({"version": 8})).await?;
    check_mentions(&db.await_condition("DataIntact=False").await?, &["cannot open the views", "drop such views"])?;
    ensure_eq!(db.leader().await?, "source-1");
    ensure_eq!(look_up(&shop, "caseless", "bob").await?.as_deref(), Some("Bob"));
    run(&shop, doc! {"drop": "caseless"}).await?;
    until("8.0 leads", || async {
        ensure!(run(&shop, doc! {"buildInfo": 1}).await?.get_str("version")?.starts_with("8."));
        Ok(())
    })
    .await?;
    db.await_condition("DataIntact=True").await.map(drop)
}

#[e2e(Full, Namespace)]
async fn mongodb_indexes_keep_their_collations_from_a_backup_and_from_the_oplog(tenant: &Tenant) -> Result<()> {
    let plan = offer(tenant).await?;
    let db = start(tenant, "source", &plan, json!({})).await?;
    let (_, at_end) = fill(&db).await?;
    check_copy(tenant, "clone", &plan, json!({"databaseRef": {"name": db.name}}), &at_end).await?;
    let drill = db.drill().await?;
    ensure!(drill["outcome"] == "Sound", "{drill}");
    check_mentions(&text(&drill["message"]), &["matches"])
}

#[e2e(Full, EarlierRelease)]
async fn mongodb_restores_the_last_releases_backups_and_rebuilds_its_id_indexes(tenant: &Tenant) -> Result<()> {
    let before = async |_| {
        let plan = offer(tenant).await?;
        let (db, victim) = tokio::try_join!(start(tenant, "source", &plan, json!({})), restore_wrongly(tenant, &plan))?;
        anyhow::Ok((fill(&db).await?, db, victim, plan))
    };
    let ((at_backup, at_end), db, victim, plan) = before_upgrading(tenant, before).await?;

    let (backup, present) = (json!({"backupRef": {"name": "base"}}), json!({"databaseRef": {"name": db.name}}));
    tokio::try_join!(
        step("restore its Backup", check_copy(tenant, "backup", &plan, backup, &at_backup)),
        step("replay its oplog", check_copy(tenant, "clone", &plan, present, &at_end)),
        step("restore colliding documents", keep_colliding_documents(&victim, &plan)),
    )?;
    step("rebuild", rebuild(&victim)).await
}

/// A Database that the last release has restored in place, and that has since taken `bob` beside `Bob`.
async fn restore_wrongly(tenant: &Tenant, plan: &str) -> Result<Db> {
    let db = start(tenant, "victim", plan, json!({})).await?;
    create_people(&shop(&db).await?, "people").await?;
    restore_in_place(&db, "first").await?;
    db.back_up("wrong").await?;
    let shop = shop(&db).await?;
    ensure_eq!(look_up(&shop, "people", "bob").await?, None);
    run(&shop, doc! {"insert": "people", "documents": [{"_id": "bob"}]}).await.map(|_| db)
}

async fn restore_in_place(db: &Db, backup: &str) -> Result<()> {
    db.back_up(backup).await?;
    db.operate(json!({"restore": {"backupRef": {"name": backup}}})).await?;
    db.await_whole(1).await
}

/// The right index could hold only one of the two, so a copy keeps the wrong one and says so.
async fn keep_colliding_documents(victim: &Db, plan: &str) -> Result<()> {
    let source = json!({"databaseRef": {"name": victim.name}});
    let copy = victim.tenant.db("colliding");
    copy.apply(json!({"plan": plan, "members": 1, "source": source})).await?;
    copy.await_condition("Ready=True/IndexMismatch").await?;
    let shop = shop(&copy).await?;
    for id in ["Bob", "bob"] {
        ensure_eq!(look_up(&shop, "people", id).await?.as_deref(), Some(id));
    }
    check_mentions(&copy.await_condition("DataIntact=False/IndexMismatch").await?, &["shop.people"])
}

/// Brings the new agent, and follows the advice in its finding.
async fn rebuild(victim: &Db) -> Result<()> {
    let tenant = &victim.tenant;
    for name in ["source", "backup", "clone", "colliding"] {
        tenant.db(name).delete().await?;
    }
    roll_out_agent(tenant, &tenant.own("new")).await?;
    let advice = victim.await_condition("DataIntact=False/IndexMismatch").await?;
    check_mentions(&advice, &["shop.people", "delete any documents", "restore that Backup in place"])?;

    run(&shop(victim).await?, doc! {"delete": "people", "deletes": [{"q": {"_id": "bob"}, "limit": 1}]}).await?;
    restore_in_place(victim, "second").await?;
    ensure_eq!(look_up(&shop(victim).await?, "people", "bob").await?.as_deref(), Some("Bob"));
    victim.await_condition("DataIntact=True").await.map(drop)
}
