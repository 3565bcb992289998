//! The operators, installed by Helm, with real pods and volumes: `make test-kind`.

mod backups;
mod chronosdb;
mod harness;
mod install;
mod monitoring;
mod podset;
mod strict;
mod users;
mod webapp;
mod whole_cluster;
