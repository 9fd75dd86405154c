use std::sync::Arc;

use k8s_openapi::api::core::v1::{Namespace, Pod};
use proptest::{collection::vec, proptest};
use serde_json::json;
use shoal_api::{Database, Formation, Member, Plan};

use crate::{fixture::*, runtime::World};

#[test]
fn a_plan_refuses_what_it_does_not_offer_and_changes_nothing() {
    let limits = json!({"parameters": ["Work_Mem"], "extensions": ["citext"], "serviceTypes": []});
    for (spec, reason, words) in [
        (json!({"parameters": {"jit": false}}), "NotAllowed", "it allows Work_Mem"),
        (json!({"parameters": {"Synchronous_Commit": "off"}}), "InvalidParameter", "Shoal's own"),
        (json!({"parameters": {"work_mem": "1MB'\nfsync = 'off"}}), "InvalidParameter", "one line"),
        (json!({"parameters": {"work_mem": "1MB", "WORK_MEM": "2MB"}}), "InvalidParameter", "twice"),
        (json!({"databases": [{"name": "a", "extensions": ["hstore"]}]}), "NotAllowed", "it allows citext"),
        (json!({"databases": [{"name": "a", "extensions": ["postgis"]}]}), "InvalidDatabase", "does not carry"),
        (json!({"databases": [{"name": "a", "owner": "postgres"}]}), "InvalidDatabase", "another owner"),
        (json!({"databases": [{"name": "app", "owner": "bob"}]}), "InvalidDatabase", "cannot change"),
        (json!({"databases": [{"name": "app", "drop": true}]}), "InvalidDatabase", "cannot be dropped"),
        (json!({"allow": [{"podSelector": {"matchLabels": {"my app": "x"}}}]}), "InvalidAllow", "my app"),
        (json!({"service": {"dnsNames": ["bank-rw.bank"]}}), "NotAllowed", "another namespace"),
        (json!({"service": {"type": "NodePort"}}), "NotAllowed", "NodePort"),
        (json!({"service": {"dnsNames": ["bank-rw.bank.svc"]}}), "NotAllowed", "another namespace"),
    ] {
        let mut cluster = Cluster::healthy(1);
        cluster.patch::<Plan>("ha", json!({"spec": {"limits": limits}}));
        cluster.ask(spec);
        assert_eq!(cluster.settle(), NOTHING);
        let ready = cluster.ready::<Database>(NAME);
        assert!(ready.reason == reason && ready.message.contains(words), "{ready:?}");
    }
}

#[test]
fn a_tighter_plan_takes_nothing_from_a_running_database() {
    let mut cluster = Cluster::healthy(1);
    cluster.patch::<Plan>("ha", json!({"spec": {"allowPlaintext": true}}));
    let databases = json!([{"name": "app", "extensions": ["HStore"]}]);
    cluster.ask(json!({"parameters": {"jit": "off"}, "databases": databases, "service": {"type": "NodePort"}}));
    cluster.apply_setup();

    cluster.add::<Namespace>(json!({"metadata": {"name": SPACE}}));
    let limits = json!({"parameters": [], "extensions": [], "serviceTypes": [], "databasesPerNamespace": 0, "storageClasses": ["x"]});
    let selector = json!({"matchLabels": {"tier": "gold"}});
    cluster.patch::<Plan>(
        "ha",
        json!({"spec": {"limits": limits, "allowPlaintext": false, "namespaceSelector": selector}}),
    );
    assert_eq!(cluster.settle(), NOTHING);
    assert_eq!(cluster.ready::<Database>(NAME).reason, "Healthy");
}

#[test]
fn a_tenant_can_shut_clients_out_after_the_plan_is_gone() {
    let mut cluster = Cluster::healthy(1);
    cluster.remove::<Plan>("ha");
    cluster.ask(json!({"allow": []}));
    assert!(cluster.settle().contains(&"replace NetworkPolicy orders-firewall".into()));
}

#[test]
fn the_secret_names_a_database_only_once_it_is_there() {
    let mut cluster = Cluster::healthy(1);
    cluster.ask(json!({"databases": [{"name": "new"}]}));
    cluster.settle();
    assert_eq!(cluster.text("orders-app", "database"), "app");
    cluster.apply_setup();
    assert_eq!(cluster.text("orders-app", "database"), "new");

    for (first, named) in [(json!({"name": "new"}), "new"), (json!({"name": "new", "drop": true}), "audit")] {
        cluster.ask(json!({"databases": [{"name": "audit"}, first]}));
        cluster.apply_setup();
        assert_eq!(cluster.text("orders-app", "database"), named);
    }
}

#[test]
fn a_drop_is_ordered_until_it_is_confirmed_and_again_only_when_asked_anew() {
    let mut cluster = Cluster::healthy(1);
    let is_ordered = |cluster: &Cluster| {
        cluster.get::<shoal_api::Member>("orders-1").spec.setup.databases.iter().any(|one| one.drop)
    };
    for _ in 0..2 {
        cluster.ask(json!({"databases": [{"name": "app"}, {"name": "audit", "drop": true}]}));
        cluster.settle();
        assert!(is_ordered(&cluster));
        cluster.apply_setup();
        assert!(!is_ordered(&cluster) && cluster.ready::<Database>(NAME).reason == "Healthy");
        cluster.ask(json!({"databases": [{"name": "app"}, {"name": "audit"}]}));
        cluster.apply_setup();
    }
}

#[test]
fn a_new_placement_is_for_new_members_only() {
    let mut cluster = Cluster::healthy(1);
    cluster.patch::<Plan>("ha", json!({"spec": {"pods": {"nodeSelector": {"disk": "fast"}}}}));
    cluster.ask(json!({"members": 2}));
    let pod = cluster.get::<Pod>("orders-1").clone();
    cluster.settle();
    let selects = |name| !cluster.get::<Member>(name).spec.template.pods.node_selector.is_empty();
    assert!(!selects("orders-1") && selects("orders-2") && *cluster.get::<Pod>("orders-1") == pod);
}

proptest! {
    #![proptest_config(seeded(64))]

    /// Each pass decides from a cache that lags by any amount, but never goes back.
    #[test]
    fn databases_that_come_at_once_never_pass_the_quota(turns in vec((0..4_usize, 0..3_usize), 0..60)) {
        let names = ["d", "c", "b", NAME];
        let mut cluster = Cluster::new(json!({}));
        cluster.patch::<Plan>("ha", json!({"spec": {"limits": {"databasesPerNamespace": 2}}}));
        let databases = |world: &World| world.all::<Database>().cloned().collect::<Vec<Arc<Database>>>();
        let (mut history, mut shown) = (vec![databases(&cluster.world)], 0);
        for (turn, advance) in turns {
            let name = names[turn];
            if cluster.find::<Database>(name).is_none() {
                cluster.add::<Database>(json!({"metadata": {"name": name, "namespace": SPACE}, "spec": {"plan": "ha"}}));
                history.push(databases(&cluster.world));
            }
            shown = (shown + advance).min(history.len() - 1);
            let show = |cluster: &mut Cluster, all: &[Arc<Database>]| {
                names.iter().for_each(|name| drop(cluster.world.remove::<Database>(SPACE, name)));
                all.iter().for_each(|database| drop(cluster.world.put(database.clone())));
            };
            show(&mut cluster, &history[shown]);
            let pass = cluster.find::<Database>(name).is_some().then(|| cluster.plan("database", name));
            show(&mut cluster, history.last().unwrap());
            for write in pass.into_iter().flat_map(|pass| pass.writes.into_iter().chain(pass.status)) {
                cluster.write("database", write);
            }
            history.push(databases(&cluster.world));
            assert!(cluster.names::<Formation>().len() <= 2);
        }
        cluster.settle();
        assert_eq!(cluster.names::<Formation>().len(), cluster.names::<Database>().len().min(2));
    }
}
