//! How each database stands towards a Rollout.

use shoal_api::{
    Build, Conditioned, Database, Enrolment, Formation, FormationStatus, Operation, OperationSpec, RemarkState,
    Rollout, STALLED, Time, Update,
};

use super::{Observed, checks, gates};
use crate::{
    meta::Meta,
    operations::{self, RELEASE_FAILED, Record},
    roster::Roster,
    runtime::{Actions, Write},
    turns, upkeep,
};

/// Annotation of an Operation: it returns its database.
pub(super) const REVERTS: &str = "shoal.dev/reverts";

#[derive(PartialEq)]
pub(super) enum State {
    /// It had the build already.
    Current,
    Due,
    /// It is due once all others have proven the build.
    Asleep,
    Waiting(String),
    Skipped(String),
    Running,
    Updated,
    Returned,
    Failed(String),
}

pub(super) struct Case<'a> {
    pub(super) key: String,
    pub(super) database: &'a Database,
    pub(super) roster: Roster<'a>,
    pub(super) record: Record<'a>,
    /// This Rollout's.
    pub(super) enrolment: Option<&'a Enrolment>,
    pub(super) is_canary: bool,
    pub(super) state: State,
}

impl Case<'_> {
    /// A compare-and-swap on the Formation.
    pub(super) fn enrol(&self, enrolment: Enrolment) -> Write {
        let status = Some(FormationStatus { rollout: Some(enrolment), ..Default::default() });
        Write::Status(Box::new(Formation { status, ..self.roster.formation.clone() }))
    }

    /// The Operation that brings it to what its enrolment says.
    pub(super) fn operation(&self, rollout: &Rollout) -> Operation {
        let is_reverting = self.enrolment.is_some_and(|enrolment| enrolment.reverting);
        let update = Some(Update { member: None, rollout: Some(rollout.name().into()) });
        let stem = if is_reverting { "rollback" } else { "rollout" };
        let mut operation = self.record.next(rollout, stem, OperationSpec { update, ..Default::default() });
        operation.metadata.annotations = is_reverting.then(|| [(REVERTS.into(), "true".into())].into());
        operation
    }

    /// Whether its tenant has put it where it shows nothing about the build.
    pub(super) fn is_resting(&self) -> bool {
        self.roster.formation.spec.hibernate || self.database.spec.suspend
    }

    pub(super) fn remark(&self) -> Option<(RemarkState, String)> {
        match &self.state {
            State::Failed(why) => Some((RemarkState::Failed, why.clone())),
            State::Running => Some((RemarkState::Updating, operations::describe(self.record.open?))),
            State::Skipped(why) => Some((RemarkState::Skipped, why.clone())),
            State::Waiting(why) => Some((RemarkState::Waiting, why.clone())),
            State::Asleep => Some((RemarkState::Waiting, "it is hibernated, and follows the last wave".into())),
            State::Returned => Some((RemarkState::Returned, format!("it runs {} again", self.enrolment?.from.release))),
            State::Current | State::Due | State::Updated => None,
        }
    }
}

/// The databases that it selects or has touched, canaries first.
pub(super) fn cases<'a>(
    seen: &Observed<'a>,
    build: &Build,
    now: Time,
    actions: &mut Actions<Rollout>,
) -> Vec<Case<'a>> {
    let Observed { rollout, world, .. } = *seen;
    let case = |formation: &'a Formation| {
        let database = world.named::<Database>(formation, formation.name()).filter(|one| !one.is_deleting())?;
        let enrolment = formation.enrolment().filter(|enrolment| enrolment.uid == rollout.id());
        (enrolment.is_some() || checks::selects(rollout, database, world)).then(|| Case {
            key: turns::key(formation),
            database,
            roster: Roster::gather(formation, world),
            record: Record::of(formation, world, |one| one.is_child_of(rollout)),
            enrolment,
            is_canary: rollout.spec.canary_selector.as_ref().is_some_and(|selector| selector.picks(database)),
            state: State::Due,
        })
    };
    let mut cases: Vec<Case> = world.all::<Formation>().filter_map(|formation| case(formation)).collect();
    for case in &mut cases {
        case.state = match case.enrolment {
            Some(_) => enrolled(case, build),
            None => candidate(seen, case, build, now, actions).err().unwrap_or(State::Due),
        };
    }
    cases.sort_by_key(|case| !case.is_canary);
    cases
}

/// Only a member that fails on the build counts against it. A tenant who cancels the Operation is just left out.
fn enrolled(case: &Case, build: &Build) -> State {
    let ended = case.record.last.and_then(|last| Some((last, operations::failure(last)?)));
    match ended {
        _ if case.record.open.is_some() => State::Running,
        _ if case.roster.formation.spec.build() == *build => State::Updated,
        Some((_, failure)) if failure.reason == RELEASE_FAILED => State::Failed(failure.message.clone()),
        Some((last, _)) => State::Skipped(operations::describe(last)),
        // It was updated, and has been upgraded since.
        None if case.record.last.is_some() => State::Updated,
        None if case.database.spec.suspend || case.roster.hibernation_stops_rollout() => {
            State::Skipped("it was suspended or hibernated during its update".into())
        }
        None => State::Due,
    }
}

fn candidate(
    seen: &Observed,
    case: &Case,
    build: &Build,
    now: Time,
    actions: &mut Actions<Rollout>,
) -> Result<(), State> {
    let (&Observed { rollout, world, .. }, formation) = (seen, case.roster.formation);
    let place = |one: &Rollout| (one.created(), one.name().to_owned());
    let mut open =
        world.all::<Rollout>().filter(|other| other.status.as_ref().is_none_or(|status| status.finished_at.is_none()));
    let is_for_it = |other: &Rollout| match other.status.as_ref().and_then(|status| status.build.as_ref()) {
        Some(theirs) => checks::fits(theirs, case.database, &case.roster).is_ok(),
        None => other.holding(STALLED).is_none(),
    };
    let has_claim = |other: &Rollout| {
        formation.enrolment().is_some_and(|enrolment| enrolment.uid == other.id())
            || (place(other) < place(rollout) && checks::selects(other, case.database, world) && is_for_it(other))
    };
    checks::fits(build, case.database, &case.roster).map_err(State::Skipped)?;
    // Only the later one ever waits, so that two cannot wait for each other.
    match open.find(|other| has_claim(other)) {
        Some(other) if place(other) < place(rollout) => {
            return Err(State::Waiting(format!("waiting for Rollout {} to end", other.name())));
        }
        Some(other) => return Err(State::Skipped(format!("the later Rollout {} has it", other.name()))),
        None => {}
    }
    if formation.spec.build() == *build {
        return Err(State::Current);
    }
    if case.roster.is_asleep() {
        return Err(State::Asleep);
    }
    if let Some(other) = case.record.other {
        return Err(State::Waiting(format!("waiting for {}", operations::describe(other))));
    }
    checks::is_well(case.database, &case.roster).map_err(|why| {
        // A member that has just restarted, or a readiness probe that lags, is no reason to leave the database out for good.
        let since = checks::unwell_since(case.database, &case.roster);
        let has_lasted = since.is_some_and(|since| actions.outlasts(since, gates::GRACE, now));
        if has_lasted { State::Skipped(why) } else { State::Waiting(why) }
    })?;
    checks::is_backed_up(rollout, &case.roster, world, now).map_err(State::Skipped)?;
    let closed = (!rollout.spec.urgent).then(|| upkeep::await_window(formation, now, actions)).flatten();
    closed.map_or(Ok(()), |why| Err(State::Waiting(why)))
}
