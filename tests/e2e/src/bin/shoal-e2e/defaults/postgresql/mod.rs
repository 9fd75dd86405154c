//! What PostgreSQL and MongoDB acknowledge, and what their owners can and cannot do.

mod commits;
mod mongodb;
mod owners;
mod unlogged;
