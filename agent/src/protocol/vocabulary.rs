//! What the protocol sees of an engine, and what it asks of one.

use std::{fmt, net::IpAddr, time::Duration};

use shoal_api::{CopyId, LeadershipSpec, Position, Quorum, Term};

use super::Disk;

/// Everything that one decision is made from.
pub struct Seen<'a> {
    /// Time on a clock that never steps. It bears on patience, never on safety.
    pub now: Duration,
    /// What is on the volume.
    pub disk: &'a Disk,
    /// The engine.
    pub engine: &'a View,
    /// The Leadership, which may be stale.
    pub published: Published<'a>,
    /// The Member's `founder`.
    pub founder: bool,
    /// The Member's `discard`.
    pub discard: Option<&'a CopyId>,
    /// The term whose leader has not answered for too long, and for how long.
    pub silence: Option<(Term, Duration)>,
    /// Whether the API server has stopped answering. It is asked only while [`super::Agent::is_uneasy`].
    pub api_lost: bool,
    /// Whether the pod has been told to stop.
    pub terminating: bool,
    /// What its Member asks of the engine.
    pub order: Option<Order>,
}

/// What the API server last said of the Leadership.
#[derive(Clone, Copy, Debug)]
pub enum Published<'a> {
    /// Nothing yet.
    Unknown,
    /// It is missing or blank.
    Blank,
    /// This.
    Register(&'a LeadershipSpec),
}

/// The leader of one term. An engine that follows it accepts no other term's leader at the same address.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Upstream {
    /// The term.
    pub term: Term,
    /// Its leader's address.
    pub address: IpAddr,
}

/// An engine, as last observed.
#[derive(Clone, Debug, PartialEq)]
pub struct View {
    /// Whether the volume holds the engine's files.
    pub has_data: bool,
    /// Whether the volume has next to no room left.
    pub is_full: bool,
    /// What its processes are doing.
    pub mode: Mode,
}

/// What an engine's processes are doing.
#[derive(Clone, Debug, PartialEq)]
pub enum Mode {
    /// There are none.
    Stopped,
    /// They have not answered for far too long.
    Hung,
    /// They take no writes.
    Replica(Replica),
    /// They take writes, or have been told to.
    Leader(Leader),
}

/// An engine that takes no writes.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Replica {
    /// It has replayed to a consistent state and answers queries.
    pub answering: bool,
    /// Whom it may receive from. With `None` it receives nothing and acknowledges nothing.
    pub upstream: Option<Upstream>,
    /// It is connected to its upstream.
    pub receiving: bool,
    /// It admits clients.
    pub open: bool,
}

/// An engine that takes writes, or has been told to.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Leader {
    /// The term that it writes in.
    pub term: Term,
    /// Its promotion is complete, and it answers queries.
    pub answering: bool,
    /// It admits clients.
    pub open: bool,
    /// The quorum that it was last given.
    pub quorum: Quorum,
    /// The end of its log once `quorum` was in force. Every commit acknowledged under another quorum is below this.
    pub barrier: Option<u64>,
    /// The end of the last whole record that it has sent, or a little less.
    pub offset: u64,
    /// The replicas that are connected.
    pub links: Vec<Link>,
}

/// A connected replica.
#[derive(Clone, Debug, PartialEq)]
pub struct Link {
    /// Its copy.
    pub copy: CopyId,
    /// How much of the log it holds durably.
    pub flushed: u64,
    /// How much of the log its readers see.
    pub applied: u64,
}

/// What a copy must do before it can follow a leader.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Relation {
    /// Nothing: its log is a prefix of the leader's.
    Follow,
    /// Its log has branched off the leader's.
    Rewind,
    /// There is no copy, or the leader no longer has the log that it lacks.
    Clone,
}

/// How to stop an engine.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Manner {
    /// At once.
    Abrupt,
    /// Leaving nothing to recover.
    Clean,
    /// Cleanly, with as short a pause in writes as it can, having sent its replicas everything.
    Handover,
}

/// The next thing to do.
#[derive(Clone, Debug, PartialEq)]
pub enum Step {
    /// Nothing, until something changes.
    Wait,
    /// End the process.
    Exit,
    /// Write this to the volume, durably.
    Save(Box<Disk>),
    /// Erase the engine's files and make a new, empty database, whose log is of the first term.
    Initialise,
    /// Erase the engine's files and copy the leader's.
    Clone {
        /// The leader.
        upstream: Upstream,
        /// The new copy's name.
        copy: CopyId,
    },
    /// Bring a drained copy onto the leader's branch.
    Rewind {
        /// The leader.
        upstream: Upstream,
        /// The copy's name.
        copy: CopyId,
    },
    /// Find the last valid record of the log, and make it durable.
    Measure,
    /// Ask the leader, once it has been promoted, how a copy stands towards it.
    Survey {
        /// The leader.
        upstream: Upstream,
        /// The copy, if there is one worth keeping.
        copy: Option<CopyId>,
    },
    /// Start with no upstream, closed to clients.
    StartReplica,
    /// Start again as leader of the term that the log is in, closed to clients.
    StartLeader {
        /// The term.
        term: Term,
        /// Who confirms commits.
        quorum: Quorum,
    },
    /// Receive from the leader.
    Follow {
        /// The leader.
        upstream: Upstream,
        /// The name to acknowledge under.
        copy: CopyId,
    },
    /// Stop receiving. It ends only when the receiver is gone and none can connect again. The leader of an asynchronous
    /// engine becomes a closed replica, and keeps what it has in memory.
    Detach,
    /// Replay the whole log, and stop cleanly.
    Drain,
    /// Close to clients, replay the whole log, and begin writing in this term.
    Promote {
        /// The term.
        term: Term,
        /// Who confirms commits.
        quorum: Quorum,
    },
    /// Have these voters confirm commits from now on, and set a new barrier.
    Enforce(Quorum),
    /// For an engine that elects for itself: step down, and have this member stand for election.
    HandOver(String),
    /// For such an engine: take note of this term, and so stop leading an earlier one.
    Outdate(Term),
    /// Admit clients.
    Open,
    /// End every process of the engine.
    Stop(Manner),
}

impl Step {
    /// Whether it may be cut short when the leader changes. These wait on the leader or on replay, and a vote must not.
    pub fn yields_to_elections(&self) -> bool {
        matches!(self, Self::Clone { .. } | Self::Survey { .. } | Self::Drain | Self::Promote { .. })
    }

    /// Whether it takes a moment, so that no report need be published ahead of it.
    pub fn is_brief(&self) -> bool {
        matches!(
            self,
            Self::Save(_) | Self::Measure | Self::Detach | Self::Follow { .. } | Self::Enforce(_) | Self::Open
        )
    }
}

impl fmt::Display for Step {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Save(disk) => {
                let (term, revision) = disk.register.as_ref().map(LeadershipSpec::version).unwrap_or_default();
                let copy = disk.copy.as_ref().map(|copy| format!(", {} {:?}", copy.id, copy.state)).unwrap_or_default();
                write!(f, "Save term {term}, revision {revision}{copy}")
            }
            other => write!(f, "{other:?}"),
        }
    }
}

/// How a step ended.
#[derive(Clone, Debug, PartialEq)]
pub enum Outcome {
    /// As asked.
    Done,
    /// [`Step::Measure`] found this.
    Measured(Position),
    /// The same, on a copy whose server has crashed and may have lost writes that it confirmed.
    MeasuredAfterCrash(Position),
    /// [`Step::Survey`] found this.
    Surveyed(Relation),
    /// It was cut short.
    Interrupted,
    /// [`Step::Rewind`] failed for this reason, before it had touched the copy.
    NotBegun(String),
    /// It failed, for this reason.
    Failed(String),
}

/// What a Member can ask of its engine, whatever its part in the term.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Order {
    /// Start again, to take up new settings.
    Restart,
    /// Stop, and ask for no election.
    Sleep,
}

impl Order {
    /// The order that holds for an engine in this run.
    pub fn of(member: &shoal_api::MemberSpec, run: &str) -> Option<Self> {
        member.hibernate.then_some(Self::Sleep).or((member.restart.as_deref() == Some(run)).then_some(Self::Restart))
    }
}
