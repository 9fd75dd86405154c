//! Processors, memory and disks, changed under a writer.

use std::time::Instant;

use anyhow::{Result, ensure};
use serde_json::json;
use shoal_e2e::{Db, Tenant, check_mentions, check_nothing_lost, closed_window, e2e, ensure_eq, text, until};
use shoal_testkit::Route;

/// The container's limits on memory, in MiB, and on processor time, in millicores.
const CGROUP: &str = r#"cd /sys/fs/cgroup
if [ -e memory.max ]; then set -- $(cat memory.max cpu.max); else set -- $(cat memory/memory.limit_in_bytes cpu/cpu.cfs_quota_us); fi
echo $(($1 >> 20)) $(($2 / 100))"#;
const MEBIBYTES: &str = "echo $(($(stat -f -c '%b * %S' /var/lib/shoal) >> 20))";

#[e2e(Full, Namespace)]
async fn processors_and_memory_change_in_place_or_else_by_new_pods(tenant: &Tenant) -> Result<()> {
    let sized = |memory: &str, cpu: &str| json!({"requests": {"cpu": "10m", "memory": memory}, "limits": {"cpu": cpu, "memory": memory}});
    let db = tenant.provision_as(json!({"members": 2, "resources": sized("256Mi", "1")}), json!({})).await?;
    let (ledger, pods, session) =
        (db.light_ledger().await?, db.uids("Pod").await?, db.connect(Route::ReadWrite).await?);
    for (memory, cpu, cgroup, settings) in [
        ("256Mi", "2", "256 2000", "64MB 2"),
        ("1Gi", "2", "1024 2000", "256MB 2"),
        ("320Mi", "1500m", "320 1500", "80MB 1"),
    ] {
        db.edit(json!({"resources": sized(memory, cpu)})).await?;
        db.await_whole(2).await?;
        for member in db.members().await? {
            db.await_answer(
                &member,
                "select current_setting('shared_buffers') || ' ' || current_setting('max_parallel_workers')",
                settings,
            )
            .await?;
            ensure_eq!(db.shell(&member, CGROUP, &[]).await?, cgroup);
        }
        ensure!(memory != "256Mi" || session.batch_execute("select").await.is_ok(), "more processors ended a session");
    }
    ensure_eq!(db.uids("Pod").await?, pods);
    ensure!(
        db.list("Pod").await?.iter().all(|pod| pod["status"]["containerStatuses"][0]["restartCount"] == 0),
        "a container was restarted"
    );

    // Kubernetes removes no limit in place.
    db.edit(json!({"resources": {"limits": null}})).await?;
    db.await_whole(2).await?;
    ensure!(
        db.list("Pod").await?.iter().all(|pod| pod["spec"]["containers"][0]["resources"]["limits"].is_null()),
        "a pod has its old limits"
    );
    check_nothing_lost(ledger).await
}

/// Each takes a little over half of a node's processors, which leaves room for other tests.
#[e2e(Full, Namespace)]
async fn a_member_that_its_node_has_no_room_to_resize_is_built_elsewhere(tenant: &Tenant) -> Result<()> {
    let db = tenant.provision(1).await?;
    let (node, ledger) = (db.node("orders-1").await?, db.light_ledger().await?);
    let cores: u32 = text(&tenant.get("Node", &node.to_string()).await?["status"]["allocatable"]["cpu"]).parse()?;
    let half = json!({"requests": {"cpu": format!("{}m", cores * 510)}});
    let beside = json!({"pods": {"nodeSelector": {"kubernetes.io/hostname": node.to_string()}}});
    let neighbour = tenant.db("neighbour");
    neighbour
        .apply(json!({"plan": tenant.publish_plan("beside", beside).await?, "members": 1, "resources": half}))
        .await?;
    neighbour.await_whole(1).await?;

    db.edit(json!({"resources": half})).await?;
    db.await_leader_other_than("orders-1").await?;
    db.await_whole(1).await?;
    let pod = tenant.get("Pod", "orders-2").await?;
    ensure_eq!(pod["spec"]["containers"][0]["resources"]["requests"]["cpu"], half["requests"]["cpu"]);
    ensure!(db.node("orders-2").await? != node, "it is on {node} still");
    check_nothing_lost(ledger).await
}

pub async fn await_volumes_above(db: &Db, least: u64) -> Result<()> {
    until(&format!("every volume has over {least} MiB"), || async {
        for member in db.members().await? {
            let size: u64 = db.shell(&member, MEBIBYTES, &[]).await?.parse()?;
            ensure!(size > least, "{member} has {size}");
        }
        Ok(())
    })
    .await
}

#[e2e(Full, Namespace)]
async fn volumes_that_cannot_grow_or_change_class_get_new_members(tenant: &Tenant) -> Result<()> {
    let db = tenant.provision_as(json!({"members": 2, "storage": {"className": "fixed"}}), json!({})).await?;
    let ledger = db.light_ledger().await?;
    db.edit(json!({"storage": {"size": "700Mi"}})).await?;
    db.await_whole(2).await?;
    ensure_eq!(db.members().await?, ["orders-3", "orders-4"]);
    await_volumes_above(&db, 600).await?;

    db.edit(json!({"members": 1})).await?;
    db.await_whole(1).await?;
    db.edit(json!({"storage": {"className": "local"}})).await?;
    db.await_whole(1).await?;
    ensure_eq!(tenant.get("PersistentVolumeClaim", &db.leader().await?).await?["spec"]["storageClassName"], "local");
    check_nothing_lost(ledger).await
}

#[e2e(Full, Namespace)]
async fn a_disk_grows_before_it_fills_and_a_full_one_loses_nothing(tenant: &Tenant) -> Result<()> {
    let spec = json!({"storage": {"size": "512Mi", "maxSize": "700Mi"}, "maintenanceWindow": closed_window().0});
    let db = tenant.provision_as(spec, json!({})).await?;
    let (ledger, pods) = (db.light_ledger().await?, db.uids("Pod").await?);
    let spec = tenant.get("Database", "orders").await?["spec"].take();
    db.fill_volume_up_to("orders-1", 70).await?;
    await_volumes_above(&db, 600).await?;
    let database = tenant.get("Database", "orders").await?;
    ensure_eq!((&database["spec"], &database["status"]["storageSize"]), (&spec, &json!("700Mi")));

    db.fill_volume_up_to("orders-1", 8).await?;
    check_mentions(&db.await_condition("Ready=False/DiskFull").await?, &["raise storage.maxSize"])?;
    // A crash now must not keep it down.
    db.signal_engine("orders-1", "KILL").await?;
    ensure_eq!(db.value("show default_transaction_read_only").await?, "on");
    db.edit(json!({"storage": {"size": "1Gi", "maxSize": null}})).await?;
    db.await_whole(1).await?;
    ensure_eq!(db.uids("Pod").await?, pods);
    db.shell("orders-1", "pg_amcheck -h /run/shoal -U postgres --install-missing --heapallindexed app", &[]).await?;
    check_nothing_lost(ledger).await
}

/// A limit holds at any speed of the machine's: it can make reading slower, and never faster.
async fn check_slower_than(db: &Db, block: &str, count: &str, seconds: f64) -> Result<()> {
    let began = Instant::now();
    db.shell("orders-1", "dd if=/var/lib/shoal/sample of=/dev/null iflag=direct bs=$1 count=$2", &[block, count])
        .await?;
    ensure!(began.elapsed().as_secs_f64() > seconds, "{count} blocks of {block} took {:?}", began.elapsed());
    Ok(())
}

#[e2e(Full, Namespace)]
async fn a_plans_disk_limits_hold_across_a_restart(tenant: &Tenant) -> Result<()> {
    let db = tenant.provision(1).await?;
    db.shell("orders-1", "dd if=/dev/urandom of=/var/lib/shoal/sample bs=1M count=40 conv=fsync", &[]).await?;
    let limits = "cat /sys/fs/cgroup/blkio/blkio.throttle.read_iops_device 2>/dev/null | cut -d' ' -f2";
    let await_iops = async |iops: &str| {
        until("the limit is set", || async {
            ensure_eq!(db.shell("orders-1", limits, &[]).await?, iops);
            Ok(())
        })
        .await
    };
    tenant
        .patch(
            "Plan",
            &tenant.own("orders"),
            json!({"spec": {"disk": {"iops": 150, "iopsPerGiB": 50, "bandwidth": "8Mi"}}}),
        )
        .await?;
    await_iops("200").await?;
    check_slower_than(&db, "1M", "40", 4.0).await?;

    db.signal_agent("orders-1", "TERM").await?;
    until("the container is new", || async {
        ensure_eq!(tenant.get("Pod", "orders-1").await?["status"]["containerStatuses"][0]["restartCount"], 1);
        Ok(())
    })
    .await?;
    await_iops("200").await?;
    check_slower_than(&db, "4k", "1000", 4.0).await?;
    tenant.patch("Plan", &tenant.own("orders"), json!({"spec": {"disk": null}})).await?;
    await_iops("").await
}

/// Plays the kubelet of pod `$pod` beside the real node-cgroup, and times the disk from each of two containers.
const UNIFIED: &str = r#"
mkdir -p /host/cgroup /var/lib/shoal
mount -t cgroup2 none /host/cgroup
group=/host/cgroup/kubepods/pod$pod
mkdir -p $group/first $group/second
for above in /host/cgroup /host/cgroup/kubepods $group; do echo +io >$above/cgroup.subtree_control; done
mke2fs /dev/vda >/dev/null
mount -t ext4 /dev/vda /var/lib/shoal
cd /var/lib/shoal
KUBECONFIG=/kubeconfig shoal-manager --node "$node" --node-controllers=node-cgroup &
dd if=/dev/zero of=sample bs=1M count=40 conv=fsync
timed() { time -f "$1 took %e" dd $2 $3 $4 $5 $6; }

echo $$ >$group/first/cgroup.procs
timeout 120 sh -c "until grep riops=200 $group/io.max; do sleep 1; done"
timed bandwidth if=sample of=/dev/null iflag=direct bs=1M count=40
echo $$ >$group/second/cgroup.procs
timed operations if=sample of=/dev/null iflag=direct bs=4k count=1000
timed buffered if=/dev/zero of=another conv=fsync bs=1M count=40"#;

#[e2e(Long, Namespace)]
async fn disk_limits_hold_under_cgroup_v2(tenant: &Tenant) -> Result<()> {
    let db = tenant.order("orders", 1, json!({"disk": {"iops": 200, "bandwidth": "8Mi"}})).await?;
    db.await_whole(1).await?;
    let (pod, node) = (text(&tenant.get("Pod", "orders-1").await?["metadata"]["uid"]), db.node("orders-1").await?);
    let manager = shoal_e2e::built("shoal-manager")?;
    let said = tenant.lab.in_guest(&manager, &format!("pod={pod} node={node}\n{UNIFIED}")).await?;
    for work in ["bandwidth", "operations", "buffered"] {
        let took = said.lines().find_map(|line| line.strip_prefix(&format!("{work} took "))?.parse::<f64>().ok());
        ensure!(took.is_some_and(|seconds| seconds > 4.0), "five seconds' worth of {work} passed sooner: {said}");
    }
    Ok(())
}
