//! Everything specific to etcd: its versions, IDs, flags, API calls, programs and data directory. Nothing here depends
//! on Kubernetes.

pub mod admin;
pub mod auth;
mod bolt;
pub mod change;
pub mod cluster;
pub mod connection;
pub mod contents;
pub mod ctl;
pub mod external;
pub mod flags;
#[cfg(test)]
mod fuzz;
pub mod hashes;
mod ids;
mod incarnation;
pub mod leases;
pub mod log;
pub mod ports;
mod probing;
pub mod program;
pub mod recovery;
pub mod replay;
pub mod rules;
pub mod scratch;
pub mod secret;
pub mod series;
pub mod snapshot;
pub mod support;
pub mod tls;
mod unary_channel;
pub mod version;
pub mod volume;
pub mod wal;
pub mod watch;

pub use self::{
    ids::{ClusterId, MemberId},
    incarnation::Incarnation,
    version::Version,
};
