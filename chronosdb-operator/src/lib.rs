//! Runs ChronosDB, a replicated database whose engine is etcd. `docs/architecture.md` explains the layout.

#![expect(unreachable_pub, reason = "only `main` and `api` leave this crate, so `pub` means `pub(crate)` in it")]

mod cli;
mod config;
mod controllers;
mod lifecycle;
mod pki;
mod plugin;
#[cfg(test)]
mod removable_guards;
mod render;
mod state;

pub use chronosdb_api as api;

pub use self::cli::main;
