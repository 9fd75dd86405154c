//! Ways back from having no leader at all.

use anyhow::{Result, ensure};
use futures::future::try_join_all;
use serde_json::json;
use shoal_e2e::{Db, ensure_eq, until};
use shoal_testkit::Route;

/// After `change`, the database is whole again and has the notes that it had.
async fn check_kept(db: &Db, change: impl Future<Output = Result<()>>) -> Result<()> {
    let notes = db.session(Route::ReadWrite).await?.notes().await?;
    let notes = Vec::from_iter(notes.iter().map(String::as_str));
    db.await_notes(Route::ReadOnly, &notes).await?;
    change.await?;
    db.await_whole(3).await?;
    db.await_notes(Route::ReadWrite, &notes).await?;
    db.await_notes(Route::ReadOnly, &notes).await
}

pub async fn sleep_and_wake(db: &Db) -> Result<()> {
    check_kept(db, async {
        db.edit(json!({"hibernate": true})).await?;
        db.await_condition("Ready=True/Hibernated").await?;
        db.tenant.await_none("Pod", &db.selector()).await?;
        db.edit(json!({"hibernate": false})).await
    })
    .await
}

pub async fn lose_the_register(db: &Db) -> Result<()> {
    let term = db.term().await?;
    check_kept(db, async {
        db.tenant.delete("Leadership", &db.name).await?;
        until("the Leadership is rebuilt in a later term", || async {
            ensure!(db.term().await? > term, "it is not");
            Ok(())
        })
        .await
    })
    .await
}

/// Two disks of three are lost at once, the leader's among them. The third has long had every note.
pub async fn recover(db: &Db) -> Result<()> {
    let [leader, replica, survivor] = db.roles().await?;
    check_kept(db, async {
        let lost = [&leader, &replica];
        try_join_all(lost.map(|member| db.signal_agent(member, "STOP"))).await?;
        try_join_all(lost.map(|member| db.signal_engine(member, "KILL"))).await?;
        try_join_all(lost.map(|member| db.wipe(member))).await?;
        try_join_all(lost.map(|member| db.crash_pod(member))).await?;
        db.await_condition("Degraded=False/Down").await?;
        db.operate(json!({"recover": {"acceptDataLoss": true}})).await?;
        ensure_eq!(db.leader().await?, survivor);
        Ok(())
    })
    .await
}
