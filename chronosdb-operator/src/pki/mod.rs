//! A database's certificates. There are three chains, each with a CA of its own, so that a client's certificate can
//! act neither as a peer nor as a server, and no database's opens another.

mod authority;
mod rotation;
pub mod secret;
#[cfg(test)]
mod tests;

pub use self::{
    authority::Authority,
    rotation::{CertificatePlan, CertificateState, SecretUpdate, TargetSecret},
};
