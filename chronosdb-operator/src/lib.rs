//! Runs ChronosDB, a replicated database whose engine is etcd.

pub mod api;
pub mod archive;
pub mod backup;
pub mod engine;
pub mod record;
pub mod seed;
pub mod store;
pub mod worker;
