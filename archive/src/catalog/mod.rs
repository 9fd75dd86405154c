//! What an archive holds, what that can restore, and what may go.

mod chain;
#[cfg(test)]
mod chain_tests;
mod plan;
mod read;
mod retention;
#[cfg(test)]
mod tests;

use std::collections::BTreeMap;

pub use plan::Plan;
pub use retention::Retention;
use shoal_api::{CopyId, Position, Term, Time, Window};

use crate::{
    Entry,
    layout::{Head, History, Item, Manifest, SEGMENT},
};

/// One listing of an archive, with the documents that make sense of it.
#[derive(Debug, Default)]
pub struct Catalog {
    /// Oldest first.
    lines: Vec<Line>,
}

/// One unbroken life of the data. A restore in place ends one and begins the next.
#[derive(Debug)]
struct Line {
    id: CopyId,
    items: Vec<(Item, Entry)>,
    /// The base backups whose objects are all there, by name.
    bases: BTreeMap<String, Manifest>,
    histories: BTreeMap<Term, History>,
    /// That of its latest timeline.
    head: Option<(Term, Head)>,
}

/// Segments that follow one another, and the base backups that they make consistent.
#[derive(Debug)]
struct Run<'a> {
    /// Each one's start and key.
    segments: Vec<(Position, &'a Entry)>,
    end: u64,
    /// Oldest first.
    bases: Vec<(&'a str, &'a Manifest)>,
}

impl Line {
    fn terms(&self, of: impl Fn(&Item) -> Option<Term>) -> Option<Term> {
        self.items.iter().filter_map(|(item, _)| of(item)).max()
    }

    fn last_head(&self) -> Option<Term> {
        self.terms(|item| if let Item::Head(term) = item { Some(*term) } else { None })
    }

    /// The timeline that restores follow: the highest that has a head or a segment. Terms only rise from one line to the
    /// next, so this also orders lines without a clock.
    fn timeline(&self) -> Option<Term> {
        self.last_head()
            .max(self.terms(|item| if let Item::Segment { start, .. } = item { Some(start.term) } else { None }))
    }

    /// Takes the last head that was written. Where that is not the latest timeline's, as when only replicas reached the
    /// store, that timeline's segments say where the log ends.
    fn add_head(&mut self, written: Option<(Term, Head)>) {
        let at = written.map_or(Time::MIN_UTC, |(_, head)| head.at);
        let implied = |term| {
            let ends = self.items.iter().filter_map(|(item, _)| match item {
                Item::Segment { start, length } if start.term == term => Some(start.offset.saturating_add(*length)),
                _ => None,
            });
            Some((term, Head { offset: ends.max()?, at }))
        };
        self.head = self.timeline().and_then(|term| written.filter(|(of, _)| *of == term).or_else(|| implied(term)));
    }

    /// Copying a bucket makes every object new, and leaves the times in the manifests as they were.
    fn began(&self) -> Option<Time> {
        self.items.iter().map(|(_, entry)| entry.modified).chain(self.bases.values().map(|base| base.finished_at)).min()
    }

    /// The runs along one timeline's history, in order.
    fn runs(&self, term: Term) -> Vec<Run<'_>> {
        let Some(history) = self.histories.get(&term) else { return Vec::new() };
        let mut longest = BTreeMap::<u64, (Position, u64, &Entry)>::new();
        for (item, entry) in &self.items {
            if let Item::Segment { start, length } = item
                && history.timeline_of(start.offset) == start.term
                && longest.get(&start.offset).is_none_or(|(_, known, _)| known < length)
            {
                longest.insert(start.offset, (*start, *length, entry));
            }
        }
        let mut runs: Vec<Run> = Vec::new();
        for (start, length, entry) in longest.into_values() {
            match runs.last_mut().filter(|run| run.end == start.offset) {
                Some(run) => {
                    run.segments.push((start, entry));
                    run.end += length;
                }
                None => {
                    runs.push(Run { segments: vec![(start, entry)], end: start.offset + length, bases: Vec::new() })
                }
            }
        }
        for run in &mut runs {
            let (begins, ends) = (run.begins(), run.end);
            let fits =
                |base: &Manifest| begins <= base.start && base.stop.offset <= ends && history.includes(base.stop);
            run.bases = self.bases.iter().filter(|(_, base)| fits(base)).map(|(name, base)| (&**name, base)).collect();
            run.bases.sort_by_key(|(_, base)| base.finished_at);
        }
        runs
    }

    /// The runs that lead up to the head. Segments beyond a gap beyond the head are uploads that overtook another.
    fn live_runs(&self) -> Vec<Run<'_>> {
        let Some((term, head)) = self.head else { return Vec::new() };
        let mut runs = self.runs(term);
        runs.retain(|run| run.begins() < head.offset);
        runs
    }

    /// The head, if this run reaches it.
    fn head_of(&self, run: &Run) -> Option<Head> {
        self.head.map(|(_, head)| head).filter(|head| run.end >= head.offset)
    }

    fn window(&self, run: &Run) -> Option<Window> {
        let from = run.bases.first()?.1.finished_at;
        let until = self.head_of(run).map_or(run.segments.last()?.1.modified, |head| head.at);
        Some(Window { from, until: until.max(from) })
    }
}

/// Keys are in order, so a base backup's objects lie together, its manifest first.
fn same_base(one: &(Item, Entry), next: &(Item, Entry)) -> bool {
    one.0.base().is_some() && one.0.base() == next.0.base()
}

impl Run<'_> {
    fn begins(&self) -> u64 {
        self.end.saturating_sub(1) / SEGMENT * SEGMENT - self.segments.len().saturating_sub(1) as u64 * SEGMENT
    }
}

impl Catalog {
    /// Sorts a listing into lines. It restores nothing until the documents are added.
    fn of(entries: Vec<Entry>) -> Self {
        let mut lines = BTreeMap::<CopyId, Vec<(Item, Entry)>>::new();
        for entry in entries {
            if let Some((line, item)) =
                Item::parse(&entry.key).filter(|(_, item)| !matches!(item, Item::Segment { length: 0, .. }))
            {
                lines.entry(line).or_default().push((item, entry));
            }
        }
        let line = |(id, items)| Line { id, items, bases: BTreeMap::new(), histories: BTreeMap::new(), head: None };
        let mut catalog = Self { lines: lines.into_iter().map(line).collect() };
        catalog.order();
        catalog
    }

    /// Puts the oldest line first. A manifest may tell of a later term than the listing did.
    fn order(&mut self) {
        self.lines.sort_by_key(Line::last_term);
    }

    /// Whether no database has written anything.
    pub fn is_empty(&self) -> bool {
        self.lines.is_empty()
    }

    /// Whether both have a line of the same data, as when a Database has taken back another's volumes.
    pub fn shares_a_line(&self, other: &Self) -> bool {
        self.lines.iter().any(|line| other.lines.iter().any(|other| other.id == line.id))
    }

    /// How many objects it has.
    pub fn len(&self) -> usize {
        self.lines.iter().map(|line| line.items.len()).sum()
    }

    /// When its database last wrote to it.
    pub fn last_written(&self) -> Option<Time> {
        let snapshots = self.lines.iter().flat_map(Line::lone_bases).map(|(_, base)| base.finished_at);
        self.lines.iter().filter_map(|line| line.head.map(|(_, head)| head.at)).chain(snapshots).max()
    }

    /// When its newest object was stored, by the store's clock.
    pub fn last_modified(&self) -> Option<Time> {
        self.lines.iter().flat_map(|line| &line.items).map(|(_, entry)| entry.modified).max()
    }

    /// Forgets every base backup but this one.
    pub fn keep_only(&mut self, base: &str) {
        self.lines.iter_mut().for_each(|line| line.bases.retain(|name, _| name == base));
    }

    /// The newest base backup, if it was completed and is no longer whole. A restore passes over it.
    pub fn damaged(&self) -> Option<&str> {
        let line = self.lines.last()?;
        let newest = line
            .items
            .iter()
            .rev()
            .find_map(|(item, _)| if let Item::Manifest(name) = item { Some(name) } else { None });
        newest.filter(|name| !line.bases.contains_key(*name)).map(String::as_str)
    }

    /// What can be restored, latest first.
    pub fn windows(&self) -> Vec<Window> {
        let of = |line: &Line| match line.is_chained() {
            true => line.chain_windows(),
            false => line.live_runs().iter().filter_map(|run| line.window(run)).collect(),
        };
        self.lines.iter().flat_map(of).rev().collect()
    }

    /// The latest line, if a base backup and unbroken log lead to its head.
    pub fn covered(&self) -> Option<&CopyId> {
        let line = self.lines.last()?;
        if line.is_chained() {
            return line.chain_to_end().map(|_| &line.id);
        }
        let whole = line.live_runs().last().is_some_and(|run| !run.bases.is_empty() && line.head_of(run).is_some());
        whole.then_some(&line.id)
    }
}
