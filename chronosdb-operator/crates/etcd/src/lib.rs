//! Everything specific to etcd: its versions, IDs, flags, API calls, programs and data directory. Nothing here depends
//! on Kubernetes.

pub mod admin;
pub mod auth;
pub mod change;
pub mod cluster;
pub mod connection;
pub mod ctl;
pub mod flags;
pub mod hashes;
mod ids;
mod incarnation;
pub mod log;
pub mod ports;
pub mod program;
pub mod recovery;
pub mod replay;
pub mod rules;
pub mod scratch;
pub mod series;
pub mod support;
pub mod tls;
pub mod version;
pub mod volume;
pub mod wal;
pub mod watch;

pub use self::{
    ids::{ClusterId, MemberId},
    incarnation::Incarnation,
    version::Version,
};
