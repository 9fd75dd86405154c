//! Valkey and Redis restores give back exactly what was there.
