use k8s_openapi::api::core::v1::Pod;
use serde_json::json;
use shoal_api::{Conditioned, DEGRADED, Database, Member, StandbyState, Truth};

use crate::fixture::*;

/// Member 1 leads.
#[test]
fn an_obstacle_is_named_ahead_of_what_follows_from_it() {
    for (obstacles, gone, ready, degraded) in [
        (&[(1, "DiskFull")][..], &[][..], "DiskFull", "Down"),
        (&[(1, "ReplicasFull")], &[], "DiskFull", "Down"),
        (&[(1, "DiskFrozen")], &[], "DiskFrozen", "Down"),
        (&[(1, "DiskSlow")], &[], "DiskSlow", "Down"),
        (&[(1, "MemoryFull")], &[], "MemoryFull", "Down"),
        (&[(1, "Wraparound")], &[], "Wraparound", "Down"),
        (&[(1, "ConnectionsFull")], &[], "Degraded", "ConnectionsFull"),
        (&[(1, "ConnectionsFull")], &[2, 3], "WritesWaiting", "Down"),
        (&[(2, "ConnectionsFull")], &[], "Healthy", "Healthy"),
        (&[(2, "DiskFull")], &[], "Degraded", "DiskFull"),
        (&[(2, "DiskFrozen")], &[2], "Degraded", "DiskFrozen"),
        (&[(2, "DiskFrozen"), (3, "DiskFrozen")], &[2, 3], "DiskFrozen", "Down"),
        (&[(2, "MemoryFull")], &[], "Healthy", "Healthy"),
        (&[], &[2, 3], "WritesWaiting", "Down"),
    ] {
        let mut cluster = Cluster::healthy(3);
        for (ordinal, obstacle) in obstacles {
            cluster.load(*ordinal);
            cluster.patch::<Member>(&member(*ordinal), json!({"status": {"setup": {"obstacle": obstacle}}}));
        }
        gone.iter().for_each(|ordinal| cluster.sees(*ordinal, StandbyState::Gone));
        cluster.settle();
        let (found, database) = (cluster.ready::<Database>(NAME), cluster.get::<Database>(NAME));
        assert_eq!(
            (&*found.reason, &*database.condition(DEGRADED).unwrap().reason),
            (ready, degraded),
            "{obstacles:?}"
        );
        assert_eq!(found.status == Truth::False, degraded == "Down", "{obstacles:?}");
        assert!(!found.message.contains("recover"), "{}", found.message);
    }
}

#[test]
fn a_container_that_is_killed_at_its_memory_limit_is_the_cause_only_while_it_is_down() {
    let mut cluster = Cluster::healthy(1);
    for (state, reason) in
        [(json!({"waiting": {}}), "OutOfMemory"), (json!({"waiting": null, "running": {}}), "LeaderDown")]
    {
        let last = json!({"terminated": {"exitCode": 137, "reason": "OOMKilled"}});
        let container = json!({"name": "engine", "image": "", "imageID": "", "ready": false, "restartCount": 3, "state": state, "lastState": last});
        let unready = json!([{"type": "Ready", "status": "False"}]);
        cluster.patch::<Pod>("orders-1", json!({"status": {"conditions": unready, "containerStatuses": [container]}}));
        cluster.settle();
        assert_eq!(cluster.ready::<Database>(NAME).reason, reason);
    }
}
