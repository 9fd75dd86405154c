//! The machine underneath: its processes, files, cgroups and installed programs.

pub mod cgroups;
pub mod command;
pub mod daemon;
mod drivers;
pub mod files;
mod guest;
pub mod tools;
