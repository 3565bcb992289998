//! Runs ChronosDB, a replicated database whose engine is etcd.

pub mod agent;
pub mod api;
pub mod archive;
pub mod backup;
pub mod catalog;
mod cli;
pub mod config;
pub mod database;
pub mod engine;
pub mod lifecycle;
pub mod names;
pub mod pki;
pub mod plugin;
pub mod record;
pub mod restore;
pub mod seed;
pub mod store;
pub mod worker;

pub use cli::main;
