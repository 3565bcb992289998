//! The certificate files that a member's etcd is started with, by name.

use crate::incarnation::Incarnation;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Chain {
    /// What clients check members against.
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

/// The peers' pair is named for its incarnation, so that a member of an earlier one loses its own and gets no other.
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

/// The common name that peers ask of each other.
pub fn peer_name(incarnation: &Incarnation) -> String {
    format!("peer-{incarnation}")
}
