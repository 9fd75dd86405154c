//! What is MongoDB's own: discovery, the oplog, and upgrades in place.

use std::collections::BTreeSet;
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use chrono::{SubsecRound, TimeDelta, Utc};
use mongodb::Database;
use mongodb::bson::{Document, doc};
use mongodb::options::WriteConcern;
use serde_json::json;
use shoal_e2e::oracle::mongodb::administer;
use shoal_e2e::{Db, Tenant, check_mentions, check_nothing_lost, e2e, ensure_eq, step, text, until};
use shoal_lab::Engine::MongoDB;
use shoal_testkit::Route;

async fn as_admin(database: &Database, command: Document) -> Result<Document> {
    Ok(database.client().database("admin").run_command(command).await?)
}

#[e2e(Full, Namespace)]
async fn a_driver_follows_a_failover_and_a_restore_crosses_it(tenant: &Tenant) -> Result<()> {
    let plan = tenant.offer_backed(MongoDB, json!({"allowAdminUsers": true, "failureTimeout": "5s"})).await?;
    let db = step("provision", tenant.start("orders", &plan, json!({"members": 3}))).await?;
    step("write concern", writes_wait_for_a_majority(&db)).await?;
    step("ReadOnly User", a_reader_changes_nothing(&db)).await?;
    db.await_condition("Archiving=True").await?;
    step("discovery", one_driver_follows_a_failover(&db)).await?;
    step("restore to a time", restore_to_a_time(&db, &plan)).await
}

/// Both by the Secret's `uri`, and for a client that asks for nothing.
async fn writes_wait_for_a_majority(db: &Db) -> Result<()> {
    let database = db.add_user("boss", json!({"access": "Admin"})).await?.mongo().await?;
    ensure_eq!(database.write_concern(), Some(&WriteConcern::majority()));
    let defaults = as_admin(&database, doc! {"getDefaultRWConcern": 1}).await?;
    ensure_eq!(defaults.get_document("defaultWriteConcern")?.get_str("w")?, "majority");
    Ok(())
}

async fn a_reader_changes_nothing(db: &Db) -> Result<()> {
    db.write("a-first").await?;
    let reader = db.add_user("reader", json!({"access": "ReadOnly"})).await?;
    ensure_eq!(reader.session(Route::ReadWrite).await?.notes().await?, ["a-first"]);
    let (reading, owning) = (reader.mongo().await?, db.binding().await?.mongo().await?);
    let server = owning.client().database("admin");
    for (database, command) in [
        (&reading, doc! {"insert": "notes", "documents": [{"_id": "mine"}]}),
        (&reading, doc! {"drop": "notes"}),
        (&owning, doc! {"createUser": "friend", "pwd": "secret", "roles": []}),
        (&server, doc! {"replSetStepDown": 60}),
        (&server, doc! {"setParameter": 1, "notablescan": true}),
    ] {
        let refusal = database.run_command(command.clone()).await.err();
        check_mentions(&refusal.with_context(|| format!("{command} was allowed"))?.to_string(), &["Unauthorized"])?;
    }
    Ok(())
}

async fn one_driver_follows_a_failover(db: &Db) -> Result<()> {
    let (database, old) = (db.binding().await?.mongo().await?, db.leader().await?);
    let member = |host: &str| host.split('.').next().unwrap_or_default().to_owned();
    let hello = database.run_command(doc! {"hello": 1}).await?;
    let hosts: BTreeSet<_> = hello.get_array("hosts")?.iter().filter_map(|host| host.as_str()).map(member).collect();
    ensure_eq!(Vec::from_iter(hosts), db.members().await?);
    let notes = database.collection::<Document>("notes");
    notes.insert_one(doc! {"_id": "b-before-the-failover"}).await?;

    // A frozen agent does not bring its server back before the others have chosen.
    db.signal_agent(&old, "STOP").await?;
    db.signal_engine(&old, "KILL").await?;
    let new = db.await_leader_other_than(&old).await?;
    db.signal_agent(&old, "CONT").await?;
    until("the same driver has found the new primary", || async {
        ensure_eq!(member(database.run_command(doc! {"hello": 1}).await?.get_str("me")?), new);
        Ok(())
    })
    .await?;
    notes.insert_one(doc! {"_id": "c-after-the-failover"}).await?;
    db.await_whole(3).await
}

async fn restore_to_a_time(db: &Db, plan: &str) -> Result<()> {
    // The oplog counts in seconds, so the time has one to itself.
    let time = Utc::now().trunc_subsecs(0) + TimeDelta::seconds(1);
    tokio::time::sleep(Duration::from_secs(2)).await;
    db.binding().await?.mongo().await?.collection::<Document>("notes").drop().await?;
    db.write("d-too-late").await?;

    let source = json!({"databaseRef": {"name": db.name}, "time": time.to_rfc3339()});
    let then = db.tenant.start("then", plan, json!({"source": source})).await?;
    let notes = then.session(Route::ReadWrite).await?.notes().await?;
    ensure_eq!(notes, ["a-first", "b-before-the-failover", "c-after-the-failover"]);
    Ok(())
}

/// Of four members on three nodes, two share a node and have one vote between them.
#[e2e(Full, Namespace)]
async fn a_member_that_loses_its_vote_keeps_its_data_and_a_removed_one_leaves_the_set(tenant: &Tenant) -> Result<()> {
    let plan = tenant.offer(MongoDB, json!({"allowAdminUsers": true})).await?;
    let db = tenant.start("orders", &plan, json!({"members": 4})).await?;
    let (mut sharing, mut apart) = (Vec::new(), Vec::new());
    for voter in db.voters().await? {
        let is_sharing = db.members_on(db.node(&voter).await?).await?.len() > 1;
        if is_sharing { &mut sharing } else { &mut apart }.push(voter);
    }
    let ([demoted], [leader, _]) = (&sharing[..], &apart[..]) else {
        bail!("the voters are {sharing:?} and {apart:?}")
    };
    if db.leader().await? != *leader {
        db.operate(json!({"switchover": {"to": leader}})).await?;
        db.await_whole(4).await?;
    }

    db.shell(demoted, "touch /var/lib/shoal/mongodb/marker", &[]).await?;
    db.signal_engine(demoted, "STOP").await?;
    until("the vote has moved", || async {
        ensure!(!db.voters().await?.contains(demoted), "{demoted} has it");
        Ok(())
    })
    .await?;
    db.await_whole(4).await?;
    db.shell(demoted, "test -e /var/lib/shoal/mongodb/marker", &[]).await.context("it was cloned again")?;

    db.edit(json!({"members": 3})).await?;
    db.await_whole(3).await?;
    let admin = administer(&db).await?.database("admin");
    until("the set has three members", || async {
        ensure_eq!(as_admin(&admin, doc! {"replSetGetStatus": 1}).await?.get_array("members")?.len(), 3);
        Ok(())
    })
    .await
}

#[e2e(Full, Namespace)]
async fn from_7_to_8_the_features_come_last(tenant: &Tenant) -> Result<()> {
    let old = tenant.publish_image("old", MongoDB, MongoDB.earlier_image()).await?;
    let new = tenant.publish_image("new", MongoDB, MongoDB.image()).await?;
    let plan = tenant.offer(MongoDB, json!({"releases": [old, new]})).await?;
    step("refusals", refuse(tenant, &plan)).await?;
    let db = step("provision", tenant.start("orders", &plan, json!({"members": 3, "version": 7}))).await?;
    step("upgrade", upgrade(&db)).await
}

async fn refuse(tenant: &Tenant, plan: &str) -> Result<()> {
    tenant.put_secret("old", json!({"uri": "mongodb://127.0.0.1/shop"})).await?;
    for (name, mut spec, field) in [
        ("pooled", json!({"pooler": {"instances": 1}}), "pooler"),
        ("imported", json!({"source": {"external": {"secretRef": {"name": "old"}}}}), "source.external"),
        ("extended", json!({"databases": [{"name": "app", "extensions": ["hstore"]}]}), "extensions"),
        ("crowded", json!({"members": 7}), "members: 7"),
    ] {
        let db = tenant.db(name);
        spec["plan"] = plan.into();
        db.apply(spec).await?;
        db.await_unsupported(&[field, "MongoDB"]).await?;
        ensure!(db.list("Pod").await?.is_empty(), "{name} has started");
    }
    Ok(())
}

async fn compatibility(database: &Database) -> Result<String> {
    let answer = as_admin(database, doc! {"getParameter": 1, "featureCompatibilityVersion": 1}).await?;
    let state = answer.get_document("featureCompatibilityVersion")?;
    // One that is being raised already counts as raised.
    Ok(state.get_str("targetVersion").or(state.get_str("version"))?.to_owned())
}

async fn upgrade(db: &Db) -> Result<()> {
    let (binding, ledger) = (db.binding().await?, db.light_ledger().await?);
    let (database, image) = (binding.mongo().await?, MongoDB.image());
    ensure_eq!(compatibility(&database).await?, "7.0");

    db.edit(json!({"version": 8})).await?;
    // The version is read before the pods, so that the pods can only be further on than it was.
    while until("the primary answers", || compatibility(&database)).await? == "7.0" {
        tokio::time::sleep(Duration::from_millis(200)).await;
    }
    let pods = db.list("Pod").await?;
    let images: Vec<_> = pods.iter().map(|pod| text(&pod["spec"]["containers"][0]["image"])).collect();
    ensure_eq!(images, vec![image.reference(); 3]);

    db.await_whole(3).await?;
    ensure_eq!(compatibility(&database).await?, "8.0");
    for host in database.run_command(doc! {"hello": 1}).await?.get_array("hosts")? {
        let (host, _) = host.as_str().and_then(|host| host.split_once(':')).context("a member has no name")?;
        let build = binding.mongo_at(host).await?.run_command(doc! {"buildInfo": 1}).await?;
        ensure_eq!((host, build.get_str("version")?), (host, image.version()));
    }
    let refusal = db.edit(json!({"version": 7})).await.err().context("a downgrade was accepted")?;
    check_mentions(&format!("{refusal:#}"), &["no downgrade"])?;
    check_nothing_lost(ledger).await
}
