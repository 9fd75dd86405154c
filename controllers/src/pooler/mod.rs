//! Gives a Pooler its pods and its Service. The pods follow the leader, and pause, by themselves.

#[cfg(test)]
mod tests;

use k8s_openapi::{
    api::{
        apps::v1::{Deployment, DeploymentSpec, DeploymentStrategy, RollingUpdateDeployment},
        core::v1::{Container, Pod, PodSpec, PodTemplateSpec, Service},
    },
    apimachinery::pkg::{
        apis::meta::v1::{LabelSelector, ObjectMeta},
        util::intstr::IntOrString,
    },
};
use shoal_api::{Amounts, Bytes, Cpu, Formation, Pooler, Resources, Template, Time, names};

use crate::{
    meta::{self, Meta},
    pods,
    roster::{self, Roster},
    runtime::{Actions, Controller, Verdict, Watches, World},
    services,
};

/// Time for open transactions to end.
const GRACE_SECONDS: i64 = 30;

/// The pooler controller.
pub struct PoolerController;

/// What the pooler controller decides from.
pub struct Observed<'a> {
    pooler: &'a Pooler,
    /// `None` once the database is being deleted.
    formation: Option<&'a Formation>,
    deployment: Option<&'a Deployment>,
    service: Option<&'a Service>,
    ready: Vec<&'a Pod>,
    /// Why a pod refuses the image that the Pooler names.
    refusal: Option<&'a str>,
}

/// The pod's image is read from its annotation, as the cache keeps no containers.
fn refusal<'a>(pod: &'a Pod, pooler: &Pooler) -> Option<&'a str> {
    let is_current = pod.annotation(pods::MADE_FROM) == Some(&images(pooler)) && !pod.is_deleting();
    let container = pod.status.as_ref()?.container_statuses.as_ref()?.first().filter(|one| is_current && !one.ready)?;
    let ended =
        [&container.state, &container.last_state].into_iter().find_map(|state| state.as_ref()?.terminated.as_ref());
    ended?.message.as_deref()?.strip_prefix(Pooler::UNSAFE_IMAGE)?.strip_prefix(": ")
}

fn images(pooler: &Pooler) -> String {
    format!("image {}; agent {}", pooler.spec.pool.image, pooler.spec.pool.agent_image)
}

fn deployment_name(pooler: &Pooler) -> String {
    format!("{}-pooler", pooler.name())
}

impl Controller for PoolerController {
    const NAME: &'static str = "pooler";
    const SUSPENDABLE: bool = true;
    type Primary = Pooler;
    type Observed<'a> = Observed<'a>;

    fn watches(watches: Watches) -> Watches {
        Roster::watches(watches).and::<Deployment>().and::<Service>()
    }

    fn gather<'a>(&'a self, pooler: &'a Pooler, world: &'a World) -> Observed<'a> {
        Observed {
            pooler,
            formation: Roster::around(pooler, world).map(|roster| roster.formation),
            deployment: world.child(pooler, &deployment_name(pooler)),
            service: world.child(pooler, &names::pooled_service(pooler.name())),
            ready: roster::ready_poolers(pooler, world),
            refusal: world.beside::<Pod>(pooler).iter().find_map(|pod| refusal(pod, pooler)),
        }
    }

    fn decide(seen: &Observed, _now: Time) -> Actions<Pooler> {
        let (mut actions, pooler) = (Actions::default(), seen.pooler);
        let Some(formation) = seen.formation.filter(|_| !pooler.is_deleting()) else {
            return actions.conclude(Verdict::waiting("Deleting", "it is being deleted"));
        };
        let labels = [(names::DATABASE_LABEL, pooler.name()), (names::ROLE_LABEL, names::POOLER)]
            .map(|(key, value)| (key.into(), value.into()));
        let selector = LabelSelector { match_labels: Some(labels.clone().into()), match_expressions: None };
        actions.ensure(seen.deployment, deployment(pooler, formation, selector));
        let metadata = meta::child(pooler, names::pooled_service(pooler.name()));
        actions.writes.extend(services::ensure(formation, metadata, Some(labels.into()), seen.service));

        if let Some(refusal) = seen.refusal {
            return actions.conclude(Verdict::stalled(Pooler::UNSAFE_IMAGE, refusal));
        }
        let (ready, wanted) = (seen.ready.len(), pooler.spec.pool.instances);
        let count = format!("{ready} of {wanted} pods of Deployment {} are ready", deployment_name(pooler));
        let is_up = actions.writes.is_empty() && (ready > 0 || wanted == 0);
        actions.conclude(if is_up { Verdict::ready("Pooling", count) } else { Verdict::waiting("Starting", count) })
    }
}

/// Its settings are in the Pooler and not here, so that a change of them restarts nothing.
fn deployment(pooler: &Pooler, formation: &Formation, selector: LabelSelector) -> Deployment {
    let amounts = |cpu, memory| Some(Amounts { cpu: Some(Cpu(cpu)), memory: Some(Bytes::mebi(memory)) });
    // PgBouncer has one thread. With a smaller request, a busy node would be slow to let it resume.
    let resources = Resources { requests: amounts(100, 32), limits: amounts(1000, 512) };
    let container = Container {
        command: Some(vec!["pool".into()]),
        ..pods::container("pooler", &pooler.spec.pool.image, resources)
    };
    // The members' own agent may be from before poolers.
    let template = &Template { agent_image: pooler.spec.pool.agent_image.clone(), ..formation.spec.template.clone() };
    let mut labels = meta::labels(pooler.name());
    labels.insert(names::ROLE_LABEL.into(), names::POOLER.into());
    let spec = PodSpec {
        termination_grace_period_seconds: Some(GRACE_SECONDS),
        affinity: Some(pods::apart(selector.clone())),
        ..pods::supervised(template, pooler, container, resources)
    };
    // New pods end their clients' connections, so a change of the Plan's `pods` alone brings none.
    let metadata = ObjectMeta {
        labels: Some(labels),
        annotations: Some([(pods::MADE_FROM.into(), images(pooler))].into()),
        ..Default::default()
    };
    let Pod { metadata, spec, .. } = pods::of(template, metadata, spec);
    let spec = DeploymentSpec {
        replicas: Some(pooler.spec.pool.instances.into()),
        selector,
        template: PodTemplateSpec { metadata: Some(metadata), spec },
        // Old pods go on serving if the new ones refuse their image.
        strategy: Some(DeploymentStrategy {
            type_: Some("RollingUpdate".into()),
            rolling_update: Some(RollingUpdateDeployment {
                max_unavailable: Some(IntOrString::Int(0)),
                max_surge: Some(IntOrString::String("25%".into())),
            }),
        }),
        revision_history_limit: Some(1),
        ..Default::default()
    };
    Deployment { metadata: meta::child(pooler, deployment_name(pooler)), spec: Some(spec), status: None }
}
