//! What the API server looks at in a change: the validation rules of the CRDs, and the term on the `-rw` slice.

use std::any::Any;

use k8s_openapi::api::discovery::v1::EndpointSlice;
use shoal_api::{Formation, Leadership, LeadershipSpec, Member, Quorum};
use shoal_controllers::meta::Meta;

use crate::{
    Breach, Sabotage,
    env::{Env, note},
};

fn both<'a, K: 'static>(old: &'a dyn Any, new: &'a mut dyn Any) -> Option<(&'a K, &'a mut K)> {
    old.downcast_ref().zip(new.downcast_mut())
}

/// A controller that breaks a rule has a bug, even though the real API server would stop it.
pub(super) fn admit(old: &dyn Any, new: &mut dyn Any, env: &mut Env) {
    if let Some((old, new)) = both::<Leadership>(old, new).filter(|(old, new)| old.spec != new.spec) {
        register(&old.spec, &mut new.spec, env);
    } else if both::<Member>(old, new).is_some_and(|(old, new)| old.spec.retiring && !new.spec.retiring) {
        env.violate(Breach::BadWrite, "a retiring member came back".into());
    } else if both::<Formation>(old, new).is_some_and(|(old, new)| old.spec.established && !new.spec.established) {
        env.violate(Breach::BadWrite, "an established database ceased to be".into());
    } else if both::<Formation>(old, new).is_some_and(|(_, new)| new.spec.template.image == crate::sre::BROKEN) {
        env.violate(Breach::BadWrite, "the database adopted a Release that never started".into());
    } else if let Some((old, new)) = both::<EndpointSlice>(old, new).filter(|(old, _)| old.name().ends_with("-rw")) {
        let (before, after) = (stamp(old), stamp(new));
        if after < before {
            env.violate(Breach::RouteWentBack, format!("from term {before:?} to {after:?}"));
        }
    }
}

pub(crate) fn stamp(slice: &EndpointSlice) -> Option<u32> {
    slice.annotation("shoal.dev/term")?.parse().ok()
}

fn register(old: &LeadershipSpec, new: &mut LeadershipSpec, env: &mut Env) {
    if env.without(Sabotage::NextRecordedAtOnce)
        && let Some(next) = new.next.take()
    {
        new.quorum = next;
    }
    if env.without(Sabotage::LeadsWithLessThanItsVote) {
        new.election.iter_mut().for_each(|election| election.position = None);
    }
    note!(env, "register: {}", describe(new));
    let rises = new.term >= old.term && new.revision > old.revision;
    let one_leader = new.term > old.term || old.leader.is_none() || new.leader == old.leader;
    if !(rises && one_leader && new.leader.as_ref().is_none_or(|leader| new.quorum.voters.contains(leader))) {
        env.violate(Breach::BadWrite, format!("the register went from {} to {}", describe(old), describe(new)));
    }
}

pub(crate) fn describe(register: &LeadershipSpec) -> String {
    let quorum = |quorum: &Quorum| {
        let voters: Vec<&str> = quorum.voters.iter().map(|voter| voter.as_str()).collect();
        format!("{} of [{}]", quorum.acks, voters.join(" "))
    };
    let parts = [
        Some(format!("term {} revision {}", register.term, register.revision)),
        register.leader.as_ref().map(|leader| format!("leader {leader}")),
        register.address.map(|address| format!("at {address}")),
        Some(format!("acks {}", quorum(&register.quorum))),
        register.next.as_ref().map(|next| format!("next {}", quorum(next))),
        register.hand_over_to.as_ref().map(|member| format!("hand over to {member}")),
        (!register.retired.is_empty()).then(|| format!("retired {:?}", register.retired)),
    ];
    parts.into_iter().flatten().collect::<Vec<_>>().join(", ")
}
