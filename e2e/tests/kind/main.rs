//! The operators, installed by Helm, with real pods and volumes: `make test-kind`.

mod chronosdb;
mod backups;
mod harness;
mod install;
mod monitoring;
mod podset;
mod webapp;
