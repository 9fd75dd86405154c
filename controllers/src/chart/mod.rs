//! Offers each ChartService's chart as a kind, and keeps a Helm release for each object of that kind.
//!
//! The controller itself publishes the kind, and leaves an offer on a shelf. Its companion serves the
//! objects of whatever is on the shelf, since those have no Rust type for the shared caches.

mod definition;
mod helm;
mod hooks;
mod instance;
mod package;
mod publish;
mod schema;
mod serve;
mod shelf;

pub use async_trait::async_trait;
use futures::future::BoxFuture;
pub use hooks::{Hook, Hooks, Instance, Values};
pub use instance::{at_path, impose, post_render_if_asked};
pub use package::package_folder;
use publish::{Finding, Publish};
use shelf::Shelf;
use shoal_api::{ChartService, ChartServiceStatus, Time};

use crate::runtime::{Actions, Answers, Controller, Outside, Verdict, Watches, World};

/// The chart controller.
#[derive(Default)]
pub struct ChartController {
    hooks: Hooks,
    shelf: Shelf,
}

impl ChartController {
    /// One that calls these hooks.
    pub fn new(hooks: Hooks) -> Self {
        Self { hooks, shelf: Shelf::default() }
    }
}

/// What the chart controller decides from.
pub struct Observed<'a> {
    service: &'a ChartService,
    answers: &'a Answers,
    shelf: &'a Shelf,
}

impl Controller for ChartController {
    const NAME: &'static str = "chart";
    const FINALIZER: Option<&'static str> = Some("shoal.dev/kind");
    type Primary = ChartService;
    type Observed<'a> = Observed<'a>;

    fn watches(watches: Watches) -> Watches {
        watches
    }

    fn gather<'a>(&'a self, service: &'a ChartService, world: &'a World) -> Observed<'a> {
        Observed { service, answers: world.answers(service), shelf: &self.shelf }
    }

    fn decide(seen: &Observed, now: Time) -> Actions<ChartService> {
        let service = seen.service;
        let status = service.status.as_ref().map(Self::own_status).unwrap_or_default();
        let mut actions = Actions::<ChartService> { status, ..Actions::default() };
        let publish = Publish { service: service.clone(), shelf: seen.shelf.clone() };
        let kind = &service.spec.kind;
        let verdict = match actions.ask(seen.answers, publish, now) {
            // Ready would let go of one that is being deleted.
            None => Verdict::as_before(service)
                .filter(|_| service.metadata.deletion_timestamp.is_none())
                .unwrap_or(Verdict::waiting("Publishing", format!("looking at the kind {kind}"))),
            Some(Err(why)) => Verdict::waiting("Failing", why),
            Some(Ok(Finding::Wrong(note))) => Verdict::Stalled(note.clone()),
            Some(Ok(Finding::Changing(note))) => Verdict::Waiting(note.clone()),
            Some(Ok(Finding::Withdrawn)) => Verdict::ready("Withdrawn", ""),
            Some(Ok(Finding::Offered(chart))) => {
                actions.status.chart = Some(chart.clone());
                Verdict::ready("Offered", format!("each {kind} is a release of {} {}", chart.name, chart.version))
            }
        };
        actions.conclude(verdict)
    }

    fn finalize_at(seen: &Observed, now: Time) -> Actions<ChartService> {
        Self::decide(seen, now)
    }

    fn companion(&self, outside: Outside) -> BoxFuture<'static, ()> {
        Box::pin(serve::serve(outside, self.shelf.clone(), self.hooks.clone()))
    }

    fn own_status(status: &ChartServiceStatus) -> ChartServiceStatus {
        ChartServiceStatus { chart: status.chart.clone(), ..Default::default() }
    }
}
