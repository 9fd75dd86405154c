//! Watches the member's volume, so that it never fills up and a frozen one does not go unnoticed. The engines act on what
//! this module finds.

mod reserve;
mod stall;

use std::sync::LazyLock;

use shoal_api::{Activity, Engine, Obstacle, Report};
use tokio::sync::watch;

pub(crate) use self::reserve::Level;
use crate::api::Heard;

static LEVEL: LazyLock<watch::Sender<Level>> = LazyLock::new(Default::default);
static STALL: LazyLock<watch::Sender<Option<Obstacle>>> = LazyLock::new(Default::default);

pub(crate) fn start(engine: Engine, heard: watch::Receiver<Heard>, reports: watch::Receiver<Option<Report>>) {
    let requested = move || heard.borrow().member.as_ref().map(|member| member.spec.template.storage_size.0);
    let is_serving = move || {
        let activity = reports.borrow().as_ref().map(|report| report.activity);
        matches!(activity, Some(Activity::Leading | Activity::Following))
    };
    tokio::spawn(reserve::keep(&LEVEL, engine, requested, is_serving));
    let runtime = tokio::runtime::Handle::current();
    std::thread::spawn(move || stall::detect(&STALL, &runtime));
}

/// How full the volume is.
pub(crate) fn level() -> watch::Receiver<Level> {
    LEVEL.subscribe()
}

pub(crate) fn is_full() -> bool {
    LEVEL.borrow().is_full()
}

/// The room that clients can still fill.
pub(crate) fn usable() -> anyhow::Result<u64> {
    if is_full() { Ok(0) } else { crate::volume::room() }
}

/// Whether the volume is frozen or slow.
pub(crate) fn stall() -> watch::Receiver<Option<Obstacle>> {
    STALL.subscribe()
}
