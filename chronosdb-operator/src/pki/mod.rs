//! A database's certificates. There are three chains, each with a CA of its own, so that a client's certificate can
//! act neither as a peer nor as a server, and no database's opens another.

mod authority;
mod certificate;
pub mod files;
mod rotation;
pub mod secret;
#[cfg(test)]
mod tests;

use self::certificate::Certificate;
pub use self::{
    authority::Authority,
    files::TlsFiles,
    rotation::{CertificatePlan, CertificateState, SecretUpdate, TargetSecret},
};
use crate::record::Incarnation;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Chain {
    /// What clients check members against.
    Server,
    Client,
    Peer,
}

impl Chain {
    const ALL: [Self; 3] = [Self::Server, Self::Client, Self::Peer];

    fn name(self) -> &'static str {
        match self {
            Self::Server => "server",
            Self::Client => "client",
            Self::Peer => "peer",
        }
    }
}

/// Whether an engine that has read the CAs of `loaded` would turn away the certificates of `mounted`.
pub fn distrusts(loaded: &TlsFiles, mounted: &TlsFiles, incarnation: &Incarnation) -> bool {
    [Chain::Client, Chain::Peer].into_iter().any(|chain| {
        let presented = Certificate::all(mounted.get(&files::leaf(chain, Some(incarnation)).certificate));
        let trusted = Certificate::all(loaded.get(files::bundle(chain)));
        !presented.is_empty() && !certificate::leads_to(&presented, &trusted)
    })
}
