use proptest::{prelude::*, test_runner::RngSeed};
use shoal_api::{Engine, Goal, Point};

use super::{
    tests::{Paper, at, time},
    *,
};
use crate::layout::{FORMAT, HOURLY};

/// Here an offset is also the second at which it was written.
impl Paper {
    fn snapshot(&mut self, engine: Engine, term: u32, offset: u64) -> &mut Self {
        self.snapshot_ending("", engine, term, offset)
    }

    fn snapshot_ending(&mut self, suffix: &str, engine: Engine, term: u32, offset: u64) -> &mut Self {
        let (name, second) = (format!("s{offset:03}{suffix}"), offset as i64);
        self.put(Item::Data(name.clone(), 1), second);
        let key = self.put(Item::Manifest(name), second);
        let (version, stop) = ("8.0".parse().unwrap(), Position { term: Term(term), offset });
        let (finished_at, objects) = (at(second), vec![7]);
        let manifest = Manifest {
            format: FORMAT,
            engine,
            version,
            finished_at,
            start: offset,
            stop,
            size: 1,
            objects,
            memory: None,
            has_contents: false,
        };
        self.manifests.insert(key, manifest);
        self
    }

    fn head(&mut self, term: u32, offset: u64) -> &mut Self {
        let key = self.put(Item::Head(Term(term)), offset as i64);
        self.heads.insert(key, Head { offset, at: at(offset as i64) });
        self
    }

    fn mongodb(bases: &[u64], stretches: &[(u64, u64)], head: u64) -> Self {
        let mut paper = Self::default();
        bases.iter().for_each(|offset| _ = paper.snapshot(Engine::MongoDB, 2, *offset));
        stretches.iter().for_each(|&(from, to)| _ = paper.put(Item::Stretch { from, to }, to as i64));
        paper.head(3, head);
        paper
    }

    /// The base backup and the end of each stretch.
    fn route(&self, goal: Goal) -> Option<String> {
        let plan = self.catalog().plan(&goal).ok()?;
        let ends = plan.segments.iter().map(|(_, key)| match Item::parse(key) {
            Some((_, Item::Stretch { to, .. })) => format!(" {to}"),
            other => panic!("{other:?}"),
        });
        Some(plan.base + &ends.collect::<String>())
    }

    fn point(&self, offset: u64) -> Goal {
        Goal { time: None, point: Some(Point { line: self.id(), position: Position { term: Term(9), offset } }) }
    }
}

#[test]
fn each_snapshot_is_a_window_wherever_the_head_is() {
    for head in [None, Some(10), Some(30), Some(50)] {
        let mut paper = Paper::default();
        paper.snapshot(Engine::Valkey, 1, 10).snapshot(Engine::Valkey, 4, 30);
        head.into_iter().for_each(|offset| _ = paper.head(4, offset));
        assert_eq!(paper.windows(), [(30, 30), (10, 10)], "{head:?}");
        assert_eq!(paper.catalog().covered(), Some(&paper.id()));
        assert_eq!(paper.route(Goal::default()).unwrap(), "s030");
        assert_eq!(paper.route(paper.point(10)).unwrap(), "s010");
        assert_eq!((paper.route(paper.point(20)), paper.route(time(20))), (None, None));
        assert_eq!(paper.lose("s030/data").route(Goal::default()).unwrap(), "s010");
        assert_eq!((paper.catalog().damaged(), paper.route(paper.point(30))), (Some("s030"), None));
    }
}

#[test]
fn lines_of_snapshots_are_ordered_by_term_and_keep_the_last_good_one() {
    let mut paper = Paper::default();
    paper.line = 7;
    paper.snapshot(Engine::Redis, 1, 10).snapshot(Engine::Redis, 2, 20).head(2, 20);
    paper.line = 1;
    paper.snapshot(Engine::Redis, 3, 30).snapshot(Engine::Redis, 3, 40);
    assert_eq!(paper.catalog().covered(), Some(&paper.id()));
    for (horizon, left) in [(5, &[40, 30, 20, 10][..]), (25, &[40, 30, 20]), (39, &[40, 30]), (9000, &[40])] {
        let found: Vec<i64> = paper.pruned(horizon, &[]).windows().iter().map(|(from, _)| *from).collect();
        assert_eq!(found, left, "{horizon}");
    }
    assert_eq!(paper.lose("s040/data").pruned(9000, &[]).windows(), [(30, 30)]);
}

#[test]
fn an_outdated_hourly_snapshot_goes_unless_it_is_the_last_or_the_retention_needs_it() {
    let mut paper = Paper::default();
    for (suffix, second) in [("", 10), (HOURLY, 20), ("", 30), (HOURLY, 40), (HOURLY, 110), (HOURLY, 120)] {
        paper.snapshot_ending(suffix, Engine::Valkey, 1, second);
    }
    let left = |paper: &Paper, horizon| Vec::from_iter(paper.pruned(horizon, &[]).windows().iter().map(|(at, _)| *at));
    assert_eq!(left(&paper, 5), [120, 110, 30, 10]);
    assert_eq!(left(&paper, 25), [120, 110, 30, 20]);
    assert_eq!(left(paper.lose("s110-hourly/data").lose("s120"), 5), [40, 30, 10]);
}

#[test]
fn stretches_lead_from_a_backup_to_the_end_unless_they_leave_a_hole() {
    let check = |bases: &[u64], stretches: &[(u64, u64)], head, route: Option<&str>, windows: &[(i64, i64)]| {
        let paper = Paper::mongodb(bases, stretches, head);
        assert_eq!(paper.route(Goal::default()).as_deref(), route, "{bases:?} {stretches:?}");
        assert_eq!(paper.catalog().covered().is_some(), route.is_some(), "{bases:?} {stretches:?}");
        assert_eq!(paper.windows(), windows, "{bases:?} {stretches:?}");
    };
    check(&[15], &[(0, 10), (10, 20), (20, 30)], 30, Some("s015 20 30"), &[(15, 30)]);
    check(&[10], &[(0, 10), (10, 20), (12, 18), (15, 30)], 30, Some("s010 20 30"), &[(10, 30)]);
    check(&[10], &[(10, 20), (20, 30)], 20, Some("s010 20 30"), &[(10, 20)]);
    check(&[15], &[(10, 20), (21, 30)], 30, None, &[(15, 20)]);
    check(&[15, 25], &[(10, 20), (21, 30)], 30, Some("s025 30"), &[(25, 30), (15, 20)]);
    check(&[15], &[(10, 20)], 30, None, &[(15, 20)]);
    check(&[15], &[], 30, None, &[(15, 15)]);
    check(&[5], &[(10, 20)], 20, None, &[(5, 5)]);
    check(&[15, 25], &[(10, 20)], 20, Some("s025"), &[(25, 25), (15, 20)]);
    check(&[], &[(10, 20)], 20, None, &[]);
}

#[test]
fn a_point_or_a_time_gets_the_last_backup_before_it() {
    let paper = Paper::mongodb(&[15, 25], &[(0, 10), (10, 20), (20, 30), (30, 40)], 40);
    for (goal, route) in [
        (paper.point(14), None),
        (paper.point(15), Some("s015")),
        (paper.point(22), Some("s015 20 30")),
        (paper.point(30), Some("s025 30")),
        (paper.point(41), None),
        (time(14), None),
        (time(24), Some("s015 20 30 40")),
        (time(40), Some("s025 30 40")),
        (time(41), None),
    ] {
        assert_eq!(paper.route(goal.clone()).as_deref(), route, "{goal:?}");
    }
    assert_eq!(paper.catalog().plan(&paper.point(22)).unwrap().end, 22);
    assert!(paper.catalog().plan(&time(40)).unwrap().is_complete);
    assert_eq!(paper.entries.len() - paper.pruned(26, &[]).entries.len(), 4);
    assert_eq!(paper.entries.len() - paper.pruned(26, &["s050".into()]).entries.len(), 2);
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 400, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

    #[test]
    fn pruning_stretches_takes_nothing_from_the_horizon_on(
        bases in prop::collection::vec(0..100u64, 0..6),
        stretches in prop::collection::vec((0..100u64, 1..25u64), 0..20),
        head in 0..125u64,
        horizon in 0..125i64,
    ) {
        let stretches: Vec<_> = stretches.into_iter().map(|(from, length)| (from, from + length)).collect();
        let paper = Paper::mongodb(&bases, &stretches, head);
        let after = paper.pruned(horizon, &[]);
        for goal in (horizon..125).step_by(3).map(time).chain([Goal::default()]) {
            prop_assert_eq!(after.route(goal.clone()), paper.route(goal));
        }
    }
}
