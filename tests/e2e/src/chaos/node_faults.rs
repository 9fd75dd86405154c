//! Faults of nodes, the network and the control plane.

use std::time::Duration;

use anyhow::{Context, Result};
use futures::future::try_join_all;
use shoal_lab::{Engine, Node};
use tokio::time::sleep;

use super::schedule::{Blow, MemberFault, NodeFault};
use super::{Journal, Subject, member_faults};
use crate::{Managers, await_writes, name_of, restore};

const STORE_AWAY: Duration = Duration::from_secs(15);

/// The least that a fault lasts: longer than the Plan's `failureTimeout`.
fn length(engine: Engine) -> Duration {
    Duration::from_secs(if engine == Engine::MongoDB { 6 } else { 3 })
}

/// Holds a fault until the databases take writes in spite of it, and then undoes it.
pub(super) async fn strike(subjects: &[Subject], blow: Blow<NodeFault>, journal: &Journal) -> Result<()> {
    let Blow { fault, aim, second } = blow;
    let subject = &subjects[aim.index % subjects.len()];
    let (db, tenant) = (&subject.db, &subject.db.tenant);
    let (lab, managers) = (&tenant.lab, Managers::of(tenant));
    let any_node = Node::REGULAR[aim.index % Node::REGULAR.len()];
    let node = if aim.at_leader { db.node(&db.leader().await?).await? } else { any_node };

    let mut victim = node.to_string();
    match fault {
        NodeFault::PowerOff => lab.stop_node(node).await?,
        NodeFault::CutCable => lab.cut_node(node).await?,
        NodeFault::DropOutgoing | NodeFault::DropIncoming => {
            for other in node.others() {
                let (from, to) = if fault == NodeFault::DropOutgoing { (node, other) } else { (other, node) };
                lab.drop_traffic(from, to).await?;
            }
        }
        NodeFault::KillManager => {
            victim = name_of(managers.pods().await?.iter().cycle().nth(aim.index).context("no manager runs")?);
            managers.kill(&victim).await?;
        }
        NodeFault::FreezeApiServer => {
            victim.clear();
            lab.freeze_api_server()?;
        }
        NodeFault::StoreAway => {
            victim.clear();
            lab.freeze_object_store()?;
            sleep(STORE_AWAY).await;
        }
    }
    journal.record(format_args!("{fault:?} {victim}"));
    if fault != NodeFault::KillManager {
        sleep(length(subject.engine)).await;
    }
    let served = try_join_all(subjects.iter().map(|subject| await_writes(&subject.ledger))).await;
    lab.thaw_object_store()?;
    served.context("writes did not resume during the fault")?;

    // The second fault meets the members that are catching up, or the manager that is starting.
    lab.thaw_api_server()?;
    lab.heal_all().await?;
    let second = second.filter(|second| fault != NodeFault::PowerOff || second.fault == MemberFault::KillEngine);
    tokio::try_join!(restore(tenant), member_faults::strike_again(subject, second, journal)).map(drop)
}
