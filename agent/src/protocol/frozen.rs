//! What a member does while its volume completes no write.

use super::{Disk, Mode, Step, View};

impl View {
    /// A leader whose volume is frozen counts as hung, so that it is stopped and another voter takes over. A sole voter
    /// has no successor, and goes on serving what it can read.
    pub fn on_frozen_volume(self, disk: &Disk) -> Self {
        let has_rivals = disk.register.as_ref().is_some_and(|register| register.quorum.voters.len() > 1);
        match self.mode {
            Mode::Leader(_) if has_rivals => Self { mode: Mode::Hung, ..self },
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
