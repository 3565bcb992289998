//! The entries of the certificate Secrets.

use std::{collections::BTreeMap, fmt, path::Path};

use ring::digest::SHA256;
use serde::Serialize;

use super::Chain;
use crate::{engine::client::Credentials, lifecycle::TlsDigests, record::Incarnation};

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

/// PEM texts by name.
#[derive(Clone, Default, PartialEq)]
pub struct TlsFiles(pub BTreeMap<String, String>);

impl TlsFiles {
    /// A mounted Secret. What cannot be read is left out.
    pub fn read(directory: impl AsRef<Path>) -> Self {
        let entries = std::fs::read_dir(directory).into_iter().flatten().flatten();
        let read = |entry: std::fs::DirEntry| {
            Some((entry.file_name().into_string().ok()?, std::fs::read_to_string(entry.path()).ok()?))
        };
        Self(entries.filter_map(read).collect())
    }

    /// The empty text for what is missing.
    pub fn get(&self, name: &str) -> &str {
        self.0.get(name).map_or("", String::as_str)
    }

    pub fn set(&mut self, name: impl Into<String>, text: impl Into<String>) {
        self.0.insert(name.into(), text.into());
    }

    pub fn are_complete(&self, incarnation: Option<&Incarnation>) -> bool {
        let chains = Chain::ALL.into_iter().filter(|chain| *chain != Chain::Peer || incarnation.is_some());
        let mut names = chains.flat_map(|chain| {
            let KeyPairNames { certificate, key } = leaf(chain, incarnation);
            [certificate, key, bundle(chain).into()]
        });
        names.all(|name| self.0.contains_key(&name))
    }

    pub fn digests(&self) -> TlsDigests {
        TlsDigests {
            files: digest(&self.0),
            trust: digest(&[Chain::Client, Chain::Peer].map(|chain| self.get(bundle(chain)))),
        }
    }

    pub fn credentials(&self) -> Option<Credentials> {
        let KeyPairNames { certificate, key } = leaf(Chain::Client, None);
        let get = |name: &str| self.0.get(name).cloned();
        Some(Credentials { ca: get(bundle(Chain::Server))?, certificate: get(&certificate)?, key: get(&key)? })
    }

    /// The client Secret, which is a part of the members'.
    pub fn for_clients(&self) -> Option<Self> {
        let Credentials { ca, certificate, key } = self.credentials()?;
        Some(Self([("ca.crt".into(), ca), ("tls.crt".into(), certificate), ("tls.key".into(), key)].into()))
    }
}

/// Shows the names alone, so that no key reaches a log.
impl fmt::Debug for TlsFiles {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_set().entries(self.0.keys()).finish()
    }
}

/// The operator compares its own digests with those of older agents, so this can never change.
fn digest(value: &impl Serialize) -> String {
    let hash = ring::digest::digest(&SHA256, &serde_json::to_vec(value).unwrap_or_default());
    hash.as_ref().iter().take(8).map(|byte| format!("{byte:02x}")).collect()
}
