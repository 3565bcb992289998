//! Runs ChronosDB, a replicated database whose engine is etcd.

pub mod api;
pub mod engine;
pub mod record;
