//! Clients that use the connection Secret as it is, directly or through the pooler.

mod pooler;
mod resets;
