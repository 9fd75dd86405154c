//! Schedules, retention, and drills that tell a sound archive from a damaged one.

use std::collections::BTreeSet;

use anyhow::{Context, Result, ensure};
use chrono::{DateTime, Timelike, Utc};
use futures::future::try_join_all;
use serde_json::json;
use shoal_e2e::{Db, Managers, Tenant, check_mentions, e2e, ensure_eq, flip_a_bit, keys, name_of, raw, text, until};
use shoal_testkit::Route;

use crate::plugin::shoal;

/// Asks for a drill, and returns its message once it has ended as `wanted` and left nothing behind.
async fn drill(db: &Db, wanted: &str) -> Result<String> {
    db.drill().await?;
    db.await_condition(wanted).await
}

async fn await_clean(db: &Db) -> Result<()> {
    until("the scratch member is gone", || async {
        for kind in ["Member", "Pod", "PersistentVolumeClaim"] {
            ensure_eq!(db.list(kind).await?.iter().map(name_of).collect::<Vec<_>>(), ["orders-1"]);
        }
        Ok(())
    })
    .await
}

#[e2e(Full, Namespace)]
async fn damage_fails_a_drill_and_a_restore_and_both_say_where(tenant: &Tenant) -> Result<()> {
    tenant.publish_backed_plan(json!({}), json!({"finalBackup": false})).await?;
    let db = tenant.start_backed("orders", json!({})).await?;
    db.await_condition("Archiving=True").await?;
    db.stock(5_000).await?;
    for note in ["a", "b", "c"] {
        db.write_and_archive(note).await?;
    }
    let archive = db.archive().await?;
    let data = keys(&archive, "data-00001").await?.pop().context("there is no backup")?;
    flip_a_bit(&archive, &data).await?;
    check_mentions(&drill(&db, "RestoreProven=False/DrillFailed").await?, &[&data, "is damaged"])?;
    let metric = format!("shoal_drill_failed{{database=\"orders\",namespace=\"{}\"}}", tenant.namespace);
    ensure!(Managers::of(tenant).metric(&metric).await? > 0.0, "{metric} is not set");
    check_mentions(&shoal(tenant, "status orders").await?, &["AtRisk", "Why:", &data, "What now:", "FAILED"])?;
    flip_a_bit(&archive, &data).await?;

    // A segment in the middle of the log, first damaged and then missing.
    let segments = keys(&archive, "/log/000000010").await?;
    let middle = &segments[segments.len() - 2];
    let (sound, restored) = (raw(&archive, middle).await?, tenant.db("restored"));
    let spec =
        json!({"plan": tenant.own("backed"), "source": {"archive": {"name": "orders"}}, "deletionPolicy": "Delete"});
    flip_a_bit(&archive, middle).await?;
    restored.apply(spec.clone()).await?;
    check_mentions(&restored.await_condition("Stalled=True/RestoreFailed").await?, &[middle, "is damaged"])?;
    restored.delete().await?;
    archive.delete(vec![middle.clone()]).await?;
    restored.apply(spec).await?;
    check_mentions(
        &restored.await_condition("Stalled=True/SourceUnusable").await?,
        &["unbroken log", "to a time from"],
    )?;
    restored.delete().await?;
    archive.write(middle, sound).await?;
    db.await_notes(Route::ReadWrite, &["a", "b", "c"]).await
}

#[e2e(Full, Namespace)]
async fn schedules_take_and_test_backups_and_retention_keeps_the_last(tenant: &Tenant) -> Result<()> {
    tenant.publish_backed_plan(json!({}), json!({"drills": {"schedule": "* * * * *"}})).await?;
    let backups = json!({"schedule": "* * * * *", "retention": "2s"});
    let db = tenant.start_backed("orders", json!({"backups": backups, "timeZone": "asia/kathmandu"})).await?;
    db.write_and_archive("first").await?;
    let archive = db.archive().await?;
    let line = text(&db.register().await?["lineage"]);
    let foreign = format!("{line}/log/notes.txt");
    archive.write(&foreign, "someone else's").await?;
    let oldest = keys(&archive, "backup.json").await?.into_iter().next().context("there is no backup")?;

    check_mentions(&db.await_condition("RestoreProven=True").await?, &["restored backup", "found nothing wrong"])?;
    let status = db.status().await?;
    ensure!(status["lastDrill"]["took"].is_string() && status["nextBackupAt"].is_string(), "{status}");
    check_mentions(&shoal(tenant, "status orders").await?, &["Last drill:", "passed"])?;
    until("a scheduled backup has replaced the first", || async {
        let (manifests, backups) = (keys(&archive, "backup.json").await?, tenant.list("Backup", "").await?);
        ensure!(manifests.len() == 1 && manifests[0] != oldest, "{manifests:?}");
        ensure!(backups.len() == 1 && name_of(&backups[0]).starts_with("orders-20"), "{} Backups", backups.len());
        ensure_eq!(keys(&archive, "000000010000000000000001").await?, [""; 0]);
        Ok(())
    })
    .await?;
    db.await_condition("Archiving=True").await?;
    await_clean(&db).await?;

    db.delete().await?;
    until("the archive and its Bucket are removed", || async {
        ensure_eq!(keys(&archive, "").await?, [foreign.as_str()]);
        ensure_eq!(keys(&tenant.stored()?, "index/").await?, [""; 0]);
        ensure!(tenant.buckets().await?.is_empty());
        Ok(())
    })
    .await?;
    tenant.await_none("Backup", "").await
}

#[e2e(Full, Namespace)]
async fn default_schedules_are_spread_clocks_may_change_and_drills_take_turns(tenant: &Tenant) -> Result<()> {
    tenant.publish_backed_plan(json!({}), json!({"archiveDelay": "60s", "finalBackup": false})).await?;
    let all = try_join_all(["a", "b", "c"].map(|name| tenant.start_backed(name, json!({"backups": {}})))).await?;
    try_join_all(all.iter().map(|db| db.await_condition("Archiving=True"))).await?;
    let next = async |db: &Db| anyhow::Ok(text(&db.status().await?["nextBackupAt"]).parse::<DateTime<Utc>>()?);
    let times = BTreeSet::from_iter(try_join_all(all.iter().map(next)).await?);
    ensure!(times.len() > 1, "all are due at {times:?}");

    // Berlin skips 02:30 on the last Sunday of March, and has it twice on that of October.
    for (month, utc) in [(3, (1, 0)), (10, (0, 30))] {
        let schedule = format!("30 2 * {month} 0L");
        all[0].edit(json!({"timeZone": "Europe/Berlin", "backups": {"schedule": schedule}})).await?;
        until(&format!("{schedule} is due at {utc:?} UTC"), || async {
            let at = next(&all[0]).await?;
            ensure_eq!((chrono::Datelike::month(&at), (at.hour(), at.minute())), (month, utc));
            Ok(())
        })
        .await?;
    }

    let watch = async {
        loop {
            let drills =
                tenant.list("Member", "").await?.into_iter().filter(|one| one["spec"]["restore"]["purpose"] == "Drill");
            let drills: Vec<_> = drills.map(|one| name_of(&one)).collect();
            ensure!(drills.len() <= 2, "these run at once: {drills:?}");
            tokio::time::sleep(std::time::Duration::from_millis(500)).await;
        }
    };
    try_join_all(all.iter().map(|db| db.annotate("shoal.dev/drill", "1"))).await?;
    tokio::select! {
        passed = try_join_all(all.iter().map(|db| db.await_condition("RestoreProven=True"))) => passed.map(drop),
        exceeded = watch => exceeded,
    }
}
