//! The entries of the certificate Secrets.

use std::{collections::BTreeMap, fmt, path::Path};

use chronosdb_etcd::{
    Incarnation,
    connection::Credentials,
    tls::{self, Chain, KeyPairNames, bundle, leaf},
};
use ring::digest::SHA256;
use serde::Serialize;

use crate::certificate::{self, Certificate};

/// PEM texts by name.
#[derive(Clone, Default, PartialEq)]
pub struct TlsFiles(pub BTreeMap<String, String>);

impl TlsFiles {
    /// Reads a mounted Secret, and skips files that cannot be read.
    pub fn read(directory: impl AsRef<Path>) -> Self {
        let entries = std::fs::read_dir(directory).into_iter().flatten().flatten();
        let read = |entry: std::fs::DirEntry| {
            Some((entry.file_name().into_string().ok()?, std::fs::read_to_string(entry.path()).ok()?))
        };
        Self(entries.filter_map(read).collect())
    }

    /// Returns an empty string for a missing entry.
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
        let users = self.0.get(tls::USERS_BUNDLE).map(String::as_str);
        let bundles = [Chain::Client, Chain::Peer].map(|chain| self.get(bundle(chain))).into_iter().chain(users);
        TlsDigests { files: digest(&self.0), trust: digest(&bundles.collect::<Vec<_>>()) }
    }

    pub fn credentials(&self) -> Option<Credentials> {
        self.credentials_of(leaf(Chain::Client, None))
    }

    pub fn credentials_of(&self, KeyPairNames { certificate, key }: KeyPairNames) -> Option<Credentials> {
        let get = |name: &str| self.0.get(name).cloned();
        Some(Credentials { ca: get(bundle(Chain::Server))?, certificate: get(&certificate)?, key: get(&key)? })
    }

    /// The entries of the client Secret, which are a subset of the members' Secret.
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

/// The operator compares its own digests with those of older agents, so the result for their files must never change.
fn digest(value: &impl Serialize) -> String {
    let hash = ring::digest::digest(&SHA256, &serde_json::to_vec(value).unwrap_or_default());
    hash.as_ref().iter().take(8).map(|byte| format!("{byte:02x}")).collect()
}

/// Whether an etcd that started with the CAs in `loaded` would reject the certificates in `mounted`.
pub fn distrusts(loaded: &TlsFiles, mounted: &TlsFiles, incarnation: &Incarnation) -> bool {
    [Chain::Client, Chain::Peer].into_iter().any(|chain| {
        let presented = Certificate::all(mounted.get(&tls::leaf(chain, Some(incarnation)).certificate));
        let trusted = Certificate::all(loaded.get(tls::bundle(chain)));
        !presented.is_empty() && !certificate::leads_to(&presented, &trusted)
    })
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct TlsDigests {
    /// The digest of all files.
    pub files: String,
    /// The digest of the CAs, which etcd reads only when it starts.
    pub trust: String,
}
