//! Database + Plan + Release = Formation, or the reason why not.

use std::{fmt::Display, time::Duration};

use shoal_api::{
    Amounts, Bounds, Bytes, Cpu, Durability, FormationSpec, FoundSource, PlanSpec, Resources, Shape, Span, Timing,
};

use super::{Observed, archive, changes, footprint, origin, reach, setup, storage, support, version};
use crate::{engines, runtime::Note};

/// What holds where neither the Database nor its Plan says.
const MEMBERS: u8 = 1;
const CPU: Cpu = Cpu(100);
const MEMORY: Bytes = Bytes::mebi(512);
const REPLACE_AFTER: Span = Span::seconds(600);

/// A database that starts from a `source` needs that one's version, and room for its data.
pub(super) fn resolve(seen: &Observed, source: Option<&FoundSource>) -> Result<FormationSpec, Note> {
    let (asked, plan_name) = (&seen.database.spec.shape, seen.database.spec.plan.as_str());
    let plan = &seen.plan.ok_or_else(|| unknown_plan(plan_name, &seen.plans))?.spec;
    let running = seen.roster.as_ref().map(|roster| &roster.formation.spec);
    // What a database already has under this Plan stays allowed, however the Plan changes.
    let granted = running.filter(|running| running.plan == plan_name);
    let mut defaults = granted.map_or_else(|| plan.defaults.clone(), |granted| kept_defaults(granted, plan));
    if let Some(source) = source {
        footprint::make_room(seen, plan, source, &mut defaults)?;
    }
    let defaults = &defaults;

    let upgrade = running.map_or(Ok(None), |running| version::upgrade(seen, running, granted.is_some()))?;
    let (release, mut template) = match running {
        Some(running) => (running.release.clone(), running.template.clone()),
        None => version::first_template(seen, plan, defaults, source)?,
    };
    let engine = engines::traits(template.engine);
    let members = asked.members.or(defaults.members).unwrap_or(MEMBERS);
    support::check(template.engine, &seen.database.spec, plan, defaults, members)?;
    template.resources = resources(asked, defaults)?;
    let max_storage_size = storage::max_size(seen, plan, defaults)?;
    template.storage_size = storage::size(seen, defaults, running, source, max_storage_size)?;
    template.storage_class_name = storage::class(seen, plan, defaults, running, granted.is_some())?;
    plan.pods.check().map_err(|why| Note::new("InvalidPlan", format!("in the pods of plan {plan_name}, {why}")))?;
    template.pods = plan.pods.clone();

    let (limits, had) = (&plan.limits, granted.map(|granted| &granted.template));
    let (memory, cpu) = (template.resources.memory().unwrap_or(MEMORY), template.resources.cpu().unwrap_or(CPU));
    within(plan_name, "members", members, limits.members, granted.map(|granted| granted.members))?;
    within(plan_name, "memory in resources", memory, limits.memory, had.and_then(|had| had.resources.memory()))?;
    within(plan_name, "cpu in resources", cpu, limits.cpu, had.and_then(|had| had.resources.cpu()))?;
    within(plan_name, "storage.size", template.storage_size, limits.storage, had.map(|had| had.storage_size))?;
    if let Some(most) = max_storage_size {
        within(
            plan_name,
            "storage.maxSize",
            most,
            limits.storage,
            granted.and_then(|granted| granted.max_storage_size),
        )?;
    }
    for (field, value, least) in [
        ("memory in resources", memory, engine.least_memory),
        ("storage.size", template.storage_size, engine.least_storage),
    ] {
        if value < least {
            let message = format!("{field} is {value}, and {} needs {least}; ask for at least that", template.engine);
            return Err(Note::new("OutOfBounds", message));
        }
    }

    let usual = Timing::default();
    let span = |field: &str, set: Option<Span>, usual: Span, least: u64, most: Span| {
        plan_span(plan_name, field, set.unwrap_or(usual), Span(Duration::from_millis(least)), most)
    };
    let spec = FormationSpec {
        plan: plan_name.to_owned(),
        defaults: defaults.clone(),
        release,
        members,
        durability: plan.durability.unwrap_or(if members >= 3 || engine.elects {
            Durability::Strict
        } else {
            Durability::Preferred
        }),
        timing: Timing {
            failure_timeout: span(
                "failureTimeout",
                plan.failure_timeout,
                usual.failure_timeout,
                500,
                Span::seconds(300),
            )?,
            max_replica_lag: span(
                "maxReplicaLag",
                plan.max_replica_lag,
                usual.max_replica_lag,
                1000,
                Span::seconds(3600),
            )?,
        },
        replace_after: span("replaceAfter", plan.replace_after, REPLACE_AFTER, 1000, Span::seconds(365 * 86_400))?,
        established: false,
        bucket: None,
        archive: archive::policy(seen, plan, defaults, running)?,
        restore: running.and_then(|running| running.restore.clone()),
        origin: origin::digest(seen.database),
        setup: setup::resolve(seen, plan, defaults, &template, granted)?,
        firewalled: running.is_none_or(|running| running.firewalled),
        allow: reach::allow(asked, defaults)?,
        service: reach::service(seen, plan, defaults, granted)?,
        certificates: reach::certificates(plan_name, plan)?,
        tls_secret: None,
        password_secret: None,
        allow_admin_users: plan.allow_admin_users,
        tenant_operations: plan.tenant_operations.clone(),
        maintenance: changes::maintenance(asked, defaults)?,
        max_storage_size,
        pool: changes::pool(seen, defaults, members, running)?,
        hibernate: false,
        on_drain: plan.on_drain,
        upgrade,
        template,
    };
    footprint::fit(seen, plan, spec)
}

/// A span that a Plan sets, unless it is out of bounds.
pub(super) fn plan_span(plan: &str, field: &str, value: Span, least: Span, most: Span) -> Result<Span, Note> {
    let message = format!("plan {plan}'s {field} is {value}; its author must set it between {least} and {most}");
    (least..=most).contains(&value).then_some(value).ok_or_else(|| Note::new("InvalidPlan", message))
}

pub(super) fn time_zone(asked: &Shape, defaults: &Shape) -> String {
    asked.time_zone.as_deref().or(defaults.time_zone.as_deref()).unwrap_or("UTC").to_owned()
}

/// The defaults that a database joined its Plan with, and those added since that can take nothing from it.
fn kept_defaults(granted: &FormationSpec, plan: &PlanSpec) -> Shape {
    let (mut kept, present) = (granted.defaults.clone(), plan.defaults.clone());
    kept.deletion_protection = kept.deletion_protection.or(present.deletion_protection);
    if granted.archive.is_none() {
        (kept.backups, kept.time_zone) = (present.backups, present.time_zone);
    }
    kept
}

fn unknown_plan(name: &str, plans: &[&str]) -> Note {
    let message = match plans {
        [] => format!("plan {name} does not exist, nor does any other; ask a platform engineer to publish it"),
        _ => format!("plan {name} does not exist; have it published, or set plan to one of: {}", plans.join(", ")),
    };
    Note::new("UnknownPlan", message)
}

/// Lays the Database's resources over the Plan's, bending a default where it would contradict what was asked for.
pub(super) fn resources(asked: &Shape, defaults: &Shape) -> Result<Resources, Note> {
    let sides = |shape: &Shape| {
        let resources = shape.resources.unwrap_or_default();
        (resources.requests.unwrap_or_default(), resources.limits.unwrap_or_default())
    };
    let ((requests, limits), (usual_requests, usual_limits)) = (sides(asked), sides(defaults));
    let cpu = pair("cpu", (requests.cpu, limits.cpu), (usual_requests.cpu.unwrap_or(CPU), usual_limits.cpu))?;
    // The engine is configured to use its memory limit, so a limit on its own is the request as well.
    let usual_memory = (usual_requests.memory.or(usual_limits.memory).unwrap_or(MEMORY), usual_limits.memory);
    let memory = pair("memory", (requests.memory.or(limits.memory), limits.memory), usual_memory)?;
    let limits = Amounts { cpu: cpu.1, memory: memory.1 };
    Ok(Resources {
        requests: Some(Amounts { cpu: Some(cpu.0), memory: Some(memory.0) }),
        limits: (limits != Amounts::default()).then_some(limits),
    })
}

/// One resource's request and limit.
fn pair<T: Copy + Ord + Display>(
    name: &str,
    asked: (Option<T>, Option<T>),
    usual: (T, Option<T>),
) -> Result<(T, Option<T>), Note> {
    match asked {
        (Some(request), Some(limit)) if request > limit => Err(Note::new(
            "OutOfBounds",
            format!(
                "resources.requests.{name} {request} is above resources.limits.{name} {limit}; lower one or raise the other"
            ),
        )),
        (request, Some(limit)) => Ok((request.unwrap_or(usual.0.min(limit)), Some(limit))),
        (request, None) => {
            let request = request.unwrap_or(usual.0);
            Ok((request, usual.1.map(|limit| limit.max(request))))
        }
    }
}

fn within<T: Copy + Ord + Display>(
    plan: &str,
    field: &str,
    value: T,
    bounds: Bounds<T>,
    had: Option<T>,
) -> Result<(), Note> {
    let broken = match (bounds.min, bounds.max) {
        _ if had == Some(value) => return Ok(()),
        (_, Some(max)) if value > max => format!("above plan {plan}'s limit of {max}; ask for less"),
        (Some(min), _) if value < min => format!("below plan {plan}'s minimum of {min}; ask for more"),
        _ => return Ok(()),
    };
    Err(Note::new("OutOfBounds", format!("{field} is {value}, which is {broken}, or use another plan")))
}
