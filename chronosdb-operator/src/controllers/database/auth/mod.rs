//! Decides everything about a database's authentication: when it is on, and which users etcd has. Pure.
//!
//! Users are part of the database's reconcile: what is declared is compared with what etcd has. So a deleted
//! ChronosDBUser needs no finalizer.

mod observed;
pub mod report;
pub mod settings;
mod steps;
mod switch;
#[cfg(test)]
mod tests;
mod users;

use chronosdb_api::ChronosDB;

pub use self::{
    observed::{DeclaredUser, ObservedAuth},
    steps::{AuthStep, NewUser},
};
use crate::lifecycle::View;

/// Independent chains of steps, so that a user list that cannot be written does not keep a deleted user in.
pub fn plan(database: &ChronosDB, view: &View<'_>, observed: &ObservedAuth) -> Vec<Vec<AuthStep>> {
    let mut chains = users::plan(database, view, observed);
    chains.extend(switch::plan(database, view, observed, chains.is_empty()));
    chains
}
