//! Keeps enough memory and disk for the data, where the engine holds all of it in memory.

use shoal_api::{Bytes, Database, Formation, FormationSpec, FoundSource, PlanSpec, Shape};

use super::{Observed, resolve, storage};
use crate::{engines, meta::Meta, runtime::Note};

/// Raises a new database's defaults as far as its source's data needs and the Plan allows. A database keeps its defaults, and so this size.
pub(super) fn make_room(
    seen: &Observed,
    plan: &PlanSpec,
    source: &FoundSource,
    defaults: &mut Shape,
) -> Result<(), Note> {
    let Some(footprint) = engines::footprint(source) else { return Ok(()) };
    let memory = |asked: &Shape, defaults: &Shape| {
        resolve::resources(asked, defaults).map(|resources| resources.memory().unwrap_or(Bytes(0)))
    };
    let within = |wanted: Bytes, most: Option<Bytes>| most.map_or(wanted, |most| wanted.min(most));

    // For a backup that does not say what its data took, the database that made it is a better guide than an estimate.
    let known = memory_of_source(seen, source).filter(|_| source.memory.is_none());
    let wanted = within(known.unwrap_or(footprint.memory), plan.limits.memory.max);
    if wanted > memory(&Shape::default(), defaults)? && !asks_for_memory(&seen.database.spec.shape) {
        let resources = defaults.resources.get_or_insert_default();
        resources.requests.get_or_insert_default().memory = Some(wanted);
        resources.limits.iter_mut().for_each(|limits| limits.memory = limits.memory.and(Some(wanted)));
    }
    let (has, least) = (memory(&seen.database.spec.shape, defaults)?, footprint.least_memory);
    if has < least {
        let way_out = match plan.limits.memory.max.filter(|most| *most < least) {
            Some(most) => format!("plan {} allows at most {most}, so use another plan", seen.database.spec.plan),
            None => "ask for at least that".into(),
        };
        let message = format!("memory in resources is {has}, and its source needs {least}; {way_out}");
        return Err(Note::new("OutOfBounds", message));
    }

    let usual = defaults.storage.clone().unwrap_or_default();
    let most = seen.database.spec.shape.storage.as_ref().and_then(|asked| asked.max_size).or(usual.max_size);
    let wanted = within(within(footprint.storage, plan.limits.storage.max), most);
    if wanted > usual.size.unwrap_or(storage::SIZE) {
        defaults.storage.get_or_insert_default().size = Some(wanted);
    }
    Ok(())
}

/// Refuses less memory than the data takes, and gives the volume the size that the memory calls for.
pub(super) fn fit(seen: &Observed, plan: &PlanSpec, mut spec: FormationSpec) -> Result<FormationSpec, Note> {
    let running = seen.roster.as_ref().map(|roster| &roster.formation.spec);
    let memory = spec.template.resources.memory().unwrap_or(Bytes(0));
    let had = running.and_then(|running| running.template.resources.memory());
    if let Some(data) = data_in_memory(seen)
        && let Some(least) = engines::memory_for(spec.template.engine, data).min(had).filter(|least| memory < *least)
    {
        let message = format!(
            "memory in resources is {memory}, and the data takes up to {data}, which needs {least}; ask for at least \
             that, or delete keys first"
        );
        return Err(Note::new("OutOfBounds", message));
    }

    let size = spec.template.storage_size;
    let Some(needed) = engines::storage_for(&spec).filter(|needed| size < *needed) else { return Ok(spec) };
    // A database that an earlier release gave less keeps its volume until an edit needs more.
    let was_short = |running: &FormationSpec| {
        running.template.storage_size < needed && engines::storage_for(running) >= Some(needed)
    };
    if running.is_some_and(was_short) {
        return Ok(spec);
    }
    let asked = seen.database.spec.shape.storage.clone().unwrap_or_default();
    let (what, most) = match (plan.limits.storage.max, asked.max_size, asked.size) {
        (Some(most), ..) if most < needed => (format!("plan {} allows at most", spec.plan), most),
        (_, Some(most), _) if most < needed => ("storage.maxSize is".into(), most),
        (_, _, Some(asked)) if spec.max_storage_size < Some(needed) => ("storage.size is".into(), asked),
        _ => {
            spec.template.storage_size = needed;
            return Ok(spec);
        }
    };
    let message = format!(
        "memory {memory} needs {needed} of storage for the append-only file, and {what} {most}; ask for more storage or \
         less memory, or set parameters.mode to cache"
    );
    Err(Note::new("OutOfBounds", message))
}

/// The most that a member has reported. A hibernated database has only the reports of its last pods.
fn data_in_memory(seen: &Observed) -> Option<Bytes> {
    let statuses = seen.roster.iter().flat_map(|roster| &roster.seats).filter_map(|seat| seat.member.status.as_ref());
    statuses.filter_map(|status| status.setup.as_ref()?.engine.as_ref()?.data_in_memory).max()
}

fn asks_for_memory(asked: &Shape) -> bool {
    asked.resources.is_some_and(|resources| resources.memory().is_some())
}

/// The memory of the Database whose archive this is, if it still exists.
fn memory_of_source(seen: &Observed, source: &FoundSource) -> Option<Bytes> {
    let database = seen.world.within::<Database>(seen.database.space()).find(|other| other.id() == source.uid)?;
    seen.world.child::<Formation>(database.as_ref(), database.name())?.spec.template.resources.memory()
}
