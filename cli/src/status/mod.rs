//! `status`: one database on one screen, or all of them in one table.

mod advice;
mod assess;
mod lag;

use std::collections::BTreeMap;

use anyhow::Result;
use assess::{Assessment, assess};
use k8s_openapi::api::core::v1::Pod;
use kube::{ResourceExt, api::ListParams};
use serde::Serialize;
use shoal_api::{
    ARCHIVING, Activity, Conditioned, Database, DatabaseStatus, EarlierArchive, Engine, Member, Operation, READY,
    StandbyState,
};

use crate::{
    cluster::{Cluster, if_allowed},
    output::{Format, relative, row, show, time},
    pods::members_of,
};

#[derive(Serialize)]
struct Summary {
    namespace: String,
    name: String,
    plan: String,
    #[serde(flatten)]
    assessment: Assessment,
    status: DatabaseStatus,
    #[serde(skip_serializing_if = "Option::is_none")]
    members: Option<Vec<Seat>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    operations: Option<Vec<Job>>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Seat {
    name: String,
    role: String,
    node: Option<String>,
    ready: bool,
    lag_seconds: Option<f64>,
    /// How the leader sees it.
    replication: Option<StandbyState>,
    message: String,
}

#[derive(Serialize)]
struct Job {
    name: String,
    progress: Option<String>,
    message: String,
}

impl Summary {
    fn of(database: Database) -> Self {
        Self {
            namespace: database.namespace().unwrap_or_default(),
            name: database.name_any(),
            assessment: assess(&database),
            plan: database.spec.plan,
            status: database.status.unwrap_or_default(),
            members: None,
            operations: None,
        }
    }

    fn engine(&self) -> String {
        let both = self.status.engine.zip(self.status.version.as_ref());
        both.map(|(engine, version)| format!("{engine} {version}")).unwrap_or_default()
    }
}

pub async fn fleet(cluster: &Cluster, format: Option<Format>) -> Result<()> {
    let mut all: Vec<Summary> = cluster.list("").await?.into_iter().map(Summary::of).collect();
    all.sort_by_key(|one| one.assessment.state);
    if all.is_empty() && format.is_none() {
        eprintln!(
            "There is no Database in {}. `kubectl shoal create` makes one, and -A looks everywhere.",
            cluster.place()
        );
        return Ok(());
    }
    let line = |one: &Summary| {
        let up = format!("{}/{}", one.status.ready_members, one.status.members);
        let why = one.assessment.problems.first().map_or("", |problem| &problem.why);
        row([&one.namespace, &one.name, &format!("{:?}", one.assessment.state), &one.engine(), &up, why])
    };
    let heading = row(["NAMESPACE", "NAME", "STATE", "ENGINE", "UP", "WHY"]);
    show(format, &all, || all.iter().map(line).fold(heading, |text, line| text + &line))
}

pub async fn one(cluster: &Cluster, name: &str, format: Option<Format>) -> Result<()> {
    let summary = Summary::of(cluster.database(name).await?);
    let own = ListParams::default().labels(&members_of(name));
    let (members, pods, operations) = (cluster.here::<Member>(), cluster.here::<Pod>(), cluster.here::<Operation>());
    let all = ListParams::default();
    let pods = async { if_allowed(pods.list(&own).await) };
    let (members, pods, operations) = tokio::try_join!(members.list(&own), pods, operations.list(&all))?;
    let leader = members.iter().find(|member| Some(member.name_any()) == summary.status.leader);
    let lags = match leader {
        Some(leader) => lag::by_replica(cluster, &leader.name_any()).await.unwrap_or_default(),
        None => BTreeMap::new(),
    };

    let seat = |member: &Member| {
        let (name, ready) = (member.name_any(), member.holding(READY).is_some());
        let standbys = leader.and_then(Member::report).map_or(&[][..], |report| &report.standbys);
        let role = match member.report().map(|report| report.activity) {
            _ if Some(&name) == summary.status.leader.as_ref() => "leader".into(),
            // A dead agent's last report stays, and may say that it leads.
            Some(Activity::Leading | Activity::Following) => "replica".into(),
            other => other.map(|activity| format!("{activity:?}").to_lowercase()).unwrap_or_default(),
        };
        Seat {
            role,
            node: pods
                .iter()
                .flatten()
                .find(|pod| pod.name_any() == name)
                .and_then(|pod| pod.spec.as_ref()?.node_name.clone()),
            ready,
            lag_seconds: lags.get(&name).copied(),
            replication: standbys.iter().find(|standby| standby.copy.member() == name).map(|standby| standby.state),
            message: if ready { String::new() } else { message(member) },
            name,
        }
    };
    let job = |operation: &Operation| {
        let status = operation.status.clone().unwrap_or_default();
        let is_open = operation.spec.database_ref.name == name && status.finished_at.is_none();
        is_open.then(|| Job { name: operation.name_any(), progress: status.progress, message: message(operation) })
    };
    let (members, operations) = (members.iter().map(seat).collect(), operations.iter().filter_map(job).collect());
    let summary = Summary { members: Some(members), operations: Some(operations), ..summary };
    show(format, &summary, || screen(&summary))
}

fn message(object: &impl Conditioned) -> String {
    object.condition(READY).map(|ready| ready.message.clone()).unwrap_or_default()
}

fn screen(summary: &Summary) -> String {
    let Summary { namespace, name, plan, assessment, status, .. } = summary;
    let mut text = row([&format!("{namespace}/{name}: {:?}", assessment.state)]);
    for problem in &assessment.problems {
        text += &format!("\n{}{}", row(["Why:", &problem.why]), row(["What now:", &problem.what_now]));
    }

    let backups = match (&status.recoverable, status.standing.conditions.get(ARCHIVING)) {
        (Some(window), _) if matches!(status.engine, Some(Engine::Valkey | Engine::Redis)) => {
            format!("to each snapshot in `kubectl get backups`, the last of {}", time(window.until))
        }
        (Some(window), _) => format!("from {} until {}", time(window.from), time(window.until)),
        (None, why) => format!("no: {}", why.map_or("it has no backups yet", |why| &why.message)),
    };
    let drill = status.last_drill.as_ref().map_or("none yet".into(), |drill| {
        let outcome = match (drill.passed, drill.found_damage()) {
            (true, _) => "passed",
            (false, true) => "FAILED",
            (false, false) => "INCONCLUSIVE",
        };
        format!("{outcome} {}", relative(drill.finished_at))
    });
    let expiry =
        |served: &shoal_api::Served| format!("expires {}, at {}", relative(served.not_after), time(served.not_after));
    text += "\n";
    for cells in [
        ["Engine:", &summary.engine()],
        ["Plan:", plan],
        ["Secret:", status.binding.as_ref().map_or("", |binding| &binding.name)],
        ["Recoverable:", &backups],
        ["Last drill:", &drill],
        ["Certificate:", &status.certificate.as_ref().map(expiry).unwrap_or_default()],
    ] {
        text += &row(cells);
    }
    for EarlierArchive { uid, recoverable } in &status.earlier_archives {
        text += &row(["Earlier archive:", &format!("{uid}, until {}", time(recoverable.until))]);
    }
    for Job { name, progress, message } in summary.operations.iter().flatten() {
        let progress = progress.as_ref().map(|progress| format!(" [{progress}]")).unwrap_or_default();
        text += &row(["Operation:", &format!("{name}{progress}: {message}")]);
    }

    text += &format!("\n{}", row(["MEMBER", "ROLE", "NODE", "LAG", "STATE"]));
    for seat in summary.members.iter().flatten() {
        let seen = seat
            .replication
            .filter(|state| *state != StandbyState::Gone)
            .map(|state| format!("{state:?}").to_lowercase());
        let lag = seat.lag_seconds.map(|seconds| format!("{seconds:.1}s")).or(seen).unwrap_or_default();
        let state = if seat.ready { "up" } else { &seat.message };
        text += &row([&seat.name, &seat.role, seat.node.as_deref().unwrap_or_default(), &lag, state]);
    }
    text
}
