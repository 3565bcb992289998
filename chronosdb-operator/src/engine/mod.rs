//! All that knows etcd: its versions, flags, API calls and tools.

pub mod admin;
pub mod auth;
pub mod changes;
pub mod client;
pub mod ctl;
pub mod flags;
pub mod hashes;
pub mod log;
pub mod program;
pub mod recovery;
pub mod remote;
pub mod replay;
pub mod rules;
pub mod scratch;
pub mod support;
pub mod version;
pub mod wal;

pub use self::version::Version;
