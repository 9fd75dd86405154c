//! Moving databases from one Release to another.

use anyhow::{Result, ensure};
use futures::future::try_join_all;
use serde_json::{Value, json};
use shoal_e2e::{
    Db, Flow, Gateway, Outage, Tenant, check_condition, check_mentions, check_nothing_lost, closed_window, e2e,
    ensure_eq, items, text, until,
};
use shoal_lab::PostgresImage;

const VERSION: &str = "select split_part(current_setting('server_version'), ' ', 1)";

/// Whole databases on 17.9 that are backed up, and a Release of 17.10.
async fn fleet(tenant: &Tenant, sizes: &[(&str, usize)]) -> Result<(Vec<Db>, String)> {
    fleet_with(tenant, sizes, json!({}), "60s").await
}

/// The same, with these changes to the ObjectStore and this `archiveDelay`.
async fn fleet_with(tenant: &Tenant, sizes: &[(&str, usize)], store: Value, delay: &str) -> Result<(Vec<Db>, String)> {
    tenant.lab.load_postgres(PostgresImage::V17Earlier).await?;
    let old = tenant.publish_release("old", "17.9", PostgresImage::V17Earlier).await?;
    let plan = json!({"releases": [old], "failureTimeout": "10s", "archiveDelay": delay, "finalBackup": false});
    tenant.publish_backed_plan(store, plan).await?;
    let start = async |(name, members): &(&str, usize)| {
        let db = tenant.start_backed(name, json!({"members": members})).await?;
        tenant.patch("Database", name, json!({"metadata": {"labels": {"name": name}}})).await?;
        db.await_condition("Archiving=True").await.map(|_| db)
    };
    let all = try_join_all(sizes.iter().map(start)).await?;
    until("every first Backup is complete", || async {
        ensure!(tenant.list("Backup", "").await?.iter().all(|backup| backup["status"]["finishedAt"].is_string()));
        Ok(())
    })
    .await?;
    Ok((all, tenant.publish_release("new", "17.10", PostgresImage::V17).await?))
}

async fn roll(tenant: &Tenant, name: &str, mut spec: Value) -> Result<String> {
    spec["namespaceSelector"] = tenant.namespace_selector();
    spec["canarySelector"] = json!({"matchLabels": {"name": "trial"}});
    tenant.publish("Rollout", name, spec).await
}

async fn await_wave(tenant: &Tenant, rollout: &str, index: usize, state: &str) -> Result<()> {
    until(&format!("wave {index} is {state}"), || async {
        let status = &tenant.get("Rollout", rollout).await?["status"];
        ensure!(status["waves"][index]["state"] == state, "its status is {status}");
        Ok(())
    })
    .await
}

#[e2e(Long, Outage(Managers))]
async fn six_databases_roll_in_three_waves_across_the_death_of_every_manager(
    tenant: &Tenant,
    outage: &Outage,
) -> Result<()> {
    let sizes = [("a", 2), ("b", 1), ("c", 1), ("d", 1), ("e", 1), ("trial", 3), ("asleep", 1), ("pinned", 1)];
    let (all, release) = fleet(tenant, &sizes).await?;
    let (awake, canary, asleep, pinned) = (&all[..6], &all[5], &all[6], &all[7]);
    tokio::try_join!(asleep.edit(json!({"hibernate": true})), pinned.edit(json!({"version": "17.9"})))?;
    asleep.await_condition("Ready=True/Hibernated").await?;
    let (ledgers, term) = (try_join_all(awake.iter().map(Db::light_ledger)).await?, canary.term().await?);

    outage.await_prepared().await?;
    let spec = json!({"release": release, "waves": [1, "50%", "100%"], "maxConcurrent": 2, "soak": "3s"});
    let name = roll(tenant, "patch", spec).await?;
    until("the canary is under way", || async {
        ensure!(tenant.get("Formation", "trial").await?["status"]["operation"]["restarting"].is_string());
        Ok(())
    })
    .await?;
    tenant.patch("Rollout", &name, json!({"spec": {"suspend": true}})).await?;
    outage.begin().await?;
    ensure!(
        tenant.get("Formation", "trial").await?["status"]["operation"].is_object(),
        "the canary was done before the managers died"
    );
    outage.end().await?;
    await_wave(tenant, &name, 0, "Done").await?;
    tenant.await_condition("Rollout", &name, "Ready=False/Suspended").await?;
    ensure_eq!((canary.value(VERSION).await?, canary.term().await?), ("17.10".to_owned(), term + 1));
    ensure_eq!(tenant.list("Operation", "").await?.len(), 1);

    tenant.patch("Rollout", &name, json!({"spec": {"suspend": false}})).await?;
    tokio::select! {
        result = tenant.await_condition("Rollout", &name, "Ready=True") => check_mentions(&result?, &["7 updated", "1 skipped"])?,
        exceeded = tenant.watch_operations(2) => exceeded?,
    }
    let status = &tenant.get("Rollout", &name).await?["status"];
    ensure_eq!(items(&status["waves"]).iter().map(|wave| &wave["updated"]).collect::<Vec<_>>(), [1, 2, 3]);
    check_mentions(&status["databases"].to_string(), &["pinned", "exactly version 17.9"])?;
    for ((db, (_, members)), ledger) in awake.iter().zip(sizes).zip(ledgers) {
        db.await_everywhere(members, VERSION, "17.10").await?;
        check_nothing_lost(ledger).await?;
    }
    asleep.edit(json!({"hibernate": false})).await?;
    ensure_eq!([asleep.value(VERSION).await?, pinned.value(VERSION).await?], ["17.10", "17.9"]);
    Ok(())
}

#[e2e(Full, Namespace)]
async fn a_broken_release_reaches_no_leader_and_a_failed_soak_returns_every_database(tenant: &Tenant) -> Result<()> {
    let (all, release) = fleet(tenant, &[("trial", 3), ("other", 1)]).await?;
    let (canary, other) = (&all[0], &all[1]);
    let (ledgers, before) =
        (try_join_all(all.iter().map(Db::light_ledger)).await?, tenant.list("Pod", "shoal.dev/database").await?);

    let missing = json!({"engine": "PostgreSQL", "version": "17.10", "image": "lab.test/missing:1"});
    let missing = tenant.publish("Release", "missing", missing).await?;
    let name =
        roll(tenant, "broken", json!({"release": missing, "memberTimeout": "10s", "onFailure": "RollBack"})).await?;
    check_mentions(
        &tenant.await_condition("Rollout", &name, "Stalled=True/RolledBack").await?,
        &["trial", "lab.test/missing:1"],
    )?;
    canary.await_everywhere(3, VERSION, "17.9").await?;
    let after = tenant.list("Pod", "shoal.dev/database").await?;
    let replaced = before.iter().filter(|had| after.iter().all(|has| has["metadata"]["uid"] != had["metadata"]["uid"]));
    ensure_eq!(replaced.map(|pod| text(&pod["metadata"]["labels"]["shoal.dev/role"])).collect::<Vec<_>>(), ["replica"]);

    let spec = json!({"release": release, "waves": ["100%"], "soak": "1h", "onFailure": "RollBack"});
    let name = roll(tenant, "unsteady", spec).await?;
    await_wave(tenant, &name, 0, "Soaking").await?;
    ensure_eq!(other.value(VERSION).await?, "17.10");
    let [_, replica, _] = canary.roles().await?;
    canary.signal_engine(&replica, "KILL").await?;
    check_mentions(
        &tenant.await_condition("Rollout", &name, "Stalled=True/RolledBack").await?,
        &[&replica, "has restarted"],
    )?;
    for ((db, members), ledger) in all.iter().zip([3, 1]).zip(ledgers) {
        db.await_everywhere(members, VERSION, "17.9").await?;
        check_nothing_lost(ledger).await?;
    }
    Ok(())
}

/// A Release that differs from the databases' own by name alone, so that its soak begins at once.
async fn soak_twin(tenant: &Tenant, name: &str) -> Result<String> {
    let twin = tenant.publish_release(name, "17.9", PostgresImage::V17Earlier).await?;
    let rollout = roll(tenant, name, json!({"release": twin, "soak": "1h"})).await?;
    await_wave(tenant, &rollout, 0, "Soaking").await.map(|()| rollout)
}

#[e2e(Full, Namespace)]
async fn a_crash_an_election_lag_and_a_stalled_archive_each_halt_a_rollout(tenant: &Tenant) -> Result<()> {
    let gateway = Gateway::open(&tenant.lab).await?;
    let (all, _) = fleet_with(tenant, &[("trial", 3)], gateway.spec(), "10s").await?;
    let (db, halted) =
        (&all[0], async |name: &str| tenant.await_condition("Rollout", name, "Stalled=True/Halted").await);
    let (ledger, term, pods) = (db.light_ledger().await?, db.term().await?, db.uids("Pod").await?);

    let crashing =
        json!({"engine": "PostgreSQL", "version": "17.10", "image": "postgres:17.10", "preload": ["absent"]});
    let crashing = tenant.publish("Release", "crashing", crashing).await?;
    let name = roll(tenant, "crashing", json!({"release": crashing, "memberTimeout": "30s"})).await?;
    check_mentions(&halted(&name).await?, &["trial", "PostgreSQL does not start", "absent"])?;
    db.await_everywhere(3, VERSION, "17.9").await?;
    let (after, leader) = (db.uids("Pod").await?, db.leader().await?);
    ensure_eq!((db.term().await?, &after[&leader]), (term, &pods[&leader]));
    ensure_eq!(pods.iter().filter(|(member, uid)| after[*member] != **uid).count(), 1);

    db.await_condition("Archiving=True").await?;
    let name = soak_twin(tenant, "elected").await?;
    db.signal_engine(&leader, "KILL").await?;
    check_mentions(&halted(&name).await?, &["had an election", "Set onFailure: RollBack"])?;
    ensure_eq!(tenant.get("Formation", "trial").await?["spec"]["release"], tenant.own("elected"));
    db.await_whole(3).await?;
    tenant.patch("Rollout", &name, json!({"spec": {"onFailure": "RollBack"}})).await?;
    tenant.await_condition("Rollout", &name, "Stalled=True/RolledBack").await?;
    ensure_eq!(tenant.get("Formation", "trial").await?["spec"]["release"], tenant.own("old"));

    db.await_condition("Archiving=True").await?;
    let (name, [_, replica, _]) = (soak_twin(tenant, "lagging").await?, db.roles().await?);
    db.admin(&replica, &["select pg_wal_replay_pause()"]).await?;
    check_mentions(&halted(&name).await?, &[&replica])?;
    db.admin(&replica, &["select pg_wal_replay_resume()"]).await?;
    db.await_whole(3).await?;

    let name = soak_twin(tenant, "unarchived").await?;
    gateway.set(Flow::Shut);
    check_mentions(&halted(&name).await?, &["not archiving"])?;
    gateway.set(Flow::Open);
    check_nothing_lost(ledger).await
}

#[e2e(Full, Namespace)]
async fn a_rollout_skips_the_unfit_and_waits_for_the_window_and_for_an_earlier_one(tenant: &Tenant) -> Result<()> {
    let (all, release) = fleet(tenant, &[("trial", 1)]).await?;
    let (db, down, old) = (&all[0], tenant.db("down"), tenant.own("old"));
    let too_much = json!({"requests": {"cpu": 1000}});
    down.apply(json!({"plan": tenant.own("backed"), "resources": too_much})).await?;
    let watching =
        json!({"engine": "PostgreSQL", "version": "17.9", "image": "postgres:17.9", "preload": ["pg_stat_statements"]});
    let plan = tenant
        .publish_plan("watched", json!({"releases": [tenant.publish("Release", "watched", watching).await?]}))
        .await?;
    let databases = json!([{"name": "app", "extensions": ["pg_stat_statements"]}]);
    tenant.db("watched").apply(json!({"plan": plan, "resources": too_much, "databases": databases})).await?;
    for member in ["down-1", "watched-1"] {
        until("it has a member", || tenant.get("Member", member)).await?;
    }
    let skipped = async |name: &str, spec: Value| {
        let name = roll(tenant, name, spec).await?;
        tenant.await_condition("Rollout", &name, "Stalled=True/AllSkipped").await?;
        anyhow::Ok(tenant.get("Rollout", &name).await?["status"]["databases"].to_string())
    };
    let major = tenant.publish_release("major", "18.6", PostgresImage::V18).await?;
    check_mentions(&skipped("major", json!({"release": major})).await?, &["one engine and major version"])?;
    // The age that is asked for.
    tokio::time::sleep(std::time::Duration::from_secs(2)).await;
    let why = skipped("stale", json!({"release": release, "maxBackupAge": "1s"})).await?;
    check_mentions(&why, &["/down", "not healthy", "/trial", "older than 1s"])?;
    check_mentions(&why, &["/watched", "does not preload the extension pg_stat_statements"])?;

    let (window, opens) = closed_window();
    db.edit(json!({"maintenanceWindow": window})).await?;
    db.await_condition("Ready=True").await?;
    let ledger = db.light_ledger().await?;
    let await_waiting = async |name: &str, parts: &[&str]| {
        until(&format!("{name} waits"), || async {
            check_mentions(&check_condition(&tenant.get("Rollout", name).await?, "Ready=False/Waiting")?, parts)
        })
        .await
    };
    let only = json!({"matchLabels": {"name": "trial"}});
    let first = roll(tenant, "first", json!({"release": release, "soak": "1s", "databaseSelector": only})).await?;
    await_waiting(&first, &["maintenance window", &opens]).await?;
    let second = roll(tenant, "second", json!({"release": old, "soak": "1s", "urgent": true})).await?;
    await_waiting(&second, &[&format!("waiting for Rollout {first} to end")]).await?;
    ensure_eq!(tenant.list("Operation", "").await?.len(), 0);

    tenant.patch("Rollout", &first, json!({"spec": {"urgent": true}})).await?;
    for (name, others) in [(&first, "0 had it already, 0 skipped"), (&second, "1 had it already, 1 skipped")] {
        check_mentions(
            &tenant.await_condition("Rollout", name, "Ready=True/RolledOut").await?,
            &["1 updated", others],
        )?;
    }
    db.await_everywhere(1, VERSION, "17.9").await?;
    check_nothing_lost(ledger).await
}
