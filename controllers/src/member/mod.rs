//! Gives a Member its claim and its pod, and says how it stands.

mod claim;
mod decide;
mod placeholder;
mod pod;
#[cfg(test)]
mod tests;

use k8s_openapi::api::{
    core::v1::{Node, PersistentVolumeClaim},
    storage::v1::StorageClass,
};
use shoal_api::{Bucket, Database, Member, Time};

use crate::{
    claims,
    meta::Meta,
    placement,
    roster::{Roster, Seat},
    runtime::{Actions, Controller, Kind, Watches, World},
};

/// The member controller.
pub struct MemberController;

/// What the member controller decides from.
pub struct Observed<'a> {
    member: &'a Member,
    /// `None` once the database is being deleted.
    roster: Option<Roster<'a>>,
    claim: Option<&'a PersistentVolumeClaim>,
    /// Whether that claim can grow.
    can_grow: bool,
    /// The node that its volume ties it to.
    home: Option<&'a Node>,
    /// For the other members' volumes, the Operations, and the Bucket.
    world: &'a World,
}

impl Controller for MemberController {
    const NAME: &'static str = "member";
    const SUSPENDABLE: bool = true;
    type Primary = Member;
    type Observed<'a> = Observed<'a>;

    fn watches(watches: Watches) -> Watches {
        placement::watches(Roster::watches(watches)).and::<StorageClass>().and::<Bucket>()
    }

    fn gather<'a>(&'a self, member: &'a Member, world: &'a World) -> Observed<'a> {
        let wanted = world.named::<Database>(member, member.group()).is_some_and(|database| !database.is_deleting());
        let claim = world.named(member, member.name());
        Observed {
            member,
            roster: Roster::around(member, world).filter(|_| wanted),
            claim,
            can_grow: claim.is_some_and(|claim| claims::can_grow(claim, world)),
            home: placement::node_of(&Seat { member, pod: None }, world).and_then(|name| world.global(name)),
            world,
        }
    }

    fn decide(seen: &Observed, now: Time) -> Actions<Member> {
        decide::decide(seen, now)
    }
}
