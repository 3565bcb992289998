//! The serve Job: serves a backup volume to a restore on another node.

use std::{net::SocketAddr, path::PathBuf};

use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct ServeArgs {
    pub directory: PathBuf,
    pub listen: SocketAddr,
    /// A directory with server.crt, server.key and client-ca.crt.
    pub tls: PathBuf,
}
