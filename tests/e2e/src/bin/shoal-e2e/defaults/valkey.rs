//! What Valkey and Redis confirm, and how they stand overload.
