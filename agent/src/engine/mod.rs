//! What the agent needs of an engine. Each engine is one folder here.

pub(crate) mod postgresql;

use std::{net::IpAddr, time::Duration};

use anyhow::Result;
use shoal_api::Term;

use crate::protocol::{Outcome, Step, View};

/// One database server, on this pod's volume.
pub(crate) trait Engine {
    /// How it stands. This does not wait for the server.
    async fn observe(&mut self, failure_timeout: Duration) -> View;

    /// Resolves when `observe` may have something new to say.
    async fn changed(&mut self);

    /// Carries out a step. The future may be dropped if the step [yields](Step::yields_to_elections).
    async fn perform(&mut self, step: &Step) -> Result<Outcome>;

    /// The means to check on another member's server.
    fn probe(&self) -> impl Probe + use<Self>;
}

/// Asks a leader for a sign of life, over a kept connection.
pub(crate) trait Probe: Send + 'static {
    /// Whether the server at `address` leads this term, or is getting on with becoming its leader.
    fn ask(&mut self, address: IpAddr, term: Term) -> impl Future<Output = bool> + Send;

    /// Drops the connection.
    fn hang_up(&mut self);
}
