//! Who may read, prune and purge an archive.
