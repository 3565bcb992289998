//! The entries of the certificate Secrets.

use std::{collections::BTreeMap, fmt, path::Path};

use k8s_openapi::{ByteString, api::core::v1::Secret};
use operator_core::digest;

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

pub(super) fn pair(stem: &str) -> KeyPairNames {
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
pub struct TlsFiles(pub(super) BTreeMap<String, String>);

impl TlsFiles {
    pub fn of(secret: &Secret) -> Self {
        let entries = secret.data.iter().flatten();
        Self(entries.map(|(name, bytes)| (name.clone(), String::from_utf8_lossy(&bytes.0).into_owned())).collect())
    }

    /// A mounted Secret. What cannot be read is left out.
    pub fn read(directory: impl AsRef<Path>) -> Self {
        let entries = std::fs::read_dir(directory).into_iter().flatten().flatten();
        let read = |entry: std::fs::DirEntry| {
            Some((entry.file_name().into_string().ok()?, std::fs::read_to_string(entry.path()).ok()?))
        };
        Self(entries.filter_map(read).collect())
    }

    /// As a Secret's `data`.
    pub fn data(&self) -> BTreeMap<String, ByteString> {
        self.0.iter().map(|(name, text)| (name.clone(), ByteString(text.clone().into_bytes()))).collect()
    }

    /// The empty text for what is missing.
    pub(super) fn get(&self, name: &str) -> &str {
        self.0.get(name).map_or("", String::as_str)
    }

    pub(super) fn set(&mut self, name: impl Into<String>, text: impl Into<String>) {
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
