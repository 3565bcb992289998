//! The one way that data enters a database: a Job builds a verified cluster of one member in a new directory on that
//! member's volume. It changes nothing that is there, and takes effect only when the record is told.

pub mod build;
mod checks;
pub mod inspect;
pub mod job;
mod material;

pub use self::job::{SeedTarget, bootstrap_job, inspect_job, seed_job};
