//! What the cluster remembers about a database, beyond the life of its resource.

pub mod copies;
mod encoding;
pub mod identity;
pub mod incarnation;
mod ledger;
mod restore;
mod slot;
mod state;
pub mod store;

pub use encoding::Reading;
pub use identity::{ClusterId, MemberId, Seeded};
pub use incarnation::Incarnation;
pub use ledger::Ledger;
pub use restore::{RestoreLock, SeedTarget, SetAside};
pub use slot::Slot;
pub use state::{Engine, Record, Seat, Settings, SpaceRepair, Start, StartCause, Upgrade};
pub use store::Records;
