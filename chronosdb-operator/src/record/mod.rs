//! What the cluster remembers about a database, beyond the life of its resource.

pub mod copies;
pub mod encoding;
pub mod identity;
pub mod incarnation;
mod ledger;
mod restore;
mod slot;
mod state;
pub mod store;

pub use self::{
    identity::{ClusterId, MemberId, SeededCluster},
    incarnation::Incarnation,
    restore::{RestoreLock, RestoreTarget, SetAside},
    slot::Ordinal,
    state::{Engine, MemberRecord, Record, Settings, SpaceRepair, Start, StartCause, Upgrade},
    store::Records,
};
