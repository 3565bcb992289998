//! What passes between the operator and the programs in its pods: their arguments, results and state.
//!
//! The two sides may be of different releases, since an upgrade of the operator restarts no pod. So fields here are only
//! ever added, with a default, and never renamed.

mod addresses;
pub mod agent_args;
pub mod agent_state;
pub mod certificate;
pub mod file_transfer;
#[cfg(test)]
mod fuzz;
pub mod jobs;
pub mod login;
mod ordinal;
pub mod out_of_memory;
pub mod pod;
pub mod tls_files;
pub mod verdicts;

pub use self::{addresses::Addresses, ordinal::Ordinal};
