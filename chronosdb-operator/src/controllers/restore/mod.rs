//! Restores. The data is built and checked beside what is there, and one write of the record makes it the database.

pub mod controller;
mod observe;
pub mod plan;
mod report;
pub mod source;
#[cfg(test)]
mod tests;
