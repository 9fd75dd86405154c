//! Leadership: the one register that failover turns on. `docs/failover.md` explains the protocol.

use std::{collections::BTreeSet, fmt, net::IpAddr};

use kube::CustomResource;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{Build, Span, Standing, Time};

/// The most copies that can vote at once: every member, and a replacement for each.
pub const MAX_VOTERS: usize = 16;

/// The number of an election. Each term has at most one leader.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema)]
pub struct Term(pub u32);

impl Term {
    /// The term of a database's first leader.
    pub const FIRST: Self = Self(1);

    /// The term after this one.
    pub fn next(self) -> Self {
        Self(self.0.saturating_add(1))
    }
}

impl fmt::Display for Term {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

/// The end of a copy's log. Of two positions, the greater holds every acknowledged commit that the lesser does.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema)]
pub struct Position {
    /// The term in which the last record was written.
    pub term: Term,
    /// The byte of the log at which that record ends.
    pub offset: u64,
}

/// One copy of the data, as `<member>.<tag>`. A wiped or cloned disk is a new copy.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema)]
#[schemars(extend("maxLength" = 63, "pattern" = r"^[a-z0-9-]+\.[0-9a-f]+$"))]
pub struct CopyId(String);

impl CopyId {
    /// The copy of `member` that a random `tag` tells apart from its others.
    pub fn new(member: &str, tag: u32) -> Self {
        Self(format!("{member}.{tag:08x}"))
    }

    /// Reads a name that an engine reports, if it is that of a copy.
    pub fn parse(text: &str) -> Option<Self> {
        let (member, tag) = text.split_once('.')?;
        let plain = |c: char| c.is_ascii_lowercase() || c.is_ascii_digit() || c == '-';
        let copy = Self::new(member, u32::from_str_radix(tag, 16).ok()?);
        (!member.is_empty() && member.chars().all(plain) && copy.0 == text).then_some(copy)
    }

    /// The member that holds it.
    pub fn member(&self) -> &str {
        self.0.split_once('.').map_or("", |(member, _)| member)
    }

    /// The whole name.
    pub fn as_str(&self) -> &str {
        &self.0
    }
}

impl fmt::Display for CopyId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

/// Who confirms commits. Every acknowledged commit is durable on at least `acks` + 1 of the `voters`.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Quorum {
    /// The copies that confirm commits and elect leaders, the leader among them.
    #[serde(default)]
    #[schemars(length(max = MAX_VOTERS))]
    pub voters: Vec<CopyId>,
    /// How many voters beside the leader hold a commit before it is acknowledged.
    #[serde(default)]
    #[schemars(range(max = MAX_VOTERS))]
    pub acks: u8,
}

impl Quorum {
    /// How many voters must stop listening before the leader can acknowledge nothing. Any so many voters include one
    /// that holds every acknowledged commit.
    pub fn reports_needed(&self) -> usize {
        self.voters.len().saturating_sub(self.acks.into()).max(1)
    }

    /// The members whose copies vote, each once.
    pub fn members(&self) -> BTreeSet<&str> {
        self.voters.iter().map(CopyId::member).collect()
    }

    /// Whether some copy of this member votes.
    pub fn includes_member(&self, member: &str) -> bool {
        self.voters.iter().any(|voter| voter.member() == member)
    }
}

/// The limits that agents go by. None of them bears on safety.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Timing {
    /// How long the leader may stay silent before a replica asks for an election.
    pub failure_timeout: Span,
    /// How far a replica may fall behind and still serve reads.
    pub max_replica_lag: Span,
}

impl Default for Timing {
    fn default() -> Self {
        Self { failure_timeout: Span::seconds(2), max_replica_lag: Span::seconds(10) }
    }
}

/// The register. Every change is one compare-and-swap that raises `revision`.
#[derive(CustomResource, Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[kube(
    group = "shoal.dev",
    version = "v1alpha1",
    kind = "Leadership",
    namespaced,
    category = "shoal",
    shortname = "shlead"
)]
#[kube(status = "LeadershipStatus", derive = "PartialEq")]
#[kube(doc = "Who leads a database and who votes. Written by controllers.")]
#[kube(printcolumn(name = "Term", type_ = "integer", json_path = ".spec.term"))]
#[kube(printcolumn(name = "Leader", type_ = "string", json_path = ".spec.leader"))]
#[kube(printcolumn(name = "Acks", type_ = "integer", json_path = ".spec.acks"))]
#[kube(printcolumn(name = "Voters", type_ = "string", json_path = ".spec.voters", priority = 1))]
#[kube(printcolumn(name = "Status", type_ = "string", json_path = ".status.conditions[?(@.type=='Ready')].reason"))]
#[schemars(extend("x-kubernetes-validations" = [
    {"rule": "self.term >= oldSelf.term && self.revision >= oldSelf.revision", "message": "term and revision only rise"},
    {
        "rule": "self.term > oldSelf.term || !has(oldSelf.leader) || (has(self.leader) && self.leader == oldSelf.leader)",
        "message": "a term has one leader; ask for another with a switchover Operation",
    },
    {"rule": "!has(self.leader) || self.leader in self.voters", "message": "the leader must be a voter"},
]))]
#[serde(rename_all = "camelCase")]
pub struct LeadershipSpec {
    /// The copy that the database began with. A volume of another lineage is never joined to this one, nor erased.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub lineage: Option<CopyId>,
    /// The lineage that a restore in place put an end to. Its volumes archive the rest of their log, and are erased.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub replaced: Option<Replaced>,
    /// The upgrade that this lineage began with.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub upgrade: Option<Box<Upgraded>>,
    /// The current election, or 0 while the register is blank.
    pub term: Term,
    /// Counts changes. An agent ignores a register that is older than the one on its disk.
    pub revision: u64,
    /// The copy that leads this term; absent while the election is open.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub leader: Option<CopyId>,
    /// The address of the leader's pod.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(with = "Option<String>", length(max = 45))]
    pub address: Option<IpAddr>,
    #[serde(flatten)]
    pub quorum: Quorum,
    /// A stricter quorum that the leader is moving to. It takes effect once its voters hold the leader's whole log.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub next: Option<Quorum>,
    /// Asks the leader to stop cleanly, so that this member can take over.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(max = 63))]
    pub hand_over_to: Option<String>,
    /// How this term came about.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub election: Option<Election>,
    /// Retiring members that no longer vote, and whose volumes may therefore go.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 64), inner(length(max = 63)))]
    pub retired: Vec<String>,
    /// The limits that agents go by.
    pub timing: Timing,
}

impl LeadershipSpec {
    /// Whether the register has yet to be founded, or rebuilt from what the members remember.
    pub fn is_blank(&self) -> bool {
        self.term == Term(0)
    }

    /// What it returns to if its upgrade is given up.
    pub fn fallback(&self) -> Option<&Fallback> {
        self.upgrade.as_ref()?.fallback.as_ref()
    }

    /// Orders registers of one lineage by age.
    pub fn version(&self) -> (Term, u64) {
        (self.term, self.revision)
    }

    /// The quorum that the leader's engine is to enforce.
    pub fn enforced(&self) -> &Quorum {
        self.next.as_ref().unwrap_or(&self.quorum)
    }

    /// The member that holds the leading copy.
    pub fn leading_member(&self) -> Option<&str> {
        self.leader.as_ref().map(CopyId::member)
    }
}

/// A lineage that a restored copy took the place of.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Replaced {
    /// The lineage.
    pub lineage: CopyId,
    /// The first term after it.
    pub term: Term,
}

/// An upgrade to a later major version.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Upgraded {
    /// That version's build.
    pub build: Build,
    /// The earlier version's voters. They are forgotten by the change that first lets the new one acknowledge a commit.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub fallback: Option<Fallback>,
}

/// A lineage that can still elect a leader.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Fallback {
    /// The lineage.
    pub lineage: CopyId,
    #[serde(flatten)]
    pub quorum: Quorum,
    /// Its last leader.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub previous: Option<CopyId>,
}

/// How a term came about.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Election {
    /// The last leader before it. Its report alone is enough to finish the election.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub previous: Option<CopyId>,
    /// The member to name, if it holds every acknowledged commit.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(max = 63))]
    pub favourite: Option<String>,
    /// When the term was raised.
    pub called_at: Time,
    /// When its leader was named.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub named_at: Option<Time>,
    /// For an asynchronous engine: the position that its leader voted with. A leader that now has less does not take over.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub position: Option<Position>,
}

/// Whether the database has a leader that takes writes.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct LeadershipStatus {
    #[serde(flatten)]
    pub standing: Standing,
    /// The last term whose leader was seen serving.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub served_term: Option<Term>,
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_copys_own_name_parses() {
        let copy = CopyId::new("orders-1", 0xab);
        assert_eq!(CopyId::parse("orders-1.000000ab"), Some(copy.clone()));
        assert_eq!(copy.member(), "orders-1");
        for other in ["pg_basebackup", "orders-1.ab", ".000000ab", "a\"b.000000ab", "orders-1.+00000ab"] {
            assert_eq!(CopyId::parse(other), None, "{other}");
        }
    }

    #[test]
    fn a_later_term_outranks_a_longer_log() {
        assert!(Position { term: Term(3), offset: 1 } > Position { term: Term(2), offset: 900 });
    }
}
