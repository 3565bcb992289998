//! The resources of `db.novacraft.com/v1alpha1`, and the names of their conditions. Field docs are what `kubectl explain`
//! prints.

pub mod auth;
pub mod backup;
pub mod conditions;
pub mod database;
pub mod database_status;
pub mod destination;
pub mod external;
#[cfg(test)]
mod fuzz;
pub mod interval;
pub mod maintenance;
pub mod placement;
pub mod policy;
mod reserved_flags;
pub mod restore;
pub mod user;
pub mod values;

use k8s_openapi::apimachinery::pkg::apis::meta::v1 as meta;
use operator_core::Time;

pub use self::{backup::ChronosDBBackup, database::ChronosDB, restore::ChronosDBRestore, user::ChronosDBUser};

/// Converts the time type of Kubernetes' own kinds.
pub fn time_of(time: &meta::Time) -> Time {
    Time::from_timestamp(time.0.as_second(), 0).unwrap_or_default()
}
