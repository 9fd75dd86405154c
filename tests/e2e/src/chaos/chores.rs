//! What an SRE and the schedules do while the faults go on: Backups, Rollouts and Migrations.

use anyhow::{Context, Result, ensure};
use futures::future::try_join_all;
use serde_json::{Value, json};
use shoal_lab::{Engine, Node};

use super::schedule::Second;
use super::{Journal, Subject, member_faults};
use crate::{Tenant, check_condition, items, name_of, text};

/// A Migration moves up to three members of every database.
const PATIENCE: std::time::Duration = std::time::Duration::from_secs(900);

/// Gives each database in turn a Release that it does not have, and now and then empties a node.
async fn begin(tenant: &Tenant, subjects: &[Subject], count: usize) -> Result<(&'static str, String)> {
    let (name, round) = (format!("chore-{count}"), count / (subjects.len() + 1));
    let Some(subject) = subjects.get(count % (subjects.len() + 1)) else {
        let node = Node::REGULAR[round % Node::REGULAR.len()].to_string();
        let spec = json!({"nodeSelector": {"matchLabels": {"kubernetes.io/hostname": node}}, "maxConcurrent": 2});
        return Ok(("Migration", tenant.publish("Migration", &name, spec).await?));
    };
    let (old, new) = match subject.engine {
        // It never goes back to an earlier minor version.
        Engine::Redis => tenant.publish_twins(&name, Engine::Redis).await?,
        engine => tenant.publish_releases(&name, engine).await?,
    };
    let release = if round.is_multiple_of(2) { old } else { new };
    let here = tenant.namespace_selector();
    let spec = json!({"release": release, "namespaceSelector": here, "soak": "5s", "onFailure": "RollBack"});
    Ok(("Rollout", tenant.publish("Rollout", &name, spec).await?))
}

/// Strikes every database while a chore is under way. A fault may make a Rollout turn back, but a Migration must succeed.
pub(super) async fn run(subjects: &[Subject], count: usize, faults: Vec<Second>, journal: &Journal) -> Result<()> {
    let tenant = &subjects.first().context("there is no database")?.db.tenant;
    let (kind, name) = begin(tenant, subjects, count).await?;
    let strikes = subjects.iter().zip(faults).map(|(subject, fault)| {
        member_faults::strike_again(subject, Some(Second { after: fault.after * 10, ..fault }), journal)
    });
    try_join_all(strikes).await?;
    let ended = shoal_lab::eventually(&format!("{kind} {name} ends"), PATIENCE, || async {
        let chore = tenant.get(kind, &name).await?;
        check_condition(&chore, "Reconciling=False").map(|_| chore)
    })
    .await?;
    journal.remark(format_args!("{kind}: {}", outcome(&ended)));
    if kind == "Migration" {
        check_condition(&ended, "Ready=True")?;
        tenant.kubectl(&["delete", "migration", &name]).await?;
    }
    try_join_all(subjects.iter().map(Subject::await_recovery)).await?;
    try_join_all(
        subjects.iter().map(async |subject| subject.db.ask_backup(&format!("{}-{count}", subject.db.name)).await),
    )
    .await
    .map(drop)
}

fn outcome(object: &Value) -> String {
    let ready = items(&object["status"]["conditions"]).iter().find(|condition| condition["type"] == "Ready");
    ready.map(|ready| format!("{}, {}", text(&ready["reason"]), text(&ready["message"]))).unwrap_or_default()
}

/// Faults may fail a Backup, but none may hang, and one that is asked for afterwards must restore all that there is.
pub(super) async fn check_backups(tenant: &Tenant, subjects: &[Subject]) -> Result<()> {
    let all = tenant.list("Backup", "").await?;
    for backup in &all {
        tenant.await_condition("Backup", &name_of(backup), "Reconciling=False").await?;
    }
    let failed = Vec::from_iter(all.iter().filter(|backup| check_condition(backup, "Stalled=True").is_ok()));
    println!("{} Backups, of which {} failed", all.len(), failed.len());
    failed.iter().for_each(|backup| println!("  {}: {}", name_of(backup), outcome(backup)));

    for Subject { db, ledger, .. } in subjects {
        let rows = async |db: &crate::Db| db.session(shoal_testkit::Route::ReadWrite).await?.rows(ledger.run()).await;
        let (before, name) = (rows(db).await?, format!("{}-last", db.name));
        db.back_up(&name).await?;
        let plan = text(&tenant.get("Database", &db.name).await?["spec"]["plan"]);
        let spec = json!({"source": {"backupRef": {"name": name}}, "deletionPolicy": "Delete"});
        let copy = tenant.start(&name, &plan, spec).await?;
        let missing = before.difference(&rows(&copy).await?).count();
        ensure!(missing == 0, "Backup {name} lacks {missing} of {} rows", before.len());
        copy.delete().await?;
    }
    Ok(())
}
