//! Full and frozen disks.
