//! One pass over one object of a ChartService's kind.

mod access;
mod adoption;
mod anchor;
mod decide;
mod dependencies;
mod drift;
mod pass;
mod post_render;
mod preserve;
mod progress;
mod readiness;
mod release;
mod report;
mod safeguard;
#[cfg(test)]
mod tests;
mod turns;
mod values;
mod workloads;

use std::{panic::AssertUnwindSafe, pin::pin, sync::Arc, time::Duration};

use anyhow::{Result, anyhow};
use futures::FutureExt;
pub use post_render::post_render_if_asked;
pub(super) use readiness::condition;
pub use values::{at_path, impose};

use self::{access::Kinds, pass::Pass, turns::Turns, workloads::Settled};
use super::{ChartController, Hooks, shelf::Offer};
use crate::runtime::{Controller, Outside};

/// How soon a pass that could not even write a status is repeated.
const RETRY: Duration = Duration::from_secs(5);
/// A wait for Helm that is not worth a status.
const BRIEF: Duration = Duration::from_secs(2);

/// What all passes share.
pub(super) struct Workshop {
    pub(super) outside: Outside,
    hooks: Hooks,
    kinds: Kinds,
    settled: Settled,
    turns: Turns,
}

impl Workshop {
    pub(super) fn new(outside: Outside, hooks: Hooks) -> Self {
        Self { outside, hooks, kinds: Kinds::default(), settled: Settled::default(), turns: Turns::default() }
    }
}

/// What a pass leaves for the next.
enum Next {
    /// There is more to do now.
    AtOnce,
    /// It has work for Helm, and no turn.
    WithTurn,
    After(Duration),
    Never,
}

/// Passes over an object until it must wait. Returns when to look again, unless the object is gone.
pub(super) async fn attend(
    workshop: &Workshop,
    offer: impl Fn() -> Option<Arc<Offer>>,
    namespace: &str,
    name: &str,
) -> Option<Duration> {
    let (metrics, controller) = (&workshop.outside.journal.metrics, ChartController::NAME);
    let mut turn = None;
    loop {
        let offer = offer()?;
        let timer = metrics.latency.with_label_values(&[controller]).start_timer();
        let pass = Pass::run(workshop, &offer, namespace, name, turn.is_some());
        // A hook's fault must not end the process that fails databases over.
        let next: Result<Next> =
            AssertUnwindSafe(pass).catch_unwind().await.unwrap_or_else(|_| Err(anyhow!("the pass panicked")));
        drop(timer);
        metrics.passes.with_label_values(&[controller, if next.is_ok() { "ok" } else { "error" }]).inc();
        turn.take();
        match next {
            Ok(Next::AtOnce) => {}
            Ok(Next::WithTurn) => {
                let mut coming = pin!(workshop.turns.for_helm(namespace));
                turn = tokio::time::timeout(BRIEF, &mut coming).await.ok();
                if turn.is_none() {
                    // Whatever keeps this from being said shows in the next pass.
                    let _ = Pass::say_queued(workshop, &offer, namespace, name).await;
                    turn = Some(coming.await);
                }
            }
            Ok(Next::After(wait)) => return Some(wait),
            Ok(Next::Never) => return None,
            Err(error) => {
                tracing::warn!(controller, namespace, object = name, error = format!("{error:#}"), "a pass failed");
                return Some(RETRY);
            }
        }
    }
}
