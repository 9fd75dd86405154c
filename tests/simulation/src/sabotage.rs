//! Ways to take one rule out of the protocol. Each is a lie told by the model, never a switch in the product.

use crate::Breach;

/// A rule, broken.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Sabotage {
    /// The copy that is cloned onto a wiped disk gets the name of the one before.
    WipedDiskKeepsItsName,
    /// A rewound copy counts as whole before it has replayed to a consistent state.
    RewoundCopyVotesAtOnce,
    /// An agent that starts takes whichever register it is served for the stored one.
    RegisterForgotten,
    /// An engine starts receiving from its last upstream unasked.
    StartsWithOldUpstream,
    /// Detach returns while the receiver runs on for some seconds.
    ReceiverOutlivesDetach,
    /// Measure gives the position that was replayed.
    PositionIsReplayed,
    /// Measure counts records that it has not made durable.
    PositionNotSynced,
    /// Measure gives the term of the leader last connected to.
    TermOfLastUpstream,
    /// A promotion takes the timeline after that of its own log, whatever the term.
    TimelineIsNotTerm,
    /// The engine counts a replica's word before the register lists it as a voter.
    EngineToldFirst,
    /// The register takes `next` for its quorum at once.
    NextRecordedAtOnce,
    /// A removed voter stays connected, and its word goes on counting.
    RemovedSenderLivesOn,
    /// The leader confirms `next` without waiting for its voters to hold the log.
    NoWaitForNextVoters,
    /// A confirmation is taken to answer whichever revision is current.
    ConfirmationNamesNoRevision,
    /// The controllers take an asynchronous engine for PostgreSQL, and so count on a majority's acknowledgements.
    MajorityIsAssumed,
    /// `WAIT` counts a replica that has no vote.
    NonVoterConfirms,
    /// A server that has crashed votes as if it had lost nothing.
    CrashedVoteCounts,
    /// The register does not say what its leader voted with.
    LeadsWithLessThanItsVote,
    /// A deposed leader's server is ended, and its memory with it.
    DeposedLeaderIsKilled,
}

impl Sabotage {
    /// The breaches that show the rule to be needed: harm to a client, wherever a quick search can reach that.
    pub fn breaches(self) -> &'static [Breach] {
        match self {
            Self::RewoundCopyVotesAtOnce => &[Breach::NeverSettled],
            Self::ConfirmationNamesNoRevision => &[Breach::ThinlyHeld],
            _ => &[Breach::CommitLost, Breach::ReadVanished, Breach::TwoLeaders],
        }
    }
}
