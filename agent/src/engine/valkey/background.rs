//! The tasks that look after a running server's files and its link, and tell when its data changes.

use std::{sync::Arc, time::Duration};

use anyhow::Result;
use chrono::{SubsecRound, Utc};
use shoal_api::Position;
use tokio::{
    sync::Mutex,
    task::spawn_blocking,
    time::{sleep, timeout},
};

use super::{
    Shared,
    aof::{checksums, repair},
    installation, position,
    remote::Line,
    role::Role,
    server::BEATS,
};

/// The append-only file is flushed once a second, and a slow disk may put that off for two more.
const FLUSHED_AFTER: Duration = Duration::from_secs(3);
/// Each report of changes is a write to the API server, so one stands for all changes within this span.
const CHANGES_SPAN: Duration = Duration::from_secs(600);
/// A new voter confirms no write until it has a direct link.
const LONGEST_ROUTE_POLL: Duration = Duration::from_millis(100);

fn log_failure(result: Result<()>) {
    if let Err(error) = result {
        tracing::warn!("{error:#}");
    }
}

/// Records a position once the append-only file is sure to hold it, for a vote after a crash.
pub(super) async fn keep_position(role: Arc<Mutex<Role>>) {
    let (mut stored, mut earlier) = (position::stored(), None::<Position>);
    loop {
        sleep(FLUSHED_AFTER).await;
        let now = Some(role.lock().await).filter(|role| role.is_settled()).map(|role| role.position());
        if let Some(flushed) =
            std::mem::replace(&mut earlier, now).filter(|flushed| now.is_some() && *flushed != stored)
        {
            match spawn_blocking(move || position::store(flushed)).await {
                Ok(Err(error)) => tracing::warn!("{error:#}"),
                _ => stored = flushed,
            }
        }
    }
}

/// Keeps the checksums of the append-only file up to date, and ends the report of a torn end when that is due.
pub(super) async fn keep_checksums(role: Arc<Mutex<Role>>, shared: Shared) {
    loop {
        sleep(FLUSHED_AFTER).await;
        let is_linked = role.lock().await.is_linked();
        let update = move || checksums::extend(&installation::aof()).and(repair::expire_cut(is_linked));
        log_failure(shared.editor.run(update).await);
    }
}

/// Moves a replica between the relay and a direct link as its leader gives or takes its vote.
pub(super) async fn keep_route(role: Arc<Mutex<Role>>, shared: Shared) {
    let mut line = Line::default();
    loop {
        let timing = *shared.timing.borrow();
        let patience = timing.failure_timeout.0;
        sleep((patience / BEATS).min(LONGEST_ROUTE_POLL)).await;
        let Some(upstream) = role.lock().await.leader_to_ask() else {
            line = Line::default();
            continue;
        };
        if let Ok(Ok(source)) = timeout(patience, line.source(upstream)).await {
            let mut role = role.lock().await;
            log_failure(timeout(patience, role.reroute(&source, timing.max_replica_lag.0)).await.unwrap_or(Ok(())));
        }
    }
}

/// A new leader cannot know what changed before it led, so its first look counts as a change.
pub(super) async fn report_changes(role: Arc<Mutex<Role>>, shared: Shared) {
    let mut seen = None;
    loop {
        sleep(FLUSHED_AFTER).await;
        let (changes, now) = (role.lock().await.changes_as_leader(), Utc::now());
        let has_changed = std::mem::replace(&mut seen, changes) != changes && changes.is_some();
        if has_changed && *shared.changes_until.borrow() < Some(now) {
            shared.changes_until.send_replace(Some(now.trunc_subsecs(0) + CHANGES_SPAN));
        }
    }
}
