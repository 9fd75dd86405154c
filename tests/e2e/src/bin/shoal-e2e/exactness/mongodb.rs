//! MongoDB restores give back exactly what was there.
