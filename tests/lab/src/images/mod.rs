//! Container images, built without a container engine and imported straight into the nodes.

mod archive;
pub(crate) mod engines;
pub(crate) mod layers;
pub(crate) mod postgres;
mod store;

pub use archive::{Image, Recipe};

/// The sandbox image of every pod.
pub(crate) const PAUSE: &str = "lab.test/pause:1";
