//! All that knows etcd: its versions, flags, API calls and tools.

pub mod version;

pub use version::Version;
