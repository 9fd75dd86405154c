//! The cluster itself: its network, control plane, nodes and disks.

mod control_plane;
mod credentials;
pub mod disks;
mod entry;
pub mod init;
mod kubectl;
mod lifecycle;
pub mod network;
pub mod node;
mod node_config;
pub mod object_store;
pub mod storage;
