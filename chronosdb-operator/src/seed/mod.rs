//! The one way that data enters a database: a Job builds a verified cluster of one member in a new directory on that
//! member's volume. It changes nothing that is there, and takes effect only when the record is told.

pub mod build;
mod checks;
pub mod inspect;
mod job;
mod material;

pub use job::{Placing, empty_job, inspect_job, job};
