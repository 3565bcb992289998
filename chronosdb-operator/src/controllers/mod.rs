//! One controller for each kind. Each has the same four files: `observe` reads the cluster into a plain value, `plan`
//! decides, `act` carries the steps out, and `report` builds the status.

pub mod backup;
pub mod database;
pub mod restore;
pub mod shared;
pub mod user;
