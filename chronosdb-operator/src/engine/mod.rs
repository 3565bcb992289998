//! All that knows etcd: its versions, flags, API calls and tools.

pub mod changes;
pub mod remote;
pub mod replay;
pub mod scratch;
pub mod version;

pub use version::Version;
