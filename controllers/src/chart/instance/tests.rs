use proptest::prelude::*;
use serde_json::{Value, json};
use shoal_api::{ChartIdentity, ChartService, ChartServiceSpec, InstanceStatus, ReleaseFailure, Span, Time};

use super::{
    decide::{Judgement, Seen, Step, decide, judge},
    drift,
    readiness::{Readiness, readiness},
    release::{Chart, Info, Release, State},
    values::Wanted,
};
use crate::{chart::Values, runtime::Note};

fn values(value: Value) -> Values {
    value.as_object().unwrap().clone()
}

fn chart() -> ChartIdentity {
    ChartIdentity { name: "cache".into(), version: "1.0.0".into(), digest: "d".into() }
}

fn wish(asked: Value, overrides: Value, retry: Option<&str>) -> Wanted {
    let service = ChartService::new("cache", ChartServiceSpec { overrides: values(overrides), ..Default::default() });
    Wanted::new(&service, &chart(), values(asked), retry)
}

struct Case {
    release: Option<Release>,
    wanted: Result<Wanted, Note>,
    waits: Option<&'static str>,
    may_adopt: bool,
    status: InstanceStatus,
}

impl Case {
    /// Revision 3 is what the object asks for, and revision 2 was the last to be ready.
    fn new() -> Self {
        let wanted = wish(json!({"size": 2}), json!({"port": 1}), None);
        let release = Release {
            revision: 3,
            info: Info { status: State::Deployed, description: "a hook failed".into() },
            chart: Chart { metadata: chart(), values: Some(values(json!({"size": 1, "port": 1}))) },
            config: Some(values(json!({"size": 2}))),
            service: Some("cache".into()),
            made_from: Some(wanted.digest.clone()),
            ..Default::default()
        };
        let status = InstanceStatus { ready_revision: Some(2), ..Default::default() };
        Self { release: Some(release), wanted: Ok(wanted), waits: None, may_adopt: false, status }
    }

    fn with(mut self, change: impl FnOnce(&mut Self)) -> Self {
        change(&mut self);
        self
    }

    fn release(self, change: impl FnOnce(&mut Release)) -> Self {
        self.with(|case| change(case.release.as_mut().unwrap()))
    }

    fn state(self, state: State) -> Self {
        self.release(|release| release.info.status = state)
    }

    fn asking(self, asked: Value, retry: Option<&str>) -> Self {
        self.with(|case| case.wanted = Ok(wish(asked, json!({"port": 1}), retry)))
    }

    fn failed(self) -> Self {
        let failure =
            ReleaseFailure { attempt: self.wanted.clone().unwrap().attempt, revision: 3, message: "why".into() };
        self.with(|case| case.status.failure = Some(failure))
    }

    /// The next revision, which Shoal has not labelled.
    fn followed(self, state: State) -> Self {
        self.release(|release| (release.revision, release.made_from) = (release.revision + 1, None)).state(state)
    }

    fn foreign(self, may_adopt: bool) -> Self {
        self.release(|release| (release.service, release.made_from) = (None, None))
            .with(|case| case.may_adopt = may_adopt)
    }

    fn seen(&self) -> Seen<'_> {
        Seen {
            service: "cache",
            timeout: Span::seconds(60),
            release: self.release.as_ref(),
            wanted: &self.wanted,
            waits: self.waits,
            may_adopt: self.may_adopt,
            status: &self.status,
        }
    }

    fn step(&self) -> String {
        match decide(&self.seen()) {
            Step::Release(_) => "release".into(),
            Step::Reinstall(_) => "reinstall".into(),
            Step::Adopt(..) => "adopt".into(),
            Step::Forget(_) => "forget".into(),
            Step::Fail(failure) => format!("fail {}: {}", failure.revision, failure.message),
            Step::RollBack(_, good) => format!("roll back to {good}"),
            Step::Keep(None) => "settled".into(),
            Step::Keep(Some(verdict)) => format!("keep {}: {}", verdict.note().reason, verdict.note().message),
            Step::Leave(verdict) => format!("leave {}: {}", verdict.note().reason, verdict.note().message),
        }
    }
}

#[test]
fn each_state_of_a_release_has_its_step() {
    let (new, changed) = (Case::new, || Case::new().asking(json!({"size": 3}), None));
    let waiting = |case: &mut Case| case.waits = Some("Database orders is not ready");
    let never_installed = || {
        let failed = new().state(State::Failed).failed().release(|release| release.has_only_failed = true);
        failed.with(|case| case.status.ready_revision = None)
    };
    let cases = [
        (never_installed(), "keep Failed"),
        (never_installed().asking(json!({"size": 2}), Some("again")), "reinstall"),
        (never_installed().asking(json!({"size": 3}), None), "reinstall"),
        (never_installed().asking(json!({"size": 3}), None).release(|one| one.has_only_failed = false), "release"),
        (new(), "settled"),
        (new().with(|case| case.release = None), "release"),
        (new().with(|case| case.release = None).with(waiting), "keep Dependency"),
        (new().foreign(false).state(State::Uninstalled), "release"),
        (changed(), "release"),
        (changed().with(waiting), "keep Dependency"),
        (new().with(waiting), "settled"),
        (new().with(|case| case.wanted = Err(Note::new("NoChart", ""))), "keep NoChart"),
        (new().asking(json!({"size": 2, "port": 9}), None), "settled"),
        (new().asking(json!({"size": 2}), Some("again")), "settled"),
        (new().followed(State::Deployed), "release"),
        (new().state(State::PendingUpgrade), "forget"),
        (new().followed(State::PendingUpgrade), "leave Busy"),
        (new().followed(State::PendingRollback), "leave Busy"),
        (new().failed().followed(State::PendingRollback), "forget"),
        (new().state(State::Failed), "fail 3: a hook failed"),
        (new().state(State::Failed).failed(), "roll back to 2"),
        (new().failed(), "roll back to 2"),
        (new().state(State::Failed).failed().with(|case| case.status.ready_revision = None), "keep Failed"),
        (new().failed().followed(State::Deployed), "keep RolledBack"),
        (new().failed().followed(State::Failed), "keep RollbackFailed"),
        (new().failed().followed(State::Deployed).asking(json!({"size": 3}), None), "release"),
        (new().failed().followed(State::Deployed).asking(json!({"size": 2}), Some("again")), "release"),
        (new().state(State::Failed).failed().asking(json!({"size": 2}), Some("again")), "release"),
        (new().failed().followed(State::Deployed).release(|one| one.made_from = Some("other".into())), "release"),
        (new().foreign(false), "leave NameTaken: a Helm release"),
        (new().foreign(true), "adopt"),
        (new().foreign(true).release(|one| one.service = Some("queue".into())), "leave NameTaken: ChartService queue"),
        (new().foreign(true).release(|one| one.chart.metadata.version = "2.0.0".into()), "leave NotAdopted"),
        (new().foreign(true).state(State::Failed), "leave NotAdopted"),
        (changed().foreign(true), "leave NotAdopted: the release has other values"),
    ];
    for (index, (case, wanted)) in cases.iter().enumerate() {
        assert!(case.step().starts_with(wanted), "case {index}: {}, not {wanted}", case.step());
    }
}

#[test]
fn only_an_upgrade_that_never_came_up_is_rolled_back() {
    for (good, is_ready, seconds, wanted) in [
        (Some(2), true, 0, "Proven(Ready"),
        (Some(2), true, 600, "Proven(Ready"),
        (Some(2), false, 59, "Stands(Waiting"),
        (Some(2), false, 60, "Failed"),
        (None, false, 60, "Stands(Stalled"),
        (Some(3), false, 600, "Stands(Waiting"),
        (Some(3), true, 600, "Stands(Ready"),
    ] {
        let case = Case::new().with(|case| case.status.ready_revision = good);
        let (release, now) = (case.release.as_ref().unwrap(), Time::from_timestamp(seconds, 0).unwrap());
        let judgement: Judgement =
            judge(&case.seen(), release, None, (!is_ready).then(|| "down".into()), release.since, now);
        assert!(format!("{judgement:?}").starts_with(wanted), "{good:?} {is_ready} {seconds}: {judgement:?}");
    }
}

fn any_values() -> impl Strategy<Value = Value> {
    let map = |inner| prop::collection::btree_map("[ab]", inner, 0..3).prop_map(|map| json!(map));
    let leaf = prop_oneof![Just(Value::Null), Just(json!([1])), (0..3).prop_map(Value::from)];
    map(leaf.prop_recursive(3, 8, 2, map).boxed())
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: proptest::test_runner::RngSeed::Fixed(9), ..Default::default() })]

    #[test]
    fn no_values_beat_an_override(asked in any_values(), overrides in any_values()) {
        fn holds(found: &Value, over: &Value) -> bool {
            match over.as_object().filter(|fields| !fields.is_empty()) {
                Some(fields) => fields.iter().all(|(key, field)| found.get(key).is_some_and(|found| holds(found, field))),
                None => found == over,
            }
        }
        let found = Value::from(wish(asked, overrides.clone(), None).values);
        prop_assert!(overrides == json!({}) || holds(&found, &overrides), "{found}");
    }
}

#[test]
fn the_values_that_lost_are_named() {
    let asked = json!({"image": {"tag": "x", "pull": "Always"}, "limits": null, "port": 1, "size": 2});
    let wanted = wish(asked, json!({"image": {"tag": "y", "name": "z"}, "limits": {"cpu": 1}, "port": 1}), None);
    assert_eq!(wanted.overridden, ["image.tag", "limits"]);
    assert_eq!(wanted.values["image"], json!({"tag": "y", "pull": "Always", "name": "z"}));
}

#[test]
fn no_global_at_another_depth_beats_an_override() {
    let (top, nested) =
        (json!({"global": {"image": {"registry": "ours"}}}), json!({"sub": {"global": {"tier": "ours"}}}));
    for (asked, overrides, lost) in [
        (json!({"sub": {"global": 1}}), &top, vec!["sub.global"]),
        (json!({"sub": {"sub": {"global": {"image": "x"}}}}), &top, vec!["sub.sub.global.image"]),
        (json!({"sub": {"global": {"image": {"registry": "x", "tag": "y"}}}}), &top, vec!["sub.global.image.registry"]),
        (json!({"global": {"tier": "x", "other": 1}}), &nested, vec!["global.tier"]),
        (json!({"server": {"global": {"interval": "1m"}}}), &top, vec![]),
    ] {
        assert_eq!(wish(asked.clone(), overrides.clone(), None).overridden, lost, "{asked}");
    }
}

#[test]
fn helm_gets_characters_that_yaml_would_change_as_escapes() {
    let wanted = wish(json!({"a": "é\u{7f}\u{85}\u{2028}"}), json!({}), None);
    assert_eq!(wanted.as_yaml(), r#"{"a":"é\u007f\u0085\u2028"}"#);
}

#[test]
fn large_integers_reach_helm_as_integers() {
    let asked = json!({"a.b,c=": [{"bytes": 268435456}, [-1000000]], "port": 999999, "text": "268435456", "x": 1.5e9});
    let flags = wish(asked, json!({}), None).integer_flags();
    assert_eq!(flags, [r"--set=a\.b\,c\=[0].bytes=268435456", r"--set=a\.b\,c\=[1][0]=-1000000"]);
}

#[test]
fn drift_is_a_difference_in_what_the_chart_sets() {
    for (wanted, found, conforms) in [
        (json!({"a": 1}), json!({"a": 1, "b": 2}), true),
        (json!({"a": 1}), json!({"a": 2}), false),
        (json!({"a": 1}), json!({}), false),
        (json!({"a": null, "b": {}, "c": [], "d": false, "e": ""}), json!({}), true),
        (json!({"replicas": 0}), json!({"replicas": 1}), false),
        (json!({"a": [{"name": "x"}]}), json!({"a": [{"name": "sidecar"}, {"name": "x", "more": 1}]}), true),
        (json!({"a": [{"name": "x", "image": "1"}]}), json!({"a": [{"name": "x", "image": "2"}]}), false),
        (json!({"args": ["a", "b"]}), json!({"args": ["b", "a"]}), false),
        (json!({"cpu": 0.5, "memory": "1024Mi"}), json!({"cpu": "500m", "memory": "1Gi"}), true),
        (json!({"memory": "1.1Gi"}), json!({"memory": "1181116006400m"}), true),
        (json!({"memory": "1.2Gi"}), json!({"memory": "1181116006400m"}), false),
        (json!({"cpu": 1}), json!({"cpu": "2"}), false),
        (json!({"kind": "Secret", "stringData": {"a": "hi"}}), json!({"kind": "Secret", "data": {"a": "aGk="}}), true),
        (json!({"kind": "Secret", "stringData": {"a": "ho"}}), json!({"kind": "Secret", "data": {"a": "aGk="}}), false),
    ] {
        assert_eq!(drift::conforms(&found, &wanted), conforms, "{wanted} in {found}");
    }
}

#[test]
fn a_manifest_is_read_as_kubernetes_reads_it() {
    let manifest =
        "---\n# empty\n---\nkind: List\nitems:\n- metadata: {name: a, labels: null}\n  mode: 1\n  mode: 0644\n---\n7\n";
    let objects = drift::parse(manifest, "sessions", "shop").unwrap();
    assert_eq!((objects.len(), &objects[0]["mode"]), (1, &json!(0o644)));
    assert_eq!(objects[0]["metadata"]["labels"]["app.kubernetes.io/managed-by"], "Helm");
    assert_eq!(objects[0]["metadata"]["annotations"]["meta.helm.sh/release-name"], "sessions");
}

#[test]
fn a_workload_is_ready_once_all_its_pods_are_new_and_ready() {
    let counts = |all: u8, updated: u8, ready: u8| json!({"observedGeneration": 2, "replicas": all, "updatedReplicas": updated, "availableReplicas": ready, "readyReplicas": ready});
    let says = |kind, status| json!({"conditions": [{"type": kind, "status": status}]});
    for (kind, status, wanted) in [
        ("apps/v1 Deployment", counts(2, 2, 2), Some(true)),
        ("apps/v1 Deployment", counts(3, 2, 2), Some(false)),
        ("apps/v1 Deployment", counts(2, 2, 1), Some(false)),
        ("apps/v1 StatefulSet", counts(2, 2, 2), Some(true)),
        ("apps/v1 StatefulSet", counts(2, 1, 2), Some(false)),
        ("apps/v1 DaemonSet", json!({}), Some(false)),
        ("batch/v1 Job", says("Complete", "True"), Some(true)),
        ("batch/v1 Job", says("Failed", "True"), Some(false)),
        ("shoal.dev/v1alpha1 Database", json!({"observedGeneration": -1}), Some(false)),
        ("shoal.dev/v1alpha1 Database", says("Ready", "False"), Some(false)),
        ("shoal.dev/v1alpha1 Database", says("Ready", "True"), Some(true)),
        ("v1 Service", json!({}), None),
    ] {
        let (version, kind) = kind.split_once(' ').unwrap();
        let object = json!({"apiVersion": version, "kind": kind, "metadata": {"generation": 2}, "spec": {"replicas": 2}, "status": status});
        let found = readiness(&object);
        assert_eq!((found != Readiness::Silent).then_some(found == Readiness::Ready), wanted, "{object}");
    }
}
