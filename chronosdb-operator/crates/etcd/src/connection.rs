//! What all connections to an engine have in common: their credentials, and how their errors read.

use std::{error::Error, path::Path};

use anyhow::{Context, Result, anyhow};
use etcd_client::{Certificate, Identity, TlsOptions};

/// What a client needs, in PEM.
#[derive(Clone, PartialEq)]
pub struct Credentials {
    pub ca: String,
    pub certificate: String,
    pub key: String,
}

impl Credentials {
    /// From a mounted client Secret.
    pub fn read(directory: &Path) -> Result<Self> {
        let read = |name| {
            std::fs::read_to_string(directory.join(name)).with_context(|| format!("the client Secret lacks {name}"))
        };
        Ok(Self { ca: read("ca.crt")?, certificate: read("tls.crt")?, key: read("tls.key")? })
    }

    pub fn tls(&self) -> TlsOptions {
        TlsOptions::new()
            .ca_certificate(Certificate::from_pem(&self.ca))
            .identity(Identity::from_pem(&self.certificate, &self.key))
    }
}

/// The engine's own words or the network's, without gRPC's wrapping.
pub fn plain(error: etcd_client::Error) -> anyhow::Error {
    let etcd_client::Error::GRpcStatus(status) = error else { return error.into() };
    let root = std::iter::successors(status.source(), |cause| Error::source(*cause)).last();
    anyhow!(root.map_or_else(|| status.message().to_owned(), ToString::to_string))
}
