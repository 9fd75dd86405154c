//! What a chart's release keeps, and what an install must choose.

mod install;
mod releases;
