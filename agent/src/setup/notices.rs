//! What a tenant should know about the agent's own actions. Notices travel in the Member's status, and the manager publishes
//! each once as a Warning Event on the Database.

use std::sync::LazyLock;

use chrono::{SubsecRound, TimeDelta, Utc};
use shoal_api::{MAX_NOTICES, Notice, NoticeReason, bounded_message};
use tokio::sync::watch;

static LATEST: LazyLock<watch::Sender<Vec<Notice>>> = LazyLock::new(Default::default);

/// The message must quote no data and no password.
pub(crate) fn raise(reason: NoticeReason, message: String) {
    tracing::warn!(?reason, "{message}");
    LATEST.send_modify(|notices| {
        // The manager tells notices apart by their times.
        let earliest = notices.last().map(|last| last.at + TimeDelta::milliseconds(1));
        let at = Utc::now().trunc_subsecs(3).max(earliest.unwrap_or_default());
        notices.push(Notice { at, reason, message: bounded_message(message) });
        notices.drain(..notices.len().saturating_sub(MAX_NOTICES));
    });
}

/// The latest notices, oldest first.
pub(super) fn latest() -> watch::Receiver<Vec<Notice>> {
    LATEST.subscribe()
}
