//! What the plugin sends to a member's container, to run etcdctl there as a ChronosDBUser.

use serde::{Deserialize, Serialize};

/// The agent's subcommand that runs etcdctl.
pub const COMMAND: &str = "etcdctl-as";

/// The first line of that command's input, as JSON. In its arguments, it would show in audit logs.
#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct UserLogin {
    /// The certificate and its key, in PEM.
    pub identity: String,
    pub username: String,
    pub password: Option<String>,
}
