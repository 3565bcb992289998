//! Runs ChronosDB, a replicated database whose engine is etcd.

#![expect(unreachable_pub, reason = "nothing but `main` leaves this crate, so `pub` means `pub(crate)` in it")]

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

pub use self::cli::main;
