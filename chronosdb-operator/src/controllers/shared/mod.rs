//! What all controllers use: the caches, and the ways to read a database or a Job from them.

pub mod caches;
pub mod database_info;
pub mod deadline;
pub mod dry_run;
#[cfg(test)]
pub mod fixtures;
pub mod index;
pub mod job_cache;
pub mod job_progress;
pub mod state_client;
pub mod tenancy;
pub mod user_cache;
