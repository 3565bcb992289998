//! What the cluster remembers about a database, beyond the life of its resource.

pub mod identity;
pub mod incarnation;
mod slot;
mod state;
pub mod store;

pub use identity::{ClusterId, MemberId, Seeded};
pub use incarnation::Incarnation;
pub use slot::Slot;
pub use state::{Engine, Record, RestoreLock, Seat, Settings, SpaceRepair, Start, StartCause, Upgrade};
pub use store::Records;
