//! The certificate files that a member's etcd is started with, by name.

use crate::incarnation::Incarnation;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Chain {
    /// The members' server certificates, which clients verify.
    Server,
    Client,
    Peer,
}

impl Chain {
    pub const ALL: [Self; 3] = [Self::Server, Self::Client, Self::Peer];

    pub fn name(self) -> &'static str {
        match self {
            Self::Server => "server",
            Self::Client => "client",
            Self::Peer => "peer",
        }
    }
}

/// The names of a certificate and its key.
#[derive(Debug)]
pub struct KeyPairNames {
    pub certificate: String,
    pub key: String,
}

/// The file names of a chain's leaf certificate and key. The peer files are named after the incarnation, so a member of
/// an earlier incarnation loses its peer certificate and does not pick up the new one.
pub fn leaf(chain: Chain, incarnation: Option<&Incarnation>) -> KeyPairNames {
    pair(&match (chain, incarnation) {
        (Chain::Peer, Some(incarnation)) => peer_name(incarnation),
        _ => chain.name().into(),
    })
}

pub fn pair(stem: &str) -> KeyPairNames {
    KeyPairNames { certificate: format!("{stem}.crt"), key: format!("{stem}.key") }
}

/// The CAs that are trusted for a chain. There are two during a rotation.
pub fn bundle(chain: Chain) -> &'static str {
    match chain {
        Chain::Server => "server-ca.crt",
        Chain::Client => "client-ca.crt",
        Chain::Peer => "peer-ca.crt",
    }
}

/// The common name that members require in each other's peer certificates.
pub fn peer_name(incarnation: &Incarnation) -> String {
    format!("peer-{incarnation}")
}
