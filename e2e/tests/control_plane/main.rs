//! The operators' binaries against a real control plane without nodes: `make test-control-plane`.

mod election;
mod backup_data;
mod harness;
mod podset;
mod recovery;
mod webapp;
