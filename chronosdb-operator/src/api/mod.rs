//! The resources of `db.novacraft.com/v1alpha1`. Field docs are what `kubectl explain` prints.

pub mod backup;
pub mod database;
pub mod database_status;
pub mod destination;
pub mod interval;
pub mod placement;
pub mod policy;
pub mod restore;
pub mod values;
