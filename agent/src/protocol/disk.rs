//! What an agent keeps on its volume, beside the engine's data.

use serde::{Deserialize, Serialize};
use shoal_api::{CopyId, LeadershipSpec, Term};

/// Everything that must outlive a restart. It is written whole, and synced, before the agent acts on it.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Disk {
    /// The copy of the data that the volume holds.
    pub copy: Option<Copy>,
    /// The newest register that the agent has seen. It never goes back to an older one.
    pub register: Option<LeadershipSpec>,
    /// The term that this copy finished taking up as leader, and may therefore resume.
    pub led: Option<Term>,
}

/// One copy of the data.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Copy {
    /// Its name.
    pub id: CopyId,
    /// Whether it can be relied on.
    pub state: CopyState,
}

/// Whether a copy can be relied on.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum CopyState {
    /// It is being initialised, cloned or rewound. Found so after a restart, it is worthless.
    Building,
    /// It was cloned or rewound from this term's leader, and has yet to replay to a consistent state. It does not vote.
    Settling(Term),
    /// It is consistent.
    Whole,
}

impl Disk {
    /// The copy, unless it is being built.
    pub fn built(&self) -> Option<&Copy> {
        self.copy.as_ref().filter(|copy| copy.state != CopyState::Building)
    }

    /// The copy's name, if it may vote and lead.
    pub fn whole(&self) -> Option<&CopyId> {
        self.copy.as_ref().filter(|copy| copy.state == CopyState::Whole).map(|copy| &copy.id)
    }

    pub(super) fn with_copy(&self, id: CopyId, state: CopyState) -> Self {
        Self { copy: Some(Copy { id, state }), register: self.register.clone(), led: None }
    }
}
