//! The paths, ports and exit codes that the operator and the programs in its pods agree on.

pub const AGENT_PORT: u16 = 2382;
/// Of the pod that serves a backup volume to a restore.
pub const VOLUME_SERVER_PORT: u16 = 8443;

/// Where the operator's image has this program, and where `install` puts it for the engine's image.
pub const BINARY: &str = "/usr/local/bin/chronosdb-operator";
pub const INSTALLED_BINARY: &str = "/agent/chronosdb-operator";
pub const BINARY_ON_VOLUME: &str = "/var/lib/chronosdb/.chronosdb-agent";
/// `install` ends with this code if the file system has no room for its copy, or does not let that run.
pub const UNFIT_VOLUME: u8 = 77;
pub const DATA_DIRECTORY: &str = "/var/lib/chronosdb";
pub const TLS_DIRECTORY: &str = "/etc/chronosdb/tls";
/// Where the kubelet keeps [`DISCARD_ANNOTATION`] current, as [`DISCARD_FILE`].
pub const POD_DIRECTORY: &str = "/etc/chronosdb/pod";
pub const DISCARD_FILE: &str = "discard";
