//! One database's members, read the same way by every controller: who leads, who is up, who may go down.

mod seat;

use std::{cmp::Ordering, sync::Arc};

use k8s_openapi::api::core::v1::Pod;
pub use seat::Seat;
use shoal_api::{
    Activity, Build, Cause, Complaint, CopyId, Durability, Formation, Leadership, LeadershipSpec, LogReport, Member,
    Operation, Purpose, Report, SetupReport, Slot, StandbyState, Upgrading, names,
};

use crate::{
    builds,
    engines::{self, Traits},
    meta::Meta,
    operations,
    runtime::{Note, Watches, World},
};

/// A Formation, with the Leadership, Members and pods that are its own.
pub struct Roster<'a> {
    /// The Formation.
    pub formation: &'a Formation,
    /// Its Leadership.
    pub leadership: Option<&'a Leadership>,
    /// Its members, in order of name.
    pub seats: Vec<Seat<'a>>,
    /// Members that restore or upgrade beside the database, or have its data from before an upgrade. They are no part of it.
    pub asides: Vec<Seat<'a>>,
    operations: &'a [Arc<Operation>],
}

impl<'a> Roster<'a> {
    /// Adds the kinds that a roster is gathered from.
    pub fn watches(watches: Watches) -> Watches {
        watches.and::<Formation>().and::<Leadership>().and::<Member>().and::<Pod>().and::<Operation>()
    }

    /// Reads a Formation's roster from the caches.
    pub fn gather(formation: &'a Formation, world: &'a World) -> Self {
        let members = world.beside::<Member>(formation).iter().filter(|member| member.is_child_of(formation));
        let leadership = world.child::<Leadership>(formation, formation.name());
        let first = leadership.and_then(|leadership| leadership.spec.lineage.as_ref()).map(CopyId::member);
        let (seats, asides, operations) = (Vec::new(), Vec::new(), world.beside(formation));
        let empty = Self { formation, leadership, seats, asides, operations };
        let votes = |seat: &Seat| empty.register().is_some_and(|register| register.quorum.includes_member(seat.name()));
        let is_aside = |seat: &Seat| match seat.purpose() {
            Some(Purpose::Drill) => true,
            Some(Purpose::Replace) => first != Some(seat.name()) && !seat.has_joined(),
            Some(Purpose::Found | Purpose::Upgrade) | None => empty.compare_major(seat).is_ne() && !votes(seat),
        };
        let all = members.map(|member| Seat { member, pod: world.child(member.as_ref(), member.name()) });
        let (asides, seats) = all.partition(is_aside);
        Self { seats, asides, ..empty }
    }

    /// What is particular to its engine.
    pub fn traits(&self) -> &'static Traits {
        engines::traits(self.formation.spec.template.engine)
    }

    /// Whether an import is under way on an engine without a log. An agent takes no snapshot of a part of an import.
    pub fn import_blocks_backups(&self) -> bool {
        self.formation.spec.setup.import.is_some() && !self.traits().has(engines::Feature::Log)
    }

    /// The later major version that has taken over, until the Formation has adopted it.
    pub fn upgraded(&self) -> Option<&'a Build> {
        let (build, had) = (&self.register()?.upgrade.as_ref()?.build, &self.formation.spec.template);
        builds::compare_majors(had.engine, &build.version, &had.version).is_gt().then_some(build)
    }

    /// How a member's major version stands to that of the database.
    pub fn compare_major(&self, seat: &Seat) -> Ordering {
        let template = &self.formation.spec.template;
        let present = self.upgraded().map_or(&template.version, |build| &build.version);
        builds::compare_data(template.engine, &seat.member.spec.template.version, present)
    }

    /// The upgrade that has asked the leader to stop. One that has said how it ended asks for nothing more.
    pub fn fence(&self) -> Option<&'a Upgrading> {
        let slot = self.slot()?;
        let goes_on = self.operations.iter().any(|one| one.id() == slot.uid && operations::finished_at(one).is_none());
        slot.upgrade.as_ref().filter(|order| order.fence && goes_on)
    }

    /// Whether an upgrade has stopped the leader, and keeps the election that followed open.
    pub fn is_fenced(&self) -> bool {
        let order = self.fence();
        let is_held = |register: &LeadershipSpec| order.is_some_and(|order| order.term.next() == register.term);
        self.register().is_some_and(|register| register.leader.is_none() && is_held(register))
    }

    /// The roster of the living Formation that owns `child`.
    pub fn around(child: &impl crate::runtime::Kind, world: &'a World) -> Option<Self> {
        let formation = world.named::<Formation>(child, child.group())?;
        (child.is_child_of(formation) && !formation.is_deleting()).then(|| Self::gather(formation, world))
    }

    /// The register, unless it is missing or blank.
    pub fn register(&self) -> Option<&'a LeadershipSpec> {
        self.leadership.map(|leadership| &leadership.spec).filter(|register| !register.is_blank())
    }

    /// That, or else the newest that a member remembers.
    pub fn last_register(&self) -> Option<&'a LeadershipSpec> {
        let remembered = || self.seats.iter().filter_map(|seat| seat.report()?.remembered.as_deref());
        self.register().or_else(|| remembered().max_by_key(|register| register.version()))
    }

    /// The Operation that holds the database. One that was deleted just as it took the slot leaves it written, and
    /// its orders count for nothing.
    pub fn slot(&self) -> Option<&'a Slot> {
        self.slot_holder().and(self.formation.status.as_ref()?.operation.as_ref())
    }

    /// The Operation that the slot names.
    pub fn slot_holder(&self) -> Option<&'a Operation> {
        let slot = self.formation.status.as_ref()?.operation.as_ref()?;
        self.operations.iter().find(|operation| operation.id() == slot.uid).map(AsRef::as_ref)
    }

    /// The member of this name.
    pub fn seat(&self, name: &str) -> Option<Seat<'a>> {
        self.seats.iter().copied().find(|seat| seat.name() == name)
    }

    /// The member of this name, also if it stands aside.
    pub fn any_seat(&self, name: &str) -> Option<Seat<'a>> {
        self.seats.iter().chain(&self.asides).copied().find(|seat| seat.name() == name)
    }

    /// The member that stands aside for the restore of this name.
    pub fn restoring(&self, id: &str) -> Option<Seat<'a>> {
        let is_ordered = |seat: &Seat| seat.member.spec.restore.as_ref().is_some_and(|order| order.id == id);
        self.asides.iter().copied().find(|seat| is_ordered(seat) && !seat.member.spec.retiring)
    }

    /// How the serving leader's archiving fares, once it has said.
    pub fn log_report(&self) -> Option<&'a LogReport> {
        let term = self.register()?.term;
        self.serving_leader()?.archive_report()?.log.as_ref().filter(|log| log.term == term)
    }

    /// What the serving leader says about the setup.
    pub fn setup_report(&self) -> Option<&'a SetupReport> {
        self.serving_leader()?.setup_report()
    }

    /// What to say while the leader has yet to confirm something of the setup.
    pub fn awaiting_setup(&self) -> String {
        match self.serving_leader() {
            None => "waiting for a leader".into(),
            Some(leader) if leader.setup_report().is_some() => format!("waiting for {} to apply it", leader.name()),
            Some(leader) => format!(
                "waiting for {} to apply it. An agent from before Users never does, until a Rollout replaces it",
                leader.name()
            ),
        }
    }

    /// The member that the register names as leader, in whatever state.
    pub fn named_leader(&self) -> Option<Seat<'a>> {
        self.seat(self.register()?.leading_member()?)
    }

    /// Whether the register names this member as leader.
    pub fn is_named_leader(&self, seat: &Seat) -> bool {
        self.register().and_then(LeadershipSpec::leading_member) == Some(seat.name())
    }

    /// What a member says about the current term.
    pub fn current_report(&self, seat: &Seat<'a>) -> Option<&'a Report> {
        seat.report().filter(|report| self.register().is_some_and(|register| register.term == report.term))
    }

    /// The leader's report, once it has taken up this term. It may still be waiting for replicas.
    pub fn leader_report(&self) -> Option<&'a Report> {
        let report = self.current_report(&self.named_leader()?)?;
        let acting = matches!(report.activity, Activity::Promoting | Activity::Leading);
        (acting && report.copy == self.register()?.leader).then_some(report)
    }

    /// The leader, once it admits clients.
    pub fn serving_leader(&self) -> Option<Seat<'a>> {
        self.leader_report().filter(|report| report.activity == Activity::Leading).and(self.named_leader())
    }

    /// What the leader says about a member's present copy.
    pub(crate) fn standby(&self, seat: &Seat) -> Option<StandbyState> {
        self.leader_report()?.standby(seat.copy()?)
    }

    /// Whether a replica serves reads and keeps up, by its own word and by the leader's.
    pub fn keeps_up(&self, seat: &Seat<'a>) -> bool {
        let following = |report: &Report| report.activity == Activity::Following && report.complaint.is_none();
        !seat.is_leaving()
            && !seat.is_frozen()
            && self.current_report(seat).is_some_and(following)
            && self.standby(seat) == Some(StandbyState::Current)
    }

    /// Whether a member's present copy votes.
    pub fn votes(&self, seat: &Seat) -> bool {
        self.register().zip(seat.copy()).is_some_and(|(register, copy)| register.enforced().voters.contains(copy))
    }

    /// Whether a member does all that a member should.
    pub fn is_up(&self, seat: &Seat<'a>) -> bool {
        let serves = if self.is_named_leader(seat) { self.serving_leader().is_some() } else { self.keeps_up(seat) };
        serves && (self.votes(seat) || self.is_denied_vote(seat)) && seat.has_ready_pod()
    }

    /// The replicas that could take over at once.
    pub fn successors(&self) -> impl Iterator<Item = &Seat<'a>> {
        self.seats.iter().filter(|seat| self.keeps_up(seat) && self.votes(seat) && !seat.member.spec.retiring)
    }

    /// Whether a damaged member can be rebuilt: some member holds all the data, and has found no damage in it.
    pub fn has_sound_member(&self) -> bool {
        let may_vote =
            |seat: &Seat| self.register().is_some_and(|register| register.quorum.includes_member(seat.name()));
        self.seats.iter().any(|seat| !seat.is_damaged() && may_vote(seat) && !seat.member.spec.retiring)
    }

    /// Whether it is hibernated to the end: no member has a pod, and the archive has the whole log.
    pub fn is_asleep(&self) -> bool {
        self.formation.spec.hibernate && self.seats.iter().all(|seat| seat.member.spec.hibernate && seat.pod.is_none())
    }

    /// Whether a Rollout must wait for it to be woken. No member tries the build while it sleeps, so that must have run before.
    pub fn hibernation_stops_rollout(&self) -> bool {
        let is_build_proven = self.formation.enrolment().is_some_and(|its| its.hibernated || its.reverting);
        self.formation.spec.hibernate && !(self.is_asleep() && is_build_proven)
    }

    /// Why the database takes no writes, if it takes none.
    pub fn outage(&self) -> Option<Note> {
        let Some(register) = self.register() else {
            return Some(Note::new(Cause::NoLeader.reason(), "it has no leader yet"));
        };
        let (term, needed) = (register.term, register.quorum.reports_needed());
        let voters = |says: fn(&Report) -> bool| -> Vec<&str> {
            let saying = |seat: &&Seat<'a>| self.current_report(seat).is_some_and(says);
            let voting = |seat: &&Seat<'a>| seat.copy().is_some_and(|copy| register.quorum.voters.contains(copy));
            self.seats.iter().filter(saying).filter(voting).map(Seat::name).collect()
        };
        let short_of = |present: &[&str]| {
            let absent = register.quorum.members().into_iter().filter(|member| !present.contains(member));
            format!(
                "{} of the {needed} voters needed to elect a leader safely are there, and acknowledged commits may be on \
                 {} alone; bring them back. Only if their volumes are lost for good, give those commits up with a \
                 recover Operation",
                present.len(),
                absent.collect::<Vec<_>>().join(", "),
            )
        };
        if self.is_fenced() {
            return Some(Note::new(Cause::Upgrading.reason(), "it is stopped while its data is upgraded"));
        }
        let Some(leader) = register.leading_member() else {
            let voted = voters(|report| report.position.is_some() && !report.crashed);
            return Some(if voted.len() < needed {
                Note::new(Cause::TooFewVoters.reason(), format!("term {term} has no leader: {}", short_of(&voted)))
            } else {
                Note::new(Cause::Electing.reason(), format!("electing the leader of term {term}"))
            });
        };
        let deaf = voters(|report| report.complaint == Some(Complaint::LeaderSilent));
        let heard = self.seats.iter().any(|seat| self.keeps_up(seat) && seat.has_ready_pod());
        let leader_is_up = self.named_leader().is_some_and(|seat| seat.has_ready_pod());
        if !deaf.is_empty() && !heard && (register.quorum.acks > 0 || !leader_is_up) {
            return Some(Note::new(
                Cause::LeaderSilent.reason(),
                format!("leader {leader} does not answer: {}", short_of(&deaf)),
            ));
        }
        let Some(report) = self.leader_report() else {
            return Some(Note::new(Cause::LeaderDown.reason(), format!("leader {leader} is not serving")));
        };
        let quorum = register.enforced();
        let gone = |voter: &&CopyId| report.standby(voter) == Some(StandbyState::Gone);
        let present = quorum.voters.len().saturating_sub(1 + quorum.voters.iter().filter(gone).count());
        if present < quorum.acks.into() {
            let message = format!(
                "commits wait: each needs the word of {} of the replicas, and leader {leader} reaches {present}",
                quorum.acks
            );
            return Some(Note::new(Cause::WritesWaiting.reason(), message));
        }
        if report.activity != Activity::Leading {
            return Some(Note::new(Cause::Promoting.reason(), format!("{leader} is taking over as leader")));
        }
        (!leader_is_up && !heard)
            .then(|| Note::new(Cause::LeaderDown.reason(), format!("the pod of leader {leader} is not ready")))
    }

    /// Whether it takes writes while one of its members is down. Members that share a node may have one vote between them,
    /// and the database then has no voter to spare.
    pub fn can_spare_one(&self) -> bool {
        let spec = &self.formation.spec;
        let has_spare_voter = spec.durability != Durability::Strict
            || !self.seats.iter().any(|seat| self.is_denied_vote(seat))
            || self.register().is_some_and(|register| register.quorum.reports_needed() > 1);
        spec.can_spare_one() && has_spare_voter
    }

    /// Whether a member may be taken down now, and if not, why. Everything that disturbs a member asks here.
    pub fn may_go_down(&self, seat: &Seat<'a>) -> Result<(), String> {
        let others = || self.seats.iter().filter(|other| other.name() != seat.name());
        let down: Vec<&str> = others().filter(|other| !self.is_up(other)).map(Seat::name).collect();
        let working = |report: &Report| matches!(report.activity, Activity::Following | Activity::Leading);
        // A repair never waits for health, and a member that serves no one cannot be missed.
        if down.is_empty() || !(seat.report().is_some_and(working) && seat.has_ready_pod() && self.votes(seat)) {
            return Ok(());
        }
        let quorum = self.register().map(LeadershipSpec::enforced);
        let needed = quorum.map_or(0, |quorum| quorum.reports_needed().max(usize::from(quorum.acks) + 1));
        if others().filter(|other| self.is_up(other) && self.votes(other)).count() >= needed {
            return Ok(());
        }
        Err(format!("{} cannot go down while {} is not up", seat.name(), down.join(" and ")))
    }
}

/// The pods of a database's pooler that clients are sent to.
pub(crate) fn ready_poolers<'a>(sibling: &impl crate::runtime::Kind, world: &'a World) -> Vec<&'a Pod> {
    let all = world.beside::<Pod>(sibling).iter().map(AsRef::as_ref);
    all.filter(|pod: &&Pod| pod.label(names::ROLE_LABEL) == Some(names::POOLER) && seat::is_ready(pod)).collect()
}
