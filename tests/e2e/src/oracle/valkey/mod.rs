//! The oracle for Valkey and Redis.
