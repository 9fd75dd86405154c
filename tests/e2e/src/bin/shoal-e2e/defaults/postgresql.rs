//! What PostgreSQL acknowledges, and what its owner can and cannot do.
