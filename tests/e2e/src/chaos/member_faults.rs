//! Faults that stay within one database.

use anyhow::{Context, Result, ensure};
use kube::api::DeleteParams;
use serde_json::{Value, json};
use shoal_lab::Engine;
use shoal_testkit::Route;

use super::schedule::{Aim, Blow, MemberFault, Second};
use super::{Journal, Subject, resource_faults};
use crate::{Db, Operation, until};

/// The id is read and used in the same pod. On a replica that has no client, the WAL receiver stands in.
const KILL_BACKEND: &str = r#"kill -KILL "$(psql -h /run/shoal -U postgres -XAtc "select pid from pg_stat_activity
    where usename = 'app' or backend_type = 'walreceiver' limit 1")""#;
const STARTED: &str = "select pg_postmaster_start_time()";
const NOTHING_FROZEN: &str = "! grep -qs '^State:.*stopped' /proc/[0-9]*/status";

/// What shows that a fault has run its course. Until then, the database may only seem whole.
enum Aftermath {
    None,
    Operation(Operation),
    NewPod { member: String, uid: String },
    NewCopy { member: String, copy: String },
    NewPostmaster { member: String, started: String },
    NothingFrozen { member: String },
    Repaired { member: String, files: Vec<String> },
    NewVolume { member: String, uid: String },
}

pub(super) async fn strike(subject: &Subject, blow: Blow<MemberFault>, journal: &Journal) -> Result<()> {
    let (member, description) = target(&subject.db, blow.fault, blow.aim).await?;
    journal.record(format_args!("{:?} {description}", blow.fault));
    let first = inflict(subject, blow.fault, member).await?;
    strike_again(subject, blow.second, journal).await?;
    first.wait(&subject.db, blow.second.is_some()).await
}

/// A second fault may find no leader, no pod or no engine to hit. It then does not count.
pub(super) async fn strike_again(subject: &Subject, second: Option<Second>, journal: &Journal) -> Result<()> {
    let Some(Second { fault, aim, after }) = second else { return Ok(()) };
    tokio::time::sleep(after).await;
    let Ok((member, description)) = target(&subject.db, fault, aim).await else { return Ok(()) };
    let Ok(aftermath) = inflict(subject, fault, member).await else { return Ok(()) };
    journal.record(format_args!("{fault:?} {description}, before recovery"));
    aftermath.wait(&subject.db, true).await
}

/// The member to hit, and how to name it in the journal.
async fn target(db: &Db, fault: MemberFault, aim: Aim) -> Result<(String, String)> {
    let leader = db.leader().await?;
    let needs_replica = matches!(fault, MemberFault::Switchover | MemberFault::Resync | MemberFault::WipeDisk);
    if fault == MemberFault::Scale {
        return Ok((leader, db.name.clone()));
    } else if aim.at_leader && !needs_replica {
        return Ok((leader.clone(), format!("leader {leader}")));
    }
    let mut replicas = db.members().await?;
    replicas.retain(|member| *member != leader);
    if fault == MemberFault::Switchover {
        // A member that shares its node may have no vote, and a switchover to it is refused.
        let voters = db.voters().await?;
        replicas.retain(|member| voters.contains(member));
    }
    let replica = replicas.iter().cycle().nth(aim.index).context("there is no replica")?;
    Ok((replica.clone(), format!("replica {replica}")))
}

async fn inflict(subject: &Subject, fault: MemberFault, member: String) -> Result<Aftermath> {
    let db = &subject.db;
    let ask = async |spec: Value| db.ask(&db.name, spec).await.map(Aftermath::Operation);
    match fault {
        MemberFault::KillEngine => subject.killing(db.signal_engine(&member, "KILL")).await.map(|()| Aftermath::None),
        MemberFault::OutOfMemory => {
            subject.killing(resource_faults::exhaust_memory(subject, &member)).await.map(|()| Aftermath::None)
        }
        MemberFault::FillDisk => resource_faults::fill_disk(subject, &member).await.map(|()| Aftermath::None),
        MemberFault::FreezeDisk => {
            subject.killing(resource_faults::freeze_disk(subject, &member)).await.map(|()| Aftermath::None)
        }
        MemberFault::DamagePage => {
            let files = resource_faults::damage(subject, &member).await?;
            Ok(Aftermath::Repaired { member, files })
        }
        MemberFault::DeletePvc => {
            let uid = db.tenant.uid("PersistentVolumeClaim", &member).await?;
            db.tenant.delete("PersistentVolumeClaim", &member).await?;
            Ok(Aftermath::NewVolume { member, uid })
        }
        MemberFault::SlowReaders => {
            let route = if member == db.leader().await? { Route::ReadWrite } else { Route::ReadOnly };
            resource_faults::read_slowly(subject, route).await.map(|()| Aftermath::None)
        }
        MemberFault::KillBackend => db.shell(&member, KILL_BACKEND, &[]).await.map(|_| Aftermath::None),
        MemberFault::FreezeEngine if subject.engine != Engine::PostgreSQL => {
            db.signal_engine(&member, "STOP").await?;
            Ok(Aftermath::NothingFrozen { member })
        }
        MemberFault::FreezeEngine => {
            let started = db.admin(&member, &[STARTED]).await?;
            db.signal_engine(&member, "STOP").await?;
            Ok(Aftermath::NewPostmaster { member, started })
        }
        MemberFault::DeletePod | MemberFault::ForceDeletePod => {
            let grace_period_seconds = (fault == MemberFault::ForceDeletePod).then_some(0);
            let uid = db.tenant.uid("Pod", &member).await?;
            db.tenant.delete_with("Pod", &member, &DeleteParams { grace_period_seconds, ..Default::default() }).await?;
            Ok(Aftermath::NewPod { member, uid })
        }
        MemberFault::Switchover => ask(json!({"switchover": {"to": member}})).await,
        MemberFault::Restart => ask(json!({"restart": {"member": member}})).await,
        MemberFault::Resync => ask(json!({"resync": {"member": member}})).await,
        MemberFault::WipeDisk => {
            let copy = db.copy(&member).await?;
            db.wipe(&member).await?;
            Ok(Aftermath::NewCopy { member, copy })
        }
        MemberFault::Scale => {
            subject.members.update(|members| if members == 3 { 4 } else { 3 });
            db.edit(json!({"members": subject.members.get()})).await.map(|()| Aftermath::None)
        }
    }
}

impl Aftermath {
    /// An Operation that another fault has `disturbed` must end, but need not succeed.
    async fn wait(self, db: &Db, disturbed: bool) -> Result<()> {
        match self {
            Self::None => Ok(()),
            Self::Operation(operation) if disturbed => operation.await_end().await.map(drop),
            Self::Operation(operation) => operation.await_success().await,
            Self::NewPod { member, uid } => db.tenant.await_gone("Pod", &member, &uid).await,
            Self::NewVolume { member, uid } => db.tenant.await_gone("PersistentVolumeClaim", &member, &uid).await,
            Self::Repaired { member, files } => resource_faults::await_repair(db, &member, &files).await,
            Self::NewCopy { member, copy } => db.await_copy_other_than(&member, &copy).await,
            Self::NothingFrozen { member } => {
                let description = format!("the frozen engine of {member} is ended");
                until(&description, || db.shell(&member, NOTHING_FROZEN, &[])).await.map(drop)
            }
            Self::NewPostmaster { member, started } => {
                let ask = r#"PGCONNECT_TIMEOUT=2 psql -h /run/shoal -U postgres -XAtc "$1""#;
                until(&format!("the frozen engine of {member} is replaced"), || async {
                    ensure!(db.shell(&member, ask, &[STARTED]).await? != started, "the same one runs");
                    Ok(())
                })
                .await
            }
        }
    }
}
