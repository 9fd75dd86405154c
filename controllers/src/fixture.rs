//! One database, `orders`, in a [`World`] that the controllers' own writes are applied to.

use std::{collections::BTreeMap, sync::Arc};

use chrono::TimeDelta;
use k8s_openapi::api::{
    core::v1::{Node, PersistentVolumeClaim, Pod, Secret, Service, ServiceAccount},
    discovery::v1::EndpointSlice,
    rbac::v1::{Role, RoleBinding},
};
use proptest::{prelude::ProptestConfig, test_runner::RngSeed};
use serde_json::{Value, from_value, json, to_value};
use shoal_api::{
    Activity, Certificate, Condition, Conditioned, CopyId, Database, Formation, Leadership, LeadershipSpec, Member,
    Operation, Plan, Position, READY, Release, Report, Standby, StandbyState, Term, Time, names,
};

use crate::{
    meta::{Meta, to_kubernetes_time},
    runtime::{Hosted, Kind, Pass, Target, Verdict, World, Write},
};

pub const NAME: &str = "orders";
pub const SPACE: &str = "shop";
pub const NOTHING: [&str; 0] = [];

pub fn seeded(cases: u32) -> ProptestConfig {
    ProptestConfig { cases, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() }
}

pub fn member(ordinal: u32) -> String {
    names::member(NAME, ordinal)
}

/// The first copy that a member holds.
pub fn copy(ordinal: u32) -> CopyId {
    CopyId::new(&member(ordinal), 1)
}

/// Writes as `verb Kind name`.
pub fn describe(writes: &[Write]) -> Vec<String> {
    fn one(write: &Write) -> String {
        match write {
            Write::Create(object) => format!("create {}", object.target()),
            Write::Replace(object) => format!("replace {}", object.target()),
            Write::Status(object) => format!("status {}", object.target()),
            Write::Apply(target, _) => format!("apply {target}"),
            Write::Delete(target) => format!("delete {target}"),
            Write::Generate(make) => one(&make().unwrap()),
        }
    }
    writes.iter().map(one).collect()
}

/// A JSON merge patch.
fn merge(into: &mut Value, patch: Value) {
    match (into, patch) {
        (Value::Object(into), Value::Object(patch)) => patch.into_iter().for_each(|(key, value)| match value {
            Value::Null => drop(into.remove(&key)),
            value => merge(into.entry(key).or_insert(Value::Null), value),
        }),
        (into, patch) => *into = patch,
    }
}

fn controller(name: &str) -> Arc<dyn Hosted> {
    crate::all("agent:1").into_iter().find(|controller| controller.name() == name).unwrap()
}

pub struct Cluster {
    pub world: World,
    pub now: Time,
    made: u32,
    /// The fields of an object's status that each controller last applied.
    applied: BTreeMap<(String, String), Vec<String>>,
}

impl Cluster {
    /// A catalog and a Database with this spec, which no controller has seen yet.
    pub fn new(spec: Value) -> Self {
        let now = Time::from_timestamp_secs(1_800_000_000).unwrap();
        let mut cluster = Self { world: World::default(), now, made: 0, applied: BTreeMap::new() };
        for version in ["15.14", "17.10", "17.11", "18.1"] {
            let spec = json!({"engine": "PostgreSQL", "version": version, "image": format!("postgres:{version}")});
            cluster.add::<Release>(json!({"metadata": {"name": format!("pg-{version}")}, "spec": spec}));
        }
        let limits = json!({"members": {"max": 7}, "memory": {"max": "4Gi"}, "cpu": {"min": "50m", "max": 2},
            "storage": {"max": "100Gi"}});
        let plan = json!({"releases": ["pg-17.10", "pg-18.1", "pg-15.14"], "limits": limits,
            "defaults": {"members": 3, "storage": {"size": "10Gi"}}});
        cluster.add::<Plan>(json!({"metadata": {"name": "ha"}, "spec": plan}));
        let mut database = json!({"metadata": {"name": NAME, "namespace": SPACE}, "spec": {"plan": "ha"}});
        merge(&mut database["spec"], spec);
        cluster.add::<Database>(database);
        cluster
    }

    /// A settled database that `orders-1` leads in the first term.
    pub fn healthy(members: u32) -> Self {
        let mut cluster = Self::new(json!({"members": members}));
        cluster.settle();
        cluster.start(1);
        cluster.say(1, |report| report.copy = Some(copy(1)));
        cluster.converge();
        cluster
    }

    pub fn add<K: Kind>(&mut self, object: Value) {
        let mut object: K = from_value(object).unwrap();
        self.made += 1;
        let meta = object.meta_mut();
        (meta.uid, meta.generation) = (Some(format!("uid-{}", self.made)), Some(1));
        meta.creation_timestamp = Some(to_kubernetes_time(self.now));
        self.world.put(Arc::new(object));
    }

    pub fn find<K: Kind>(&self, name: &str) -> Option<&K> {
        self.world.all::<K>().map(Arc::as_ref).find(|object| object.name() == name)
    }

    #[track_caller]
    pub fn get<K: Kind>(&self, name: &str) -> &K {
        self.find(name).expect(name)
    }

    pub fn names<K: Kind>(&self) -> Vec<&str> {
        self.world.all::<K>().map(|object| object.name()).collect()
    }

    pub fn edit<K: Kind>(&mut self, name: &str, change: impl FnOnce(&mut K)) {
        let mut object = self.get::<K>(name).clone();
        change(&mut object);
        self.world.put(Arc::new(object));
    }

    fn edit_json<K: Kind>(&mut self, name: &str, change: impl FnOnce(&mut Value)) {
        self.edit::<K>(name, |object| {
            let old = to_value(&*object).unwrap();
            let mut new = old.clone();
            change(&mut new);
            if new["spec"] != old["spec"] {
                new["metadata"]["generation"] = json!(object.meta().generation.unwrap() + 1);
            }
            *object = from_value(new).unwrap();
        });
    }

    pub fn patch<K: Kind>(&mut self, name: &str, patch: Value) {
        self.edit_json::<K>(name, |object| merge(object, patch));
    }

    /// Edits the Database's spec.
    pub fn ask(&mut self, spec: Value) {
        self.patch::<Database>(NAME, json!({"spec": spec}));
    }

    pub fn remove<K: Kind>(&mut self, name: &str) {
        let space = self.get::<K>(name).space().to_owned();
        self.world.remove::<K>(&space, name);
    }

    /// Begins an object's deletion.
    pub fn terminate<K: Kind>(&mut self, name: &str) {
        self.patch::<K>(name, json!({"metadata": {"deletionTimestamp": self.now}}));
    }

    pub fn wait(&mut self, seconds: i64) {
        self.now += TimeDelta::seconds(seconds);
    }

    pub fn register(&self) -> &LeadershipSpec {
        &self.get::<Leadership>(NAME).spec
    }

    #[track_caller]
    pub fn ready<K: Kind + Conditioned>(&self, name: &str) -> &Condition {
        self.get::<K>(name).condition(READY).unwrap()
    }

    pub fn plan_after(&self, by: &str, name: &str, failure: Option<Verdict>) -> Pass {
        let controller = controller(by);
        let key = controller.keys(&self.world, None).into_iter().find(|key| key.name == name).unwrap();
        controller.plan(&self.world, &key, self.now, failure)
    }

    pub fn plan(&self, by: &str, name: &str) -> Pass {
        self.plan_after(by, name, None)
    }

    /// Carries out one pass of a controller over each of its objects. Returns the writes, without its own status.
    pub fn step(&mut self, by: &str) -> Vec<String> {
        self.pass(controller(by).as_ref()).0
    }

    fn pass(&mut self, controller: &dyn Hosted) -> (Vec<String>, bool) {
        let (mut written, mut changed) = (Vec::new(), false);
        for key in controller.keys(&self.world, None) {
            let pass = controller.plan(&self.world, &key, self.now, None);
            written.extend(describe(&pass.writes));
            for write in pass.status.into_iter().chain(pass.writes) {
                changed = true;
                self.write(controller.name(), write);
            }
        }
        (written, changed)
    }

    /// Runs every controller until none has anything to write. Returns the writes, without the statuses.
    pub fn settle(&mut self) -> Vec<String> {
        let mut written = Vec::new();
        for _ in 0..50 {
            let passes: Vec<_> = crate::all("agent:1").iter().map(|by| self.pass(by.as_ref())).collect();
            if passes.iter().all(|(_, changed)| !changed) {
                return written;
            }
            written.extend(passes.into_iter().flat_map(|(writes, _)| writes));
        }
        panic!("the controllers never stop writing: {written:?}");
    }

    pub fn write(&mut self, by: &str, write: Write) {
        let target = match &write {
            Write::Generate(make) => return self.write(by, make().unwrap()),
            Write::Create(object) | Write::Replace(object) | Write::Status(object) => object.target(),
            Write::Apply(target, _) | Write::Delete(target) => target.clone(),
        };
        macro_rules! by_kind {
            ($($kind:ident)+) => {
                match target.kind.as_ref() {
                    $(stringify!($kind) => self.write_as::<$kind>(by, &target, write),)+
                    other => panic!("no controller is known to write a {other}"),
                }
            };
        }
        by_kind!(Certificate Database EndpointSlice Formation Leadership Member Operation PersistentVolumeClaim Pod
            Role RoleBinding Secret Service ServiceAccount);
    }

    fn write_as<K: Kind>(&mut self, by: &str, target: &Target, write: Write) {
        let name = target.name.as_str();
        match write {
            Write::Create(_) if self.find::<K>(name).is_some() => panic!("{target} exists"),
            Write::Create(object) => self.add::<K>(object.to_json().unwrap()),
            Write::Apply(_, fields) => self.patch::<K>(name, fields),
            Write::Delete(_) => self.remove::<K>(name),
            Write::Replace(object) => self.edit_json::<K>(name, |old| {
                let status = old["status"].take();
                *old = object.to_json().unwrap();
                merge(old, json!({"status": status}));
            }),
            Write::Status(object) => {
                let mut status = object.to_json().unwrap()["status"].take();
                let fields = status.as_object_mut().unwrap();
                let mut conditions: Vec<Value> = fields.remove("conditions").map_or(vec![], |c| from_value(c).unwrap());
                let before = self.applied.insert((by.into(), format!("{target}")), fields.keys().cloned().collect());
                self.edit_json::<K>(name, |old| {
                    for other in old["status"]["conditions"].as_array().into_iter().flatten() {
                        if conditions.iter().all(|new| new["type"] != other["type"]) {
                            conditions.push(other.clone());
                        }
                    }
                    old["status"]["conditions"] = json!(conditions);
                    before.iter().flatten().for_each(|key| merge(&mut old["status"], json!({key: null})));
                    merge(&mut old["status"], status);
                });
            }
            Write::Generate(_) => unreachable!(),
        }
    }

    /// Runs a member's pod on a node of its own.
    pub fn start(&mut self, ordinal: u32) {
        let (node, ready) = (format!("node{ordinal}"), json!([{"type": "Ready", "status": "True"}]));
        self.add::<Node>(json!({"metadata": {"name": node}, "status": {"conditions": ready}}));
        self.patch::<PersistentVolumeClaim>(&member(ordinal), json!({"status": {"phase": "Bound"}}));
        let status = json!({"phase": "Running", "podIP": format!("10.0.0.{ordinal}"), "conditions": ready});
        self.patch::<Pod>(&member(ordinal), json!({"spec": {"nodeName": node}, "status": status}));
    }

    /// Changes what a member's agent says, from its present pod.
    pub fn say(&mut self, ordinal: u32, change: impl FnOnce(&mut Report)) {
        let pod = self.get::<Pod>(&member(ordinal)).id().to_owned();
        self.edit::<Member>(&member(ordinal), |member| {
            let report = member.status.get_or_insert_default().agent.get_or_insert_default();
            report.pod = pod;
            change(report);
        });
    }

    /// Has a member vote in the current term.
    pub fn vote(&mut self, ordinal: u32, log_term: u32, offset: u64) {
        let (term, position) = (self.register().term, Some(Position { term: Term(log_term), offset }));
        self.say(ordinal, |report| {
            let (pod, copy) = (report.pod.clone(), report.copy.clone());
            *report = Report { pod, copy, term, position, activity: Activity::Voting, ..Default::default() };
        });
    }

    /// Changes how the leader sees a replica.
    pub fn sees(&mut self, ordinal: u32, state: StandbyState) {
        let leader = names::ordinal(self.register().leading_member().unwrap()).unwrap();
        self.say(leader, |report| {
            report.standbys.retain(|standby| standby.copy != copy(ordinal));
            report.standbys.push(Standby { copy: copy(ordinal), state });
        });
    }

    /// Starts every pod, and has every agent do as the register says.
    pub fn obey(&mut self) {
        let register = self.register().clone();
        let pods: Vec<u32> = self.names::<Pod>().into_iter().filter_map(names::ordinal).collect();
        let ordinals: Vec<u32> = pods.into_iter().filter(|n| self.find::<Member>(&member(*n)).is_some()).collect();
        for &ordinal in &ordinals {
            self.start(ordinal);
            let copy = Some(copy(ordinal));
            let mut new = Report { copy, term: register.term, activity: Activity::Following, ..Default::default() };
            if new.copy == register.leader {
                let current = |other: &u32| Standby { copy: self::copy(*other), state: StandbyState::Current };
                new.activity = Activity::Leading;
                new.standbys = ordinals.iter().filter(|other| **other != ordinal).map(current).collect();
                new.confirmed = register.next.as_ref().map(|_| register.revision);
            }
            self.say(ordinal, |report| *report = Report { pod: report.pod.clone(), ..new });
        }
    }

    /// Lets controllers and obedient agents take turns until nothing more happens.
    pub fn converge(&mut self) {
        self.settle();
        for _ in 0..20 {
            self.obey();
            if self.settle().is_empty() {
                return;
            }
        }
        panic!("the database never settles");
    }

    /// The leader's engine dies, and every member votes, `winner` with the longest log. It is named and has yet to lead.
    pub fn elect(&mut self, winner: u32) {
        let leader = names::ordinal(self.register().leading_member().unwrap()).unwrap();
        self.say(leader, |report| report.complaint = Some(shoal_api::Complaint::EngineDown));
        self.step("leadership");
        for ordinal in self.names::<Member>().into_iter().filter_map(names::ordinal).collect::<Vec<_>>() {
            self.vote(ordinal, 1, if ordinal == winner { 200 } else { 100 });
        }
        self.step("leadership");
        assert_eq!(self.register().leader, Some(copy(winner)));
    }
}
