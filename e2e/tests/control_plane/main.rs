//! The operators' binaries against a real control plane without nodes: `make test-control-plane`.

mod backup_admission;
mod backup_data;
mod backup_jobs;
mod chronosdb;
mod clients;
mod docs;
mod election;
mod example;
mod harness;
mod invariants;
mod monitoring;
#[cfg(target_os = "linux")]
mod open_files;
mod packaging;
mod plugin;
mod podset;
mod recovery;
mod released;
mod strict;
mod users;
mod webapp;
