//! What the cluster remembers about a database, beyond the life of its resource.

pub mod identity;
pub mod incarnation;

pub use identity::{ClusterId, MemberId, Seeded};
pub use incarnation::Incarnation;
