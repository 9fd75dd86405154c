//! The size and class of a database's volumes. Claims that exist have the last word, also over a new Formation.

use k8s_openapi::api::core::v1::PersistentVolumeClaim;
use shoal_api::{Bytes, Condition, FormationSpec, FoundSource, PlanSpec, Shape};

use super::Observed;
use crate::{
    claims::{class_of, requested},
    meta::Meta,
    runtime::Note,
};

/// What holds where neither the Database nor its Plan says.
pub(super) const SIZE: Bytes = Bytes::mebi(1024);
const DEFAULT_CLASS_ANNOTATION: &str = "storageclass.kubernetes.io/is-default-class";

pub(super) fn size(
    seen: &Observed,
    defaults: &Shape,
    running: Option<&FormationSpec>,
    source: Option<&FoundSource>,
    most: Option<Bytes>,
) -> Result<Bytes, Note> {
    let size = |shape: &Shape| shape.storage.as_ref()?.size;
    // The smallest claim, so that a growth which the class refused can be taken back.
    let smallest = seen.volumes().filter_map(requested).min();
    let present = smallest.or(running.map(|running| running.template.storage_size)).unwrap_or(Bytes(0));
    // The data, with a quarter more and 256Mi for the log.
    let needed = source.map_or(Bytes(0), |source| Bytes::mebi(source.size.div_ceil(1 << 20) * 5 / 4 + 256));
    match size(&seen.database.spec.shape) {
        Some(asked) if asked < needed => Err(Note::new(
            "OutOfBounds",
            format!("storage.size is {asked}, and its source needs {needed}; ask for at least that"),
        )),
        asked if most.is_some() => {
            let is_filling = crowded(seen).next().is_some();
            let growing_to = running
                .filter(|_| is_filling)
                .map(|running| running.template.storage_size)
                .min(most)
                .unwrap_or(Bytes(0));
            Ok(asked.or(size(defaults)).unwrap_or(SIZE).max(present).max(needed).max(growing_to))
        }
        Some(asked) if asked < present => Err(Note::new(
            "StorageShrunk",
            format!(
                "storage.size {asked} is below the present {present}, and volumes cannot shrink; set it to {present} or more"
            ),
        )),
        Some(asked) => Ok(asked),
        None => Ok(size(defaults).unwrap_or(SIZE).max(present).max(needed)),
    }
}

/// The default gives way to the Plan's limit, which may have been lowered since.
pub(super) fn max_size(seen: &Observed, plan: &PlanSpec, defaults: &Shape) -> Result<Option<Bytes>, Note> {
    let asked = seen.database.spec.shape.storage.clone().unwrap_or_default();
    match asked.size.zip(asked.max_size).filter(|(size, most)| size > most) {
        Some((size, most)) => Err(Note::new(
            "OutOfBounds",
            format!("storage.size {size} is above storage.maxSize {most}; lower one or raise the other"),
        )),
        None => Ok(asked.max_size.or_else(|| {
            let usual = defaults.storage.as_ref()?.max_size?;
            Some(plan.limits.storage.max.map_or(usual, |limit| usual.min(limit)))
        })),
    }
}

/// The sizes of the file systems that are filling up. One that is much larger than its PVC is shared, as a folder on the
/// node's own disk is, and a larger PVC would get no more room.
fn crowded(seen: &Observed) -> impl Iterator<Item = Bytes> {
    seen.roster.iter().flat_map(|roster| &roster.seats).filter_map(|seat| {
        let capacity = seen.volumes().find(|claim| claim.name() == seat.name()).and_then(capacity);
        seat.setup_report()?.crowded.filter(|found| capacity.is_none_or(|capacity| found.0 / 2 < capacity.0))
    })
}

fn capacity(claim: &PersistentVolumeClaim) -> Option<Bytes> {
    Bytes::from_quantity(&claim.status.as_ref()?.capacity.as_ref()?.get("storage")?.0).ok()
}

/// Adds half to the volumes when one fills up, also while the rest of the Database is refused. A file system that is
/// well below the present size has yet to get the last growth.
pub(super) fn grow(seen: &Observed, spec: &mut FormationSpec) {
    let size = spec.template.storage_size;
    if let Some(most) = spec.max_storage_size.filter(|_| crowded(seen).any(|found| found.0 >= size.0 / 4 * 3)) {
        spec.template.storage_size =
            Bytes::mebi((size.0 / 2).saturating_mul(3).div_ceil(1 << 20).min(most.0 >> 20)).max(size);
    }
}

/// Puts the API server's refusal to grow a claim in terms of the Database.
pub(super) fn refused_growth(seen: &Observed, running: &FormationSpec, stalled: &Condition) -> Option<Note> {
    let (wanted, present) = (running.template.storage_size, seen.volumes().filter_map(requested).min()?);
    let message = format!(
        "storage.size {wanted} cannot be had; set it back to {present}, or apply a resync Operation for one replica at a \
         time to have it cloned at the new size. {}",
        stalled.message
    );
    let is_about_a_claim = stalled.reason == "Refused" && stalled.message.contains("update PersistentVolumeClaim");
    (is_about_a_claim && present < wanted).then(|| Note::new("StorageNotGrown", message))
}

/// The class that a database has stays allowed under the Plan that it `is_granted` by.
pub(super) fn class(
    seen: &Observed,
    plan: &PlanSpec,
    defaults: &Shape,
    running: Option<&FormationSpec>,
    is_granted: bool,
) -> Result<Option<String>, Note> {
    let name = |shape: &Shape| shape.storage.as_ref()?.class_name.clone();
    let (asked, claimed) = (
        name(&seen.database.spec.shape),
        seen.volumes().min_by_key(|claim| claim.created()).and_then(class_of).map(str::to_owned),
    );
    let has = running.map(|running| running.template.storage_class_name.clone()).or(claimed.clone().map(Some));
    let offered = plan.limits.storage_classes.as_deref();
    let wanted = match (asked, has) {
        // The oldest claim's, so that removing the field undoes a change that is under way.
        (None, Some(has)) if is_granted || running.is_none() => return Ok(has.map(|has| claimed.unwrap_or(has))),
        (Some(asked), Some(has)) if is_granted && [&has, &claimed].contains(&&Some(asked.clone())) => {
            return Ok(Some(asked));
        }
        (None, None) => return first_class(seen, name(defaults).or_else(|| offered?.first().cloned())),
        (None, Some(has)) => has.or(claimed),
        (asked, _) => asked,
    };
    if let Some((class, offered)) = wanted.as_ref().zip(offered).filter(|(class, offered)| !offered.contains(class)) {
        let plan = &seen.database.spec.plan;
        let message = format!(
            "plan {plan} does not allow storage class {class}; set storage.className to one of: {}",
            offered.join(", ")
        );
        return Err(Note::new("NotAllowed", message));
    }
    first_class(seen, wanted)
}

/// Claims of a class that does not exist would wait for ever, and could not be corrected. A cluster that has no class
/// at all binds volumes that were made by hand.
fn first_class(seen: &Observed, wanted: Option<String>) -> Result<Option<String>, Note> {
    let fits = seen.classes.iter().any(|class| match &wanted {
        Some(name) => class.name() == name,
        None => class.annotation(DEFAULT_CLASS_ANNOTATION) == Some("true"),
    });
    if fits || seen.classes.is_empty() {
        return Ok(wanted);
    }
    let cause = wanted.map_or("the cluster has no default storage class".to_owned(), |name| {
        format!("storage class {name} does not exist")
    });
    let names: Vec<&str> = seen.classes.iter().map(|class| class.name()).collect();
    Err(Note::new(
        "UnknownStorageClass",
        format!("{cause}; have one made, or set storage.className to one of: {}", names.join(", ")),
    ))
}
