//! What a decision returns.

use std::time::Duration;

use shoal_api::{Condition, Conditioned, READY, RECONCILING, STALLED, Span, Time, Truth};

use super::{Conform, Kind, Pending, Target, Write};
use crate::meta::Meta;

/// A reason, in one word for programs, and a message for people.
#[derive(Clone, Debug, PartialEq)]
pub struct Note {
    /// In CamelCase.
    pub reason: String,
    /// Names the thing, the cause and the way out.
    pub message: String,
}

impl Note {
    /// A note whose message fits a status.
    pub fn new(reason: &str, message: impl Into<String>) -> Self {
        Self { reason: reason.to_owned(), message: shoal_api::bounded_message(message.into()) }
    }
}

impl From<&Condition> for Note {
    fn from(condition: &Condition) -> Self {
        Self::new(&condition.reason, &condition.message)
    }
}

/// Where an object stands.
#[derive(Clone, Debug, PartialEq)]
pub enum Verdict {
    /// It is what its spec asks for.
    Ready(Note),
    /// It will get there without help.
    Waiting(Note),
    /// A person has to act.
    Stalled(Note),
}

impl Verdict {
    /// It is what its spec asks for.
    pub fn ready(reason: &str, message: impl Into<String>) -> Self {
        Self::Ready(Note::new(reason, message))
    }

    /// It will get there without help.
    pub fn waiting(reason: &str, message: impl Into<String>) -> Self {
        Self::Waiting(Note::new(reason, message))
    }

    /// A person has to act.
    pub fn stalled(reason: &str, message: impl Into<String>) -> Self {
        Self::Stalled(Note::new(reason, message))
    }

    /// The verdict that an object's status holds, if that is of its present spec.
    pub fn as_before(object: &impl Conditioned) -> Option<Self> {
        let holding = |kind| object.holding(kind).map(Note::from);
        let other = || holding(RECONCILING).map(Self::Waiting).or(holding(STALLED).map(Self::Stalled));
        holding(READY).map(Self::Ready).or_else(other)
    }

    /// The result that an object has ended with, from its Ready condition.
    pub(crate) fn of_result(ready: &Condition) -> Self {
        if ready.status == Truth::True { Self::Ready(ready.into()) } else { Self::Stalled(ready.into()) }
    }

    /// Its reason and message.
    pub fn note(&self) -> &Note {
        let (Self::Ready(note) | Self::Waiting(note) | Self::Stalled(note)) = self;
        note
    }
}

/// A stage of a change of leader.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Stage {
    /// From the leader's last answer until the term is raised.
    Detect,
    /// From then until enough voters have stopped receiving and reported.
    Fence,
    /// Naming the new leader.
    Elect,
    /// From then until it takes writes.
    Promote,
    /// Pointing the Service at it.
    Route,
}

/// A stage that ends with this pass.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Timing {
    /// Which one.
    pub stage: Stage,
    /// When it began.
    pub since: Time,
    /// Whether the pass's writes are part of it.
    pub with_writes: bool,
}

/// What is to be done about one object of kind `P`, and what its status is to say.
pub struct Actions<P: Conditioned> {
    /// The writes, in order.
    pub writes: Vec<Write>,
    /// Where the object stands, unless a write fails.
    pub verdict: Verdict,
    /// The verdict is a result, which no failed write changes.
    pub is_final: bool,
    /// The next step waits for this status, so it is not held back as one that says "waiting" is.
    pub is_prompt: bool,
    /// Work outside the API server.
    pub errands: Vec<Pending>,
    /// The controller's own fields of the status.
    pub status: P::Status,
    /// Further conditions: type, whether it holds, and why.
    pub conditions: Vec<(&'static str, bool, Note)>,
    /// Events, published once the writes have succeeded.
    pub events: Vec<Note>,
    /// Warning Events, published once the status is written, so that a decision can tell from the status what is new.
    pub warnings: Vec<Note>,
    /// Stages to record, once the writes have succeeded.
    pub timings: Vec<Timing>,
    /// When to decide again if nothing changes before.
    pub wake_after: Option<Duration>,
}

impl<P: Conditioned> Default for Actions<P> {
    fn default() -> Self {
        Self {
            writes: Vec::new(),
            verdict: Verdict::ready("Ready", ""),
            is_final: false,
            is_prompt: false,
            errands: Vec::new(),
            status: P::Status::default(),
            conditions: Vec::new(),
            events: Vec::new(),
            warnings: Vec::new(),
            timings: Vec::new(),
            wake_after: None,
        }
    }
}

impl<P: Conditioned> Actions<P> {
    /// Ends a decision.
    pub fn conclude(self, verdict: Verdict) -> Self {
        Self { verdict, ..self }
    }

    /// Makes an object.
    pub fn create(&mut self, object: impl Kind) {
        self.writes.push(Write::Create(Box::new(object)));
    }

    /// Makes an object, or puts it right. Writes nothing if it is already right.
    pub fn ensure<K: Conform>(&mut self, found: Option<&K>, wanted: K) {
        self.writes.extend(Write::ensure(found, wanted));
    }

    /// Like [`ensure`](Self::ensure), for an object that is known to be wrong and needs randomness to make.
    pub fn generate<K: Conform>(
        &mut self,
        found: Option<&K>,
        make: impl Fn() -> Result<K, String> + Send + Sync + 'static,
    ) {
        let found = found.cloned();
        self.writes.push(Write::Generate(Box::new(move || {
            Write::ensure(found.as_ref(), make()?).ok_or_else(|| "the object is being deleted".to_owned())
        })));
    }

    /// Applies a few fields to an object that exists.
    pub fn apply(&mut self, object: &impl Kind, fields: serde_json::Value) {
        self.writes.push(Write::Apply(Target::of(object), fields));
    }

    /// Deletes an object, unless that has begun.
    pub fn delete(&mut self, object: &impl Kind) {
        if !object.is_deleting() {
            self.writes.push(Write::Delete(Target::of(object)));
        }
    }

    /// Publishes an Event.
    pub fn event(&mut self, reason: &str, message: impl Into<String>) {
        self.events.push(Note::new(reason, message));
    }

    /// Whether `span` has passed since `start`. If not, asks to decide again when it has.
    pub fn outlasts(&mut self, start: Time, span: Span, now: Time) -> bool {
        span.after(start).is_some_and(|end| self.reached(end, now))
    }

    /// Whether `moment` has come. If not, asks to decide again when it does.
    pub fn reached(&mut self, moment: Time, now: Time) -> bool {
        let left = (moment - now).to_std().ok().filter(|left| !left.is_zero());
        self.wake_after = self.wake_after.into_iter().chain(left).min();
        left.is_none()
    }
}
