//! Which objects may go. Whatever is in doubt stays.

use chrono::TimeDelta;
use shoal_api::Time;

use super::{Catalog, Line, same_base};
use crate::{
    Entry,
    layout::{FINAL, HOURLY, Item, SEGMENT},
};

/// No resource tells that a final backup is running, so it counts as such until it has been silent for so long.
const FINAL_SILENCE: TimeDelta = TimeDelta::days(1);

/// What must be kept.
pub struct Retention<'a> {
    /// Every moment from this one on stays restorable.
    pub horizon: Time,
    /// An [`HOURLY`] snapshot from before this moment goes once there is a later backup.
    pub hourly_horizon: Time,
    /// The base backups that were being written when the archive was listed.
    pub running: &'a [String],
    /// A moment before that was known. A backup that began later may be running too.
    pub asked: Time,
}

impl Retention<'_> {
    /// Whether nobody will finish this base backup, which was last written to at `touched`.
    pub fn is_abandoned(&self, name: &str, touched: Time) -> bool {
        let silence = if name.ends_with(FINAL) { FINAL_SILENCE } else { TimeDelta::zero() };
        !self.running.iter().any(|running| running == name) && touched < self.asked - silence
    }
}

impl Catalog {
    /// The keys that may go, manifests first: a deletion that is cut short then leaves nothing that looks whole.
    pub fn expired(&self, retention: &Retention) -> Vec<String> {
        // The newest backup that restores to the horizon. Everything from it on is kept, and so is the last good one.
        let anchor = self.lines.iter().enumerate().rev().find_map(|(index, line)| {
            let runs = line.live_runs();
            let bases =
                runs.iter().flat_map(|run| run.bases.iter().copied()).chain(line.lone_bases()).map(|(_, base)| base);
            Some((index, bases.map(|base| base.finished_at).filter(|at| *at <= retention.horizon).max()?))
        });
        let mut expired: Vec<(bool, String)> = Vec::new();
        for (index, line) in self.lines.iter().enumerate() {
            let since = anchor.filter(|(anchored, _)| *anchored == index).map(|(_, finished_at)| finished_at);
            let kept = || line.bases.values().filter(|base| since.is_none_or(|since| base.finished_at >= since));
            let needed_from = since.and_then(|_| kept().map(|base| base.start).min());
            let superseded = anchor.is_some_and(|(anchored, _)| index < anchored);
            for together in line.items.chunk_by(same_base) {
                let goes = match together {
                    _ if superseded => together.iter().all(|(_, entry)| entry.modified <= retention.horizon),
                    [(Item::Manifest(name) | Item::Contents(name) | Item::Data(name, _), _), ..] => {
                        line.base_is_spent(name, together, since, retention)
                    }
                    // A backup under way may begin, on a replica that lags, before the ones that are kept.
                    [(Item::Segment { start, .. }, _)] => {
                        retention.running.is_empty()
                            && needed_from.is_some_and(|from| start.offset < from / SEGMENT * SEGMENT)
                    }
                    [(Item::Stretch { to, .. }, _)] => {
                        retention.running.is_empty() && needed_from.is_some_and(|from| *to < from)
                    }
                    _ => false,
                };
                let keys = together.iter().map(|(item, entry)| (!matches!(item, Item::Manifest(_)), entry.key.clone()));
                expired.extend(keys.filter(|_| goes));
            }
        }
        expired.sort();
        expired.into_iter().map(|(_, key)| key).collect()
    }

    /// Every key that Shoal wrote, manifests first.
    pub fn everything(&self) -> Vec<String> {
        let mut items: Vec<_> = self.lines.iter().flat_map(|line| &line.items).collect();
        items.sort_by_key(|(item, _)| !matches!(item, Item::Manifest(_)));
        items.into_iter().map(|(_, entry)| entry.key.clone()).collect()
    }
}

impl Line {
    /// Whether a base backup is older than the one that finished at `since`, is an outdated hourly snapshot, or was
    /// abandoned before its manifest.
    fn base_is_spent(&self, name: &str, objects: &[(Item, Entry)], since: Option<Time>, retention: &Retention) -> bool {
        if let Some(base) = self.bases.get(name) {
            let at = base.finished_at;
            let is_outdated = name.ends_with(HOURLY)
                && at < retention.hourly_horizon
                && since != Some(at)
                && self.bases.values().any(|other| other.finished_at > at);
            return is_outdated || since.is_some_and(|since| at < since);
        }
        match objects.first() {
            Some((Item::Manifest(_), manifest)) => since.is_some_and(|since| manifest.modified < since),
            _ => objects.iter().all(|(_, entry)| retention.is_abandoned(name, entry.modified)),
        }
    }
}
