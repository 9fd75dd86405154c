//! What a member does while its volume completes no write.

use super::{Disk, Mode, Step, View};

impl View {
    /// A leader whose volume is frozen counts as hung, so that it is stopped and another voter takes over. Where no
    /// election can end without the leader's own vote, it goes on serving what it can read.
    pub fn on_frozen_volume(self, disk: &Disk) -> Self {
        let quorum = disk.register.as_ref().map(|register| &register.quorum);
        let is_replaceable = quorum.is_some_and(|quorum| quorum.voters.len() > quorum.reports_needed());
        match self.mode {
            Mode::Leader(_) if is_replaceable => Self { mode: Mode::Hung, ..self },
            _ => self,
        }
    }
}

impl Step {
    /// Whether it would block on a frozen volume, and the agent with it.
    pub fn needs_volume(&self) -> bool {
        !matches!(self, Self::Wait | Self::Exit | Self::Stop(_) | Self::Detach)
    }
}
