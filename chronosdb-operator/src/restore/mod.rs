//! Restores. The data is built and checked beside what is there, and one write of the record makes it the database.

pub mod controller;
mod jobs;
mod plan;
pub mod source;
#[cfg(test)]
mod tests;
