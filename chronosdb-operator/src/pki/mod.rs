//! A database's certificates. There are three chains (server, client and peer), each with its own CA. So a client
//! certificate cannot act as a peer or a server, and one database's certificates give no access to another. A
//! database with users has a fourth CA, for them.

mod authority;
#[cfg(test)]
mod fuzz;
mod rotation;
pub mod secret;
#[cfg(test)]
mod tests;
pub mod users_ca;

pub use self::{
    authority::{Authority, Issued, Subject, renewal_time},
    rotation::{CertificatePlan, CertificateState, SecretUpdate, TargetSecret},
};
