//! A database's certificates. There are three chains (server, client and peer), each with its own CA. So a client
//! certificate cannot act as a peer or a server, and one database's certificates give no access to another.

mod authority;
mod rotation;
pub mod secret;
#[cfg(test)]
mod tests;

pub use self::{
    authority::Authority,
    rotation::{CertificatePlan, CertificateState, SecretUpdate, TargetSecret},
};
