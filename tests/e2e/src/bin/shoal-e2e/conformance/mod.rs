//! What every engine must do, tried with its standard client and nothing but the connection Secret.
//!
//! A test is a chain of steps on one database, since starting databases is what takes the time.

mod access;
mod archive;
mod changes;
mod faults;
mod returns;

use anyhow::{Context, Result};
use futures::future::try_join_all;
use serde_json::json;
use shoal_e2e::{Outage, Tenant, e2e, step};
use shoal_lab::Engine;

#[e2e(Full, Namespace, PostgreSQL)]
#[e2e(Full, Namespace, Valkey)]
#[e2e(Full, Namespace, Redis)]
#[e2e(Full, Namespace, MongoDB)]
async fn is_guarded_and_changed(tenant: &Tenant, engine: Engine) -> Result<()> {
    let plan = tenant.offer(engine, json!({})).await?;
    let db = step("provision", changes::provision(tenant, engine, &plan)).await?;
    step("TLS", access::tls(&db)).await?;
    step("metrics and shell", access::look_in(&db, engine)).await?;
    step("firewall", access::firewall(&db)).await?;
    step("reconfigure", changes::reconfigure(&db, engine)).await?;
    step("resize", changes::resize(&db, engine)).await?;
    step("password rotation", access::rotate_passwords(&db)).await?;
    step("delete", changes::delete(&db, &plan)).await
}

#[e2e(Core, Namespace, PostgreSQL)]
#[e2e(Core, Namespace, Valkey)]
#[e2e(Core, Namespace, Redis)]
#[e2e(Core, Namespace, MongoDB)]
async fn replicates_and_loses_nothing(tenant: &Tenant, engine: Engine) -> Result<()> {
    let (old, new) = tenant.publish_releases("release", engine).await?;
    let plan = tenant.offer(engine, json!({"releases": [old], "certificates": {"trustDelay": "3s"}})).await?;
    let db = step("provision", changes::provision(tenant, engine, &plan)).await?;
    step("scale up", changes::scale(&db, 3)).await?;
    // Before the changes of leader, whose new links then need the new certificates.
    step("certificate rotation", access::rotate_authority(&db)).await?;
    step("switchover", faults::switchover(&db)).await?;
    step("crash", faults::crash(&db)).await?;
    step("rollout", changes::roll_out(&db, engine, &new)).await?;
    step("scale down", changes::scale(&db, 1)).await
}

#[e2e(Full, Namespace, PostgreSQL)]
#[e2e(Full, Namespace, Valkey)]
#[e2e(Full, Namespace, Redis)]
#[e2e(Full, Namespace, MongoDB)]
async fn is_backed_up_and_restored(tenant: &Tenant, engine: Engine) -> Result<()> {
    let plan = tenant.offer_backed(engine, json!({})).await?;
    let db = step("provision", changes::provision(tenant, engine, &plan)).await?;
    step("backup", archive::back_up(&db)).await?;
    step("restore", archive::restore(&db, &plan)).await?;
    step("clone", archive::clone(&db, &plan)).await?;
    step("drill", archive::drill(&db)).await?;
    step("restore in place", archive::restore_in_place(&db, 1)).await
}

/// PostgreSQL has tests of its own for each of these, and Redis shares Valkey's code.
#[e2e(Full, Namespace, Valkey)]
#[e2e(Full, Namespace, MongoDB)]
async fn comes_back_with_three_members(tenant: &Tenant, engine: Engine) -> Result<()> {
    let plan = tenant.offer_backed(engine, json!({"failureTimeout": "5s"})).await?;
    let db = step("provision", tenant.start("orders", &plan, json!({"members": 3}))).await?;
    db.write(changes::NOTE).await?;
    step("backup", archive::back_up(&db)).await?;
    step("restore in place", archive::restore_in_place(&db, 3)).await?;
    step("hibernation", returns::sleep_and_wake(&db)).await?;
    step("deleted Leadership", returns::lose_the_register(&db)).await?;
    step("recover", returns::recover(&db)).await
}

#[e2e(Full, Outage(NodeOff))]
async fn every_engine_outlives_a_node_and_leaves_another(tenant: &Tenant, outage: &Outage) -> Result<()> {
    let start = async |engine: Engine| {
        let plan = tenant.offer(engine, json!({})).await?;
        tenant.start(&engine.to_string(), &plan, json!({"members": 3})).await
    };
    let all = step("provision", try_join_all(Engine::ALL.map(start))).await?;
    step("node loss", faults::lose_node(outage, &all)).await?;
    outage.await_alone().await?;
    // Another test of the outage may have a database that cannot leave its node.
    let node = outage.node.others().next().context("the lab has one node")?;
    step("migration", faults::migrate(tenant, &all, node)).await
}
