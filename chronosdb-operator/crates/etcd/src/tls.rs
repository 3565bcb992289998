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

/// The CAs that are trusted for ChronosDBUsers' certificates. They sign nothing else, so they can be distrusted without
/// touching any other client.
pub const USERS_BUNDLE: &str = "users-ca.crt";
/// The one of them that signs now.
pub const USERS_ISSUER: &str = "users-issuer.crt";
/// The clients' and the users' CAs together, since etcd takes one file.
pub const ALL_CLIENTS_BUNDLE: &str = "all-clients-ca.crt";

/// A client certificate without a common name, and so without a user. A request that is passed on with it has only the
/// rights of its own password.
pub fn anonymous() -> KeyPairNames {
    pair("anonymous")
}

/// The optional ways in which a member serves clients.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct ClientAccess {
    /// It trusts the users' CAs.
    pub users: bool,
    pub plaintext: bool,
}

impl ClientAccess {
    pub fn needs_anonymous_certificate(self) -> bool {
        self.users || self.plaintext
    }

    /// The files that a member needs for them.
    pub fn files(self) -> impl Iterator<Item = String> {
        let KeyPairNames { certificate, key } = anonymous();
        let pair = self.needs_anonymous_certificate().then_some([certificate, key]);
        pair.into_iter().flatten().chain(self.users.then(|| ALL_CLIENTS_BUNDLE.into()))
    }
}

/// The common name that members require in each other's peer certificates.
pub fn peer_name(incarnation: &Incarnation) -> String {
    format!("peer-{incarnation}")
}
