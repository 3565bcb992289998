//! The record: a database's persistent state, stored in a ConfigMap and copied to its claims. It can outlive the
//! ChronosDB resource.

mod commit;
pub mod copies;
pub mod encoding;
mod fields;
mod ledger;
pub mod restore;
mod settings;
pub mod store;

pub use self::{
    fields::{MemberRecord, Record, SpaceRepair, Start, StartCause, Upgrade},
    restore::{RestoreLock, RestoreTarget, SetAside},
    settings::Settings,
    store::Records,
};
