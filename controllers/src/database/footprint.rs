//! Sizes a new database from its source's backup, where the engine holds all of its data in memory.

use shoal_api::{Bytes, Database, Formation, FoundSource, PlanSpec, Shape};

use super::{Observed, resolve, storage};
use crate::{engines, meta::Meta, runtime::Note};

/// Raises the defaults as far as the data needs and the Plan allows. A database keeps its defaults, and so this size.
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

fn asks_for_memory(asked: &Shape) -> bool {
    asked.resources.is_some_and(|resources| resources.memory().is_some())
}

/// The memory of the Database whose archive this is, if it still exists.
fn memory_of_source(seen: &Observed, source: &FoundSource) -> Option<Bytes> {
    let database = seen.world.within::<Database>(seen.database.space()).find(|other| other.id() == source.uid)?;
    seen.world.child::<Formation>(database.as_ref(), database.name())?.spec.template.resources.memory()
}
