//! Runs ChronosDB, a replicated database whose engine is etcd.

#![expect(unreachable_pub, reason = "nothing but `main` leaves this crate, so `pub` means `pub(crate)` in it")]

mod addresses;
mod agent;
mod api;
mod archive;
mod backup;
mod catalog;
mod cgroup;
mod cli;
mod config;
mod database;
mod engine;
mod labels;
mod lifecycle;
mod names;
mod outcome;
mod pki;
mod plugin;
mod pods;
mod proxy;
mod record;
mod refusals;
mod restore;
mod seed;
mod store;
mod unowned;
mod volume;
mod worker;

pub use self::cli::main;
