//! What the engine is to be like: the Member's setup, less what the engine would refuse, and the Secrets.

use std::{collections::BTreeMap, sync::Arc};

use serde::{Deserialize, Serialize};
use shoal_api::{Account, Bytes, Cpu, Member, Resources, Setup};
use tokio::sync::watch;

use crate::{
    Settings,
    api::{Heard, update},
    engine::{Setting, Steward},
    secrets::{self, Held, Prints},
    store,
};

/// Lets a container that restarts while the API server is away admit the same clients, with the same settings.
const FILE: &str = "arrangement.json";

#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Arrangement {
    pub(crate) setup: Setup,
    /// The memory and processors to configure the engine for; those of the pod's arguments until the Member is known.
    pub(crate) size: Option<(Bytes, Cpu)>,
    /// The setup's parameters, as the engine takes them.
    pub(crate) settings: BTreeMap<String, Setting>,
    /// Why it does not take the others.
    pub(crate) refusals: Vec<String>,
    #[serde(skip)]
    pub(crate) prints: Prints,
    /// Every User by its UID, with its account once that is recorded. `None` until the API server has said.
    #[serde(skip)]
    pub(crate) users: Option<BTreeMap<String, Option<Account>>>,
}

impl Arrangement {
    /// The one that the agent has last worked out in this pod.
    pub(crate) fn stored() -> anyhow::Result<Self> {
        Ok(serde_json::from_str(&secrets::read(FILE)?)?)
    }
}

/// The lesser of what the pod has and what it is to have. So settings shrink before the pod does, and grow after it.
fn size(member: &Member, settings: &Settings) -> (Bytes, Cpu) {
    let allocation =
        member.status.as_ref().and_then(|status| status.allocation.as_ref()).filter(|one| one.pod == settings.pod_uid);
    let of =
        |resources: Resources| (resources.memory().unwrap_or(settings.memory), resources.cpu().unwrap_or(settings.cpu));
    let (has, wanted) =
        (of(allocation.and_then(|one| one.has).unwrap_or_default()), of(member.spec.template.resources));
    (has.0.min(wanted.0), has.1.min(wanted.1))
}

/// Keeps `wanted` current, for ever.
pub(super) async fn follow(
    steward: &impl Steward,
    settings: &Settings,
    mut heard: watch::Receiver<Heard>,
    mut held: watch::Receiver<Held>,
    wanted: watch::Sender<Option<Arc<Arrangement>>>,
) {
    let mut last = Arrangement::stored().ok();
    loop {
        let member = heard.borrow_and_update().member.clone();
        if let Some((setup, size)) = member.as_ref().map(|member| (&member.spec.setup, size(member, settings)))
            && last.as_ref().is_none_or(|last| (&last.setup, last.size) != (setup, Some(size)))
        {
            let (settings, refusals) =
                taken(steward.vet(&setup.parameters, size.0).await, last.take().unwrap_or_default().settings);
            let new = Arrangement { setup: setup.clone(), size: Some(size), settings, refusals, ..Default::default() };
            if let Err(error) =
                store::replace_private(&secrets::file(FILE), &serde_json::to_vec(&new).unwrap_or_default())
            {
                tracing::warn!("{error:#}");
            }
            last = Some(new);
        }
        let Held { prints, accounts } = held.borrow_and_update().clone();
        let users = member.zip(accounts).map(|(member, mut accounts)| {
            member.spec.users.iter().map(|uid| (uid.clone(), accounts.remove(uid))).collect()
        });
        update(&wanted, last.clone().map(|last| Arc::new(Arrangement { prints, users, ..last })));
        tokio::select! {
            Ok(()) = heard.changed() => {}
            Ok(()) = held.changed() => {}
            else => return,
        }
    }
}

/// The settings, and the refusals. A parameter whose new value is refused keeps the one that it had.
fn taken(
    vetted: BTreeMap<String, Result<Setting, String>>,
    mut before: BTreeMap<String, Setting>,
) -> (BTreeMap<String, Setting>, Vec<String>) {
    let mut refusals = Vec::new();
    let settings = vetted.into_iter().filter_map(|(name, verdict)| {
        let verdict = verdict.map_err(|why| refusals.push(format!("parameter {name} is not applied: {why}")));
        verdict.ok().or(before.remove(&name)).map(|setting| (name, setting))
    });
    (settings.collect(), refusals)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_mistake_in_one_parameter_changes_no_other_and_keeps_its_old_value() {
        let of = |value: &str| Setting { value: value.into(), at_start: false };
        let vetted = [("work_mem", Err("invalid".into())), ("jit", Ok(of("off"))), ("nonsense", Err("unknown".into()))];
        let before = [("work_mem", of("8MB")), ("jit", of("on")), ("removed", of("1"))];
        let (settings, refusals) =
            taken(vetted.map(|(k, v)| (k.into(), v)).into(), before.map(|(k, v)| (k.into(), v)).into());
        assert_eq!(settings, [("jit".into(), of("off")), ("work_mem".into(), of("8MB"))].into());
        assert_eq!(refusals.len(), 2);
    }
}
