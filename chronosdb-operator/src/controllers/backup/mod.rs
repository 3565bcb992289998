//! Backups: taking and proving one, and a database's schedule and retention.

pub mod controller;
mod observe;
mod plan;
mod report;
mod slots;
#[cfg(test)]
mod tests;
