//! The host, with controllers that decide the same each time, and an API server that takes 100 ms to accept anything.

use std::{
    convert::Infallible,
    sync::{Arc, Mutex},
    time::Duration,
};

use k8s_openapi::api::core::v1::Secret;
use kube::{Client, api::ObjectMeta, client::Body};
use shoal_api::Time;
use tokio::{sync::watch, time::sleep};

use super::{Host, Hosted, Key, Note, Pass, Stage, Target, Timing, Verdict, Watches, World, Write};

#[derive(Default)]
struct Fixed {
    name: &'static str,
    every_replica: bool,
    objects: usize,
    /// Whether there is anything to write.
    is_done: Mutex<bool>,
    plans: Mutex<usize>,
}

fn secret(key: &Key) -> Secret {
    let (name, namespace) = (Some(key.name.clone()), Some(key.namespace.clone()));
    Secret { metadata: ObjectMeta { name, namespace, ..Default::default() }, ..Default::default() }
}

impl Hosted for Fixed {
    fn name(&self) -> &'static str {
        self.name
    }

    fn every_replica(&self) -> bool {
        self.every_replica
    }

    fn fleet_wide(&self) -> bool {
        false
    }

    fn watched(&self) -> Watches {
        Watches::default()
    }

    fn keys(&self, _: &World, _: Option<(&str, &str)>) -> Vec<Key> {
        let key = |index| Key { namespace: self.name.into(), group: String::new(), name: format!("object-{index}") };
        (0..self.objects).map(key).collect()
    }

    fn target(&self, _: &World, key: &Key) -> Option<Target> {
        Some(Target::of(&secret(key)))
    }

    fn plan(&self, _: &World, key: &Key, now: Time, _: Option<Verdict>) -> Pass {
        *self.plans.lock().unwrap() += 1;
        if *self.is_done.lock().unwrap() {
            return Pass::default();
        }
        let (writes, events) = (vec![Write::Create(Box::new(secret(key)))], vec![Note::new("Made", "it is made")]);
        let step = self.every_replica.then_some(Timing { stage: Stage::Elect, since: now, with_writes: true });
        Pass { writes, events, timings: Vec::from_iter(step), ..Pass::default() }
    }
}

struct Rig {
    leading: watch::Sender<bool>,
    paths: Arc<Mutex<Vec<String>>>,
}

impl Rig {
    fn start(controllers: &[Arc<Fixed>]) -> Self {
        let (paths, leading) = (Arc::<Mutex<Vec<String>>>::default(), watch::Sender::new(true));
        let asked = paths.clone();
        let server = tower::service_fn(move |request: http::Request<Body>| {
            asked.lock().unwrap().push(request.uri().path().into());
            async move {
                sleep(Duration::from_millis(100)).await;
                Ok::<_, Infallible>(http::Response::new(request.into_body()))
            }
        });
        let controllers = controllers.iter().map(|one| one.clone() as Arc<dyn Hosted>).collect();
        let host = Host::new(Client::new(server, "shoal"), controllers, "test", &prometheus::Registry::new()).unwrap();
        tokio::spawn(Arc::new(host).run(leading.subscribe()));
        Self { leading, paths }
    }

    fn asked(&self, part: &str) -> usize {
        self.paths.lock().unwrap().iter().filter(|path| path.contains(part)).count()
    }
}

fn fixed(name: &'static str, every_replica: bool, objects: usize) -> Arc<Fixed> {
    Arc::new(Fixed { name, every_replica, objects, ..Fixed::default() })
}

#[tokio::test(start_paused = true)]
async fn routine_writes_take_turns_and_are_decided_anew_while_those_of_failovers_wait_for_none() {
    let routine = [fixed("routine-a", false, 16), fixed("routine-b", false, 16)];
    let rig = Rig::start(&[routine[0].clone(), routine[1].clone(), fixed("failover", true, 16)]);
    sleep(Duration::from_millis(50)).await;
    assert_eq!((rig.asked("routine"), rig.asked("failover")), (12, 16));

    sleep(Duration::from_millis(100)).await;
    assert_eq!(rig.asked("routine"), 24);
    routine.iter().for_each(|one| *one.is_done.lock().unwrap() = true);
    sleep(Duration::from_millis(500)).await;
    assert_eq!(rig.asked("routine"), 24);
}

#[tokio::test(start_paused = true)]
async fn in_a_rush_routine_writes_go_singly_and_those_of_failovers_by_the_dozen() {
    let rig = Rig::start(&[fixed("routine", false, 100), fixed("failover", true, 1000)]);
    sleep(Duration::from_millis(450)).await;
    let (routine, failover) = (rig.asked("routine"), rig.asked("failover"));
    sleep(Duration::from_millis(300)).await;
    assert_eq!((rig.asked("routine") - routine, rig.asked("failover") - failover), (3, 3 * 64));
}

#[tokio::test(start_paused = true)]
async fn events_go_out_a_few_at_a_time_and_outlast_a_recorder() {
    let rig = Rig::start(&[fixed("routine", false, 600)]);
    sleep(Duration::from_millis(1150)).await;
    assert_eq!(rig.asked("/events"), 4);
    sleep(Duration::from_secs(30)).await;
    assert_eq!(rig.asked("/events"), 600);
}

#[tokio::test(start_paused = true)]
async fn only_a_long_lapse_of_the_lease_brings_a_pass_over_everything() {
    let controller = fixed("routine", false, 3);
    let rig = Rig::start(std::slice::from_ref(&controller));
    for (lapse, plans) in [(0, 3), (29, 3), (31, 6)] {
        rig.leading.send_replace(false);
        sleep(Duration::from_secs(lapse)).await;
        rig.leading.send_replace(true);
        sleep(Duration::from_secs(1)).await;
        assert_eq!(*controller.plans.lock().unwrap(), plans, "after {lapse} s");
    }
}
