//! Restores. The data is built and checked beside what is there, and one write of the record makes it the database.

pub mod controller;
mod jobs;
mod plan;
pub mod source;
pub mod survivor;
mod target;
#[cfg(test)]
mod tests;

use crate::{api::restore::Source, worker::pod::child_name};

/// What a restore that was committed is remembered by. It is the same for an object that is created again.
pub fn identity(name: &str, source: &Source) -> String {
    operator_core::digest(&(name, source))
}

/// The name of the backup of the data that a restore replaces.
pub fn saved_name(name: &str, uid: &str) -> String {
    child_name(name, uid, "before")
}
