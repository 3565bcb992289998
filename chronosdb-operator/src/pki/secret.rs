//! Converts between a Secret and the files that a pod sees of it.

use std::collections::BTreeMap;

use chronosdb_protocol::tls_files::TlsFiles;
use k8s_openapi::{ByteString, api::core::v1::Secret};

pub fn files_of(secret: &Secret) -> TlsFiles {
    let entries = secret.data.iter().flatten();
    TlsFiles(entries.map(|(name, bytes)| (name.clone(), String::from_utf8_lossy(&bytes.0).into_owned())).collect())
}

/// As a Secret's `data`.
pub fn data_of(files: &TlsFiles) -> BTreeMap<String, ByteString> {
    files.0.iter().map(|(name, text)| (name.clone(), ByteString(text.clone().into_bytes()))).collect()
}
