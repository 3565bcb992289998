//! Backups: taking and proving one, and a database's schedule and retention.

pub mod prune;
pub mod take;
