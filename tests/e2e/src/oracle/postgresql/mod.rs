//! The oracle for PostgreSQL.
