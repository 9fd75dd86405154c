//! The replica set's configuration, and how it follows the register: one vote at a time.

use std::{collections::BTreeSet, time::Duration};

use anyhow::{Context, Result};
use mongodb::{
    Client,
    bson::{Document, doc},
};
use shoal_api::{CopyId, names};

use super::{PORT, client};

const MOST_VOTES: usize = 7;
/// How long a member that does not vote may stay unheard and keep its place.
const ABSENCE: Duration = Duration::from_secs(300);

/// Who is in the set.
#[derive(Clone, Debug, PartialEq)]
pub(super) struct Roll {
    pub(super) entries: Vec<Entry>,
    pub(super) election_timeout: Duration,
    /// Whether a secondary may replicate from another, which is MongoDB's default. One that stalls then holds up the other
    /// too, and with it every majority write, for 30 s.
    allows_chaining: bool,
}

/// One member, with the copy that it joined with.
#[derive(Clone, Debug, PartialEq)]
pub(super) struct Entry {
    pub(super) copy: CopyId,
    /// One that does not is hidden from clients too.
    pub(super) votes: bool,
}

/// What the register asks for.
#[derive(Clone, Debug, PartialEq)]
pub(super) struct Wish {
    pub(super) own: CopyId,
    pub(super) voters: Vec<CopyId>,
    pub(super) retired: BTreeSet<String>,
    pub(super) election_timeout: Duration,
}

/// Members' numbers are not used twice, so they serve as the set's too.
pub(super) fn number(copy: &CopyId) -> i64 {
    names::ordinal(copy.member()).unwrap_or_default().into()
}

impl Roll {
    pub(super) fn alone(copy: &CopyId, election_timeout: Duration) -> Self {
        Self { entries: vec![Entry { copy: copy.clone(), votes: true }], election_timeout, allows_chaining: false }
    }

    pub(super) fn voters(&self) -> Vec<CopyId> {
        self.entries.iter().filter(|entry| entry.votes).map(|entry| entry.copy.clone()).collect()
    }

    /// With this copy in its member's place. An empty copy must not cast the vote of the one that it replaces.
    pub(super) fn enlisting(&self, copy: &CopyId) -> Self {
        let others = self.entries.iter().filter(|entry| entry.copy.member() != copy.member()).cloned();
        Self { entries: others.chain([Entry { copy: copy.clone(), votes: false }]).collect(), ..*self }
    }

    /// The next roll on the way to the wish, unless this is it. `unheard` says for how long members have been silent.
    pub(super) fn towards(&self, wish: &Wish, unheard: &[(CopyId, Duration)]) -> Option<Self> {
        let is_wanted = |entry: &Entry| wish.voters.contains(&entry.copy) || entry.copy == wish.own;
        let silence = |entry: &Entry| unheard.iter().find(|(copy, _)| *copy == entry.copy).map(|(_, span)| *span);
        let is_over = |entry: &Entry| silence(entry) >= Some(ABSENCE) || wish.retired.contains(entry.copy.member());
        let mut entries = self.entries.clone();
        entries.retain(|entry| entry.votes || is_wanted(entry) || !is_over(entry));
        // The silent go first, so that those who stay are a majority at each step.
        let unwanted = entries.iter_mut().filter(|entry| entry.votes && !is_wanted(entry));
        if let Some(leaving) = unwanted.max_by_key(|entry| silence(entry)) {
            // It keeps its place for now, since a member without one is cloned again.
            leaving.votes = false;
        } else if self.voters().len() < MOST_VOTES
            && let Some(joining) = entries.iter_mut().find(|entry| !entry.votes && is_wanted(entry))
        {
            joining.votes = true;
        }
        Some(Self { entries, election_timeout: wish.election_timeout, allows_chaining: false })
            .filter(|next| next != self)
    }
}

/// A replica set's name and place.
#[derive(Clone)]
pub(super) struct Set {
    pub(super) name: String,
    pub(super) namespace: String,
}

impl Set {
    pub(super) fn host(&self, member: &str) -> String {
        names::member_host(member, &self.name, &self.namespace)
    }

    /// The configuration that follows `before`, or the first.
    pub(super) fn document(&self, roll: &Roll, before: Option<&Config>) -> Document {
        let member = |Entry { copy, votes }: &Entry| {
            doc! {
                "_id": number(copy),
                "host": format!("{}:{PORT}", self.host(copy.member())),
                "votes": i32::from(*votes),
                "priority": i32::from(*votes),
                "hidden": !votes,
                "tags": {"copy": copy.as_str()},
            }
        };
        let millis = roll.election_timeout.as_millis() as i64;
        doc! {
            "_id": self.name.as_str(),
            "version": before.map_or(1, |before| before.version + 1),
            "members": roll.entries.iter().map(member).collect::<Vec<_>>(),
            "settings": {
                "electionTimeoutMillis": millis,
                "heartbeatIntervalMillis": (millis / 5).min(2000),
                // Or else a new leader waits a second election timeout for the lost one. It has what a majority had.
                "catchUpTimeoutMillis": 2000,
                "chainingAllowed": roll.allows_chaining,
            },
        }
    }

    /// Has a leader take up `roll`, if its configuration is still `before`, and waits for a majority to have it.
    pub(super) async fn change(&self, leader: &Client, before: &Config, roll: &Roll) -> Result<()> {
        let patience = (roll.election_timeout * 2).as_millis() as i64;
        let command = doc! {"replSetReconfig": self.document(roll, Some(before)), "maxTimeMS": patience};
        client::run(leader, command).await.map(drop).context("changing the replica set's members")
    }
}

/// The configuration that a server has.
#[derive(Clone, Debug, PartialEq)]
pub(super) struct Config {
    pub(super) roll: Roll,
    pub(super) version: i64,
    pub(super) term: i64,
    /// On a leader: whether a majority has it, and holds every commit from before it.
    pub(super) is_committed: bool,
}

impl Config {
    /// With `of_leader`, it fails on any other server.
    pub(super) async fn read(server: &Client, of_leader: bool) -> Result<Self> {
        #[derive(serde::Deserialize)]
        #[serde(rename_all = "camelCase")]
        struct Answer {
            config: Stored,
            #[serde(default)]
            commitment_status: bool,
        }
        #[derive(serde::Deserialize)]
        struct Stored {
            version: i64,
            term: Option<i64>,
            members: Vec<Member>,
            settings: Settings,
        }
        #[derive(serde::Deserialize)]
        struct Member {
            votes: i64,
            tags: Document,
        }
        #[derive(serde::Deserialize)]
        #[serde(rename_all = "camelCase")]
        struct Settings {
            election_timeout_millis: u64,
            chaining_allowed: bool,
        }

        let Answer { config, commitment_status } =
            client::ask(server, doc! {"replSetGetConfig": 1, "commitmentStatus": of_leader}).await?;
        let entry = |member: &Member| {
            Some(Entry { copy: CopyId::parse(member.tags.get_str("copy").ok()?)?, votes: member.votes > 0 })
        };
        let entries = config.members.iter().map(entry).collect::<Option<_>>();
        Ok(Self {
            roll: Roll {
                entries: entries.context("the replica set has a member that Shoal did not add")?,
                election_timeout: Duration::from_millis(config.settings.election_timeout_millis),
                allows_chaining: config.settings.chaining_allowed,
            },
            version: config.version,
            term: config.term.unwrap_or(-1),
            is_committed: commitment_status,
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const TIMEOUT: Duration = Duration::from_secs(5);

    fn copy(ordinal: u32) -> CopyId {
        CopyId::new(&format!("db-{ordinal}"), 1)
    }

    fn roll(voting: &[u32], others: &[u32]) -> Roll {
        let entry = |ordinal: &u32| Entry { copy: copy(*ordinal), votes: voting.contains(ordinal) };
        Roll {
            entries: voting.iter().chain(others).map(entry).collect(),
            election_timeout: TIMEOUT,
            allows_chaining: false,
        }
    }

    fn wish(voters: impl IntoIterator<Item = u32>) -> Wish {
        Wish {
            own: copy(1),
            voters: voters.into_iter().map(copy).collect(),
            retired: BTreeSet::new(),
            election_timeout: TIMEOUT,
        }
    }

    #[test]
    fn every_wish_is_reached_one_vote_at_a_time_and_the_leader_stays() {
        let chosen = |bits: u32| (2..=6).filter(move |ordinal| bits & (1 << (ordinal - 2)) != 0);
        for (from, to) in (0..32).flat_map(|from| (0..32).map(move |to| (from, to))) {
            let voting: Vec<u32> = [1].into_iter().chain(chosen(from)).collect();
            let (mut now, wish) = (roll(&voting, &Vec::from_iter(chosen(!from))), wish(chosen(to)));
            while let Some(next) = now.towards(&wish, &[]) {
                assert_eq!(now.voters().len().abs_diff(next.voters().len()), 1);
                now = next;
            }
            let mut voters = now.voters();
            voters.sort();
            assert_eq!(voters, Vec::from_iter([1].into_iter().chain(chosen(to)).map(copy)));
        }
    }

    #[test]
    fn a_set_that_allows_chaining_is_changed_to_forbid_it() {
        let next = Roll { allows_chaining: true, ..roll(&[1, 2, 3], &[]) }.towards(&wish(1..=3), &[]).unwrap();
        let document = Set { name: "db".into(), namespace: "shop".into() }.document(&next, None);
        assert_eq!(document.get_document("settings").unwrap().get_bool("chainingAllowed").ok(), Some(false));
        assert_eq!(next, roll(&[1, 2, 3], &[]));
    }

    #[test]
    fn an_eighth_voter_waits_for_a_place() {
        assert_eq!(roll(&[1, 2, 3, 4, 5, 6, 7], &[8]).towards(&wish(1..=8), &[]), None);
    }

    #[test]
    fn absence_costs_a_place_but_never_a_vote() {
        let next = roll(&[1, 2], &[3, 4])
            .towards(&wish([1, 2]), &[(copy(2), ABSENCE), (copy(3), ABSENCE), (copy(4), TIMEOUT)]);
        assert_eq!(next, Some(roll(&[1, 2], &[4])));
    }

    #[test]
    fn a_silent_voter_loses_its_vote_before_one_that_answers() {
        for (silent, left) in [(2, 3), (3, 2)] {
            let next = roll(&[1, 2, 3], &[]).towards(&wish([1]), &[(copy(silent), TIMEOUT)]);
            let mut expected = roll(&[1, left], &[silent]);
            expected.entries.sort_by_key(|entry| number(&entry.copy));
            assert_eq!(next, Some(expected));
        }
    }

    #[test]
    fn a_member_that_loses_its_vote_keeps_its_place_until_it_is_retired() {
        let demoted = roll(&[1, 2, 3], &[]).towards(&wish([1, 2]), &[(copy(3), TIMEOUT)]).unwrap();
        assert_eq!(demoted, roll(&[1, 2], &[3]));
        assert_eq!(demoted.towards(&wish([1, 2]), &[]), None);
        let retiring = Wish { retired: ["db-3".into()].into(), ..wish([1, 2]) };
        assert_eq!(demoted.towards(&retiring, &[]), Some(roll(&[1, 2], &[])));
    }

    #[test]
    fn a_new_copy_does_not_inherit_its_members_vote() {
        let enlisted = roll(&[1, 2, 3], &[]).enlisting(&CopyId::new("db-2", 2));
        assert_eq!(enlisted.voters(), [copy(1), copy(3)]);
        assert_eq!(enlisted.towards(&wish(1..=3), &[]), None);
    }
}
