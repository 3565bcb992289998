//! Backups: taking and proving one, and a database's schedule and retention.

pub mod brief;
pub mod controller;
pub mod find;
#[cfg(test)]
pub mod fixtures;
pub mod index;
mod jobs;
pub mod keeper;
mod places;
mod plan;
pub mod prune;
mod queue;
mod retention;
pub mod schedule;
pub mod sources;
pub mod subject;
pub mod take;
#[cfg(test)]
mod tests;
pub mod upkeep;
