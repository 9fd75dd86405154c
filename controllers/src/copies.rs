//! Keeps a Backup, Operation, Migration or Rollout from running again when it is copied without its status.
