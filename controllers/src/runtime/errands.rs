//! Work outside the API server, such as a call to an object store.
//!
//! A decision only asks for an errand. The host runs it in the background, files the answer beside the caches and decides
//! again, so decisions stay pure and a slow store holds up no pass. Answers are lost with the process, and asked for anew.

use std::{
    any::{Any, TypeId},
    collections::BTreeMap,
    fmt::Debug,
    sync::Arc,
    time::Duration,
};

use futures::future::BoxFuture;
use kube::Client;
use shoal_api::{Conditioned, Time};

use super::{Actions, journal::Journal};
use crate::meta::digest;

/// How soon an errand that failed is run again.
const RETRY: Duration = Duration::from_secs(5);

/// What an errand can reach.
#[derive(Clone)]
pub struct Outside {
    /// The API server, for what is not cached. Writes through it wait for the same limit as those of a pass.
    pub client: Client,
    /// The manager's namespace.
    pub namespace: String,
    /// How the client connects, for a program that must connect too.
    pub config: Option<Arc<kube::Config>>,
    pub(crate) journal: Journal,
}

/// A question, which is safe to ask twice. Two are the same if they print the same, so one holds no secret.
pub trait Errand: Debug + Send + 'static {
    /// Its answer.
    type Output: Send + Sync + 'static;
    /// How long it may take.
    const DEADLINE: Duration;
    /// Whether it changes nothing. A Database's `suspend` holds back any other errand, as it does a write.
    const READ_ONLY: bool = false;

    /// What it depends on. Few errands of one lane run at once, and lanes do not wait for each other.
    fn lane(&self) -> &str;

    /// For how long an answer holds.
    fn lasts(&self, output: &Self::Output) -> Duration;

    /// Finds the answer.
    fn run(self, outside: Outside) -> impl Future<Output = anyhow::Result<Self::Output>> + Send;
}

type Found = Result<Box<dyn Any + Send + Sync>, String>;

/// An errand of any type, not yet begun.
pub struct Pending {
    /// Its type. An object has one answer of each.
    pub topic: TypeId,
    /// A digest of it.
    pub question: String,
    pub(super) lane: String,
    pub(super) is_read_only: bool,
    pub(super) start: Box<dyn FnOnce(Outside) -> BoxFuture<'static, Found> + Send + Sync>,
}

/// How an errand ended.
pub struct Answer {
    /// [`Pending::question`].
    pub question: String,
    /// When.
    pub at: Time,
    /// Its output, or why it failed.
    pub found: Found,
}

/// The last answer of each topic, for one object.
pub type Answers = BTreeMap<TypeId, Arc<Answer>>;

impl<P: Conditioned> Actions<P> {
    /// The last answer to this very question. If there is none or it has aged, the errand is run.
    pub fn ask<'a, E: Errand + Sync>(
        &mut self,
        answers: &'a Answers,
        errand: E,
        now: Time,
    ) -> Option<Result<&'a E::Output, &'a str>> {
        let (topic, question) = (TypeId::of::<E>(), digest(format!("{errand:?}")));
        let known = answers.get(&topic).filter(|answer| answer.question == question).and_then(|answer| {
            Some(match &answer.found {
                Ok(output) => (answer.at, Ok(output.downcast_ref::<E::Output>()?)),
                Err(why) => (answer.at, Err(why.as_str())),
            })
        });
        if known.is_none_or(|(at, found)| self.reached(at + found.map_or(RETRY, |output| errand.lasts(output)), now)) {
            let lane = errand.lane().to_owned();
            let start = move |outside| -> BoxFuture<'static, Found> {
                Box::pin(async move {
                    match tokio::time::timeout(E::DEADLINE, errand.run(outside)).await {
                        Ok(Ok(output)) => Ok(Box::new(output) as _),
                        Ok(Err(error)) => Err(format!("{error:#}")),
                        Err(_) => Err(format!("no answer within {}", shoal_api::Span(E::DEADLINE))),
                    }
                })
            };
            self.errands.push(Pending { topic, question, lane, is_read_only: E::READ_ONLY, start: Box::new(start) });
        }
        known.map(|(_, found)| found)
    }
}
