//! One setting that an engine reads only as it starts, and that a replica needs as much of as its leader has.

use shoal_api::{Applied, EngineReport, MemberSpec, SetupReport};

use crate::env::Env;

pub(crate) const NAME: &str = "max_connections";
pub(crate) const USUAL: u32 = 100;
/// No engine starts with this.
pub(crate) const FATAL: u32 = 999_999;

/// What the engine was last started with.
#[derive(Default)]
pub(crate) struct Started {
    pub(crate) run: String,
    pub(crate) value: u32,
    has_failed: bool,
}

fn wanted(member: Option<&MemberSpec>) -> u32 {
    member.and_then(|member| member.setup.parameters.0.get(NAME)?.parse().ok()).unwrap_or(USUAL)
}

impl Started {
    /// `floor` is the leader's value, for a replica.
    pub(crate) fn start(&mut self, member: Option<&MemberSpec>, floor: u32, env: &mut Env) {
        self.has_failed = wanted(member) == FATAL;
        self.value = floor.max(if self.has_failed { self.value.max(1) } else { wanted(member) });
        self.run = env.serial().to_string();
    }

    pub(crate) fn report(&self, member: &MemberSpec, pod: &str) -> SetupReport {
        let wanted = wanted(Some(member));
        let engine = EngineReport {
            hides_non_voters: true,
            run: self.run.clone(),
            revision: member.setup.revision.clone(),
            sized_for: None,
            pending: Vec::from_iter((wanted != self.value).then(|| NAME.into())),
            raises: wanted > self.value,
            lowers: wanted < self.value,
            failure: (self.has_failed && wanted == FATAL).then(|| "out of memory".into()),
            memory: member.template.resources.memory(),
            ..Default::default()
        };
        let applied = member.setup.revision.clone().map(|revision| Applied { revision, problem: None });
        SetupReport { pod: pod.into(), engine: Some(engine), applied, ..Default::default() }
    }
}
