use std::collections::BTreeMap;

use proptest::{prelude::*, test_runner::RngSeed};
use shoal_api::{Engine, Goal, Point};

use super::*;
use crate::layout::FORMAT;

pub(super) fn at(second: i64) -> Time {
    Time::from_timestamp_secs(1_800_000_000 + second).unwrap()
}

fn place(term: u32, segment: u64) -> Position {
    Position { term: Term(term), offset: segment * SEGMENT }
}

/// An archive on paper. Segment `n` is written at second `10 n + 9`.
#[derive(Clone, Debug, Default)]
pub(super) struct Paper {
    pub(super) entries: BTreeMap<String, Entry>,
    pub(super) manifests: BTreeMap<String, Manifest>,
    pub(super) heads: BTreeMap<String, Head>,
    histories: BTreeMap<String, History>,
    pub(super) line: u32,
}

impl Paper {
    pub(super) fn id(&self) -> CopyId {
        CopyId::new("orders-1", self.line)
    }

    pub(super) fn put(&mut self, item: Item, second: i64) -> String {
        let key = item.key(&self.id());
        self.entries.insert(key.clone(), Entry { key: key.clone(), size: 7, modified: at(second) });
        key
    }

    fn segment(&mut self, term: u32, number: u64) -> String {
        self.put(Item::Segment { start: place(term, number), length: SEGMENT }, number as i64 * 10 + 9)
    }

    fn log(&mut self, term: u32, numbers: std::ops::Range<u64>) -> &mut Self {
        numbers.clone().for_each(|number| _ = self.segment(term, number));
        let second = numbers.end as i64 * 10 - 1;
        let key = self.put(Item::Head(Term(term)), second);
        self.heads.insert(key, Head { offset: numbers.end * SEGMENT, at: at(second) });
        self
    }

    fn branch(&mut self, term: u32, from: &[Position]) -> &mut Self {
        let key = self.put(Item::History(Term(term)), from.last().unwrap().offset.div_ceil(SEGMENT) as i64 * 10);
        self.histories.insert(key, History { term: Term(term), branches: from.to_vec() });
        self
    }

    /// A backup that needs only segment `number`, and ends at second `10 number + 5`.
    fn base(&mut self, term: u32, number: u64) -> &mut Self {
        let (name, second) = (format!("b{number:03}"), number as i64 * 10 + 5);
        self.put(Item::Data(name.clone(), 1), second);
        let key = self.put(Item::Manifest(name), second);
        let (start, version) = (number * SEGMENT + 40, "17.10".parse().unwrap());
        let stop = Position { term: Term(term), offset: start + 100 };
        let (engine, finished_at) = (Engine::PostgreSQL, at(second));
        self.manifests.insert(
            key,
            Manifest {
                format: FORMAT,
                engine,
                version,
                finished_at,
                start,
                stop,
                size: 1,
                objects: vec![7],
                memory: None,
                has_contents: false,
            },
        );
        self
    }

    pub(super) fn lose(&mut self, part: &str) -> &mut Self {
        self.entries.retain(|key, _| !key.contains(part));
        self
    }

    pub(super) fn catalog(&self) -> Catalog {
        let mut catalog = Catalog::of(self.entries.values().cloned().collect());
        for line in &mut catalog.lines {
            line.histories.insert(Term::FIRST, History::parse(Term::FIRST, ""));
            let (mut manifests, mut head) = (Vec::new(), None);
            for (item, entry) in &line.items {
                match item {
                    Item::Manifest(name) => manifests.push((name.clone(), self.manifests[&entry.key].clone())),
                    Item::History(term) => _ = line.histories.insert(*term, self.histories[&entry.key].clone()),
                    Item::Head(term) => head = Some((*term, self.heads[&entry.key])),
                    _ => {}
                }
            }
            line.add_head(head);
            line.add_bases(manifests);
        }
        catalog.order();
        catalog
    }

    /// The base backup and the segments, as `timeline:number`.
    fn way(&self, goal: Goal) -> Result<String, String> {
        let plan = self.catalog().plan(&goal)?;
        let number = |digits| u64::from_str_radix(digits, 16).unwrap();
        let segments = plan.segments.iter().map(|(name, _)| format!(" {}:{}", number(&name[..8]), number(&name[16..])));
        Ok(plan.base + &segments.collect::<String>())
    }

    pub(super) fn windows(&self) -> Vec<(i64, i64)> {
        let second = |time: Time| (time - at(0)).num_seconds();
        self.catalog().windows().iter().map(|window| (second(window.from), second(window.until))).collect()
    }

    pub(super) fn pruned(&self, horizon: i64, running: &[String]) -> Self {
        let mut left = self.clone();
        let retention = Retention { horizon: at(horizon), hourly_horizon: at(100), running, asked: at(10_000) };
        for key in self.catalog().expired(&retention) {
            left.entries.remove(&key);
        }
        left
    }
}

pub(super) fn time(second: i64) -> Goal {
    Goal { time: Some(at(second)), point: None }
}

#[test]
fn a_timeline_whose_head_is_missing_is_followed_or_refused_and_never_left_out() {
    let mut paper = Paper::default();
    paper.log(1, 0..2).base(1, 0).branch(2, &[place(1, 2)]).log(2, 2..4).lose("00000002.head");
    assert_eq!(paper.way(Goal::default()).unwrap(), "b000 1:0 1:1 2:2 2:3");
    assert!(paper.lose("00000002.history").way(Goal::default()).is_err());
}

#[test]
fn a_copy_of_the_bucket_restores_to_the_same_times() {
    let mut paper = Paper::default();
    paper.log(1, 0..3).base(1, 0).entries.values_mut().for_each(|entry| entry.modified = at(9000));
    assert_eq!(paper.way(Goal { time: Some(at(15)), point: None }).unwrap(), "b000 1:0 1:1 1:2");
}

#[test]
fn a_restore_crosses_a_failover_and_leaves_out_what_the_old_leader_wrote_alone() {
    let mut paper = Paper::default();
    let branch = Position { term: Term(1), offset: 3 * SEGMENT + 512 };
    paper.base(1, 1).base(1, 4).log(1, 1..6).branch(3, &[branch]).log(3, 3..5);
    assert_eq!(paper.way(Goal::default()).unwrap(), "b001 1:1 1:2 3:3 3:4");
    assert_eq!(paper.windows(), [(15, 49)]);
    let point = Point { line: paper.id(), position: place(1, 6) };
    assert_eq!(paper.way(Goal { point: Some(point), time: None }).unwrap(), "b004 1:4 1:5");
}

#[test]
fn a_time_gets_the_last_backup_before_it_or_the_windows_that_exist() {
    let mut paper = Paper::default();
    paper.base(1, 1).base(1, 3).log(1, 1..5);
    assert_eq!(paper.way(time(34)).unwrap(), "b001 1:1 1:2 1:3 1:4");
    assert_eq!(paper.way(time(35)).unwrap(), "b003 1:3 1:4");
    for outside in [14, 50] {
        let refusal = paper.way(time(outside)).unwrap_err();
        assert!(refusal.contains("from 2027-01-15T08:00:15.000Z to 2027-01-15T08:00:49.000Z"), "{refusal}");
    }
}

#[test]
fn a_missing_segment_is_never_taken_for_the_end() {
    for lost in ["00000003.zst", "00000005.zst"] {
        let mut paper = Paper::default();
        paper.base(1, 1).log(1, 1..6).lose(lost);
        assert!(paper.way(Goal::default()).unwrap_err().contains("unbroken log"), "{lost}");
        assert_eq!(paper.catalog().covered(), None);
        assert!(paper.way(time(55)).is_err() && paper.way(time(25)).is_ok());
    }
}

#[test]
fn a_gap_shrinks_the_window_until_a_backup_follows_it() {
    let mut paper = Paper::default();
    paper.base(1, 1).log(1, 1..3).log(1, 5..7);
    assert_eq!((paper.windows(), paper.catalog().covered()), (vec![(15, 29)], None));
    paper.base(1, 6);
    assert_eq!((paper.windows(), paper.catalog().covered()), (vec![(65, 69), (15, 29)], Some(&paper.id())));
}

#[test]
fn an_upload_that_overtook_another_is_no_gap() {
    let mut paper = Paper::default();
    paper.base(1, 1).log(1, 1..3);
    paper.segment(1, 3);
    paper.segment(1, 5);
    assert_eq!(paper.way(Goal::default()).unwrap(), "b001 1:1 1:2 1:3");
}

#[test]
fn a_backup_is_not_offered_without_all_its_objects_and_its_log() {
    let mut paper = Paper::default();
    paper.base(1, 1).base(1, 2).base(1, 3).base(1, 4).log(1, 1..4).lose("b003/backup.json").lose("b002/data");
    assert_eq!(paper.way(Goal::default()).unwrap(), "b001 1:1 1:2 1:3");
    assert_eq!(paper.lose("b001").way(Goal::default()).unwrap_err(), "the archive holds no complete backup");
}

#[test]
fn the_line_before_a_restore_in_place_stays_recoverable_to_its_last_byte() {
    let mut paper = Paper::default();
    paper.base(1, 1).log(1, 1..3);
    for length in [900, 500] {
        paper.put(Item::Segment { start: place(1, 3), length }, 40);
    }
    paper.heads.values_mut().for_each(|head| *head = Head { offset: 3 * SEGMENT + 900, at: at(40) });
    paper.line = 1;
    paper.branch(3, &[place(1, 5)]).base(3, 6).log(3, 5..8);
    assert_eq!(paper.windows(), [(65, 79), (15, 40)]);
    let before = paper.catalog().plan(&time(38)).unwrap();
    assert!(before.is_complete && before.segments[2].1.ends_with("-000384.zst.age"), "{before:?}");
    assert!(paper.way(time(60)).is_err());
    assert_eq!(paper.way(Goal::default()).unwrap(), "b006 3:6 3:7");
    assert_eq!(paper.pruned(64, &[]).entries, paper.entries);
    assert_eq!(paper.pruned(65, &[]).windows(), [(65, 79)]);
}

#[test]
fn retention_keeps_the_window_the_last_good_backup_and_what_is_not_shoals() {
    let mut paper = Paper::default();
    paper.base(1, 1).base(1, 3).base(1, 5).log(1, 0..7);
    let foreign = format!("{}/log/notes.txt", paper.id());
    paper.entries.insert(foreign.clone(), Entry { key: foreign.clone(), size: 1, modified: at(0) });
    assert_eq!(paper.pruned(54, &[]).windows(), [(35, 69)]);
    let last = paper.pruned(9000, &[]);
    assert_eq!(last.way(Goal::default()).unwrap(), "b005 1:5 1:6");
    assert_eq!(last.entries.len(), 6);
    assert!(last.entries.contains_key(&foreign) && !last.catalog().everything().contains(&foreign));
    assert_eq!(paper.lose("b005/data").pruned(9000, &[]).windows(), [(35, 69)]);
}

#[test]
fn an_abandoned_backup_goes_and_a_running_one_stays() {
    let mut paper = Paper::default();
    paper.base(1, 1).base(1, 2).base(1, 3).log(1, 0..4).lose("b002/backup.json").lose("b003/backup.json");
    let left = paper.pruned(9000, &["b003".into()]);
    let gone: Vec<_> = paper.entries.keys().filter(|key| !left.entries.contains_key(*key)).collect();
    assert_eq!(gone, ["orders-1.00000000/base/b002/data-00001.tar.zst.age"]);
}

#[test]
fn an_unfinished_final_backup_stays_until_it_has_been_silent_for_a_day() {
    let mut paper = Paper::default();
    let dead = paper.put(Item::Data("a-final".into(), 1), -90_000);
    paper.put(Item::Data("b-final".into(), 1), -90_000);
    paper.put(Item::Data("b-final".into(), 2), 10);
    let left = paper.pruned(9000, &[]);
    assert_eq!(Vec::from_iter(paper.entries.keys().filter(|key| !left.entries.contains_key(*key))), [&dead]);
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 400, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

    /// Whatever is damaged, and wherever the listing ends.
    #[test]
    fn pruning_takes_nothing_from_the_horizon_on(
        bases in prop::collection::btree_set(0..20u64, 0..6),
        fork in 1..20u64,
        lost in prop::collection::vec(any::<prop::sample::Index>(), 0..3),
        listed in any::<prop::sample::Index>(),
        whole_listing in any::<bool>(),
        horizon in 0..220i64,
    ) {
        let mut paper = Paper::default();
        bases.iter().for_each(|number| _ = paper.base(if *number < fork { 1 } else { 2 }, *number));
        paper.log(1, 0..fork + 1).branch(2, &[Position { offset: fork * SEGMENT + 8, ..place(1, 0) }]).log(2, fork..21);
        for index in lost {
            let key = paper.entries.keys().nth(index.index(paper.entries.len())).unwrap().clone();
            paper.entries.remove(&key);
        }
        let mut seen = paper.clone();
        if !whole_listing {
            seen.entries = seen.entries.into_iter().take(listed.index(paper.entries.len())).collect();
        }
        let (kept, mut after) = (seen.pruned(horizon, &[]), paper.clone());
        after.entries.retain(|key, _| kept.entries.contains_key(key) || !seen.entries.contains_key(key));
        for goal in (horizon..220).step_by(3).map(time).chain([Goal::default()]) {
            prop_assert_eq!(after.way(goal.clone()).ok(), paper.way(goal).ok());
        }
    }
}
