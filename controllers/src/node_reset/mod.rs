//! Resets clients' connections.
