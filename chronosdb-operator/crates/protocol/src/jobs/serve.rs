//! The serve Job: serves a backup volume to a restore on another node.

use std::{net::SocketAddr, path::PathBuf};

use serde::{Deserialize, Serialize};

use super::task::{JobArgs, Task};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct ServeArgs {
    pub directory: PathBuf,
    pub listen: SocketAddr,
    /// A directory with server.crt, server.key and client-ca.crt.
    pub tls: PathBuf,
}

impl JobArgs for ServeArgs {
    const TASKS: &'static [Task] = &[Task::Serve];
    const NEEDS_ETCD: bool = false;
    type Output = ();
}
