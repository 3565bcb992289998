//! What is stored in a backup destination, and the backends that reach one. `docs/backup-format.md` is the contract.

pub mod archive;
pub mod backend;
pub mod catalog;
mod codec;
#[cfg(any(test, feature = "fixtures"))]
pub mod fixtures;
#[cfg(test)]
mod fuzz;
pub mod keys;
pub mod layout;
pub mod manifest;
pub mod plain_snapshot;
mod store;
#[cfg(test)]
mod tests;
pub mod transfer;

pub use self::{
    backend::{
        StoreConfig,
        interface::{Download, Locked},
    },
    store::Store,
};
