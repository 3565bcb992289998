//! The settings that the operator passes to a member's agent, as environment variables of its container.

use chronosdb_etcd::{ClusterId, Incarnation, Version, tls::ClientAccess};

use crate::addresses::Addresses;

pub const NAMESPACE_ENV: &str = "CHRONOSDB_NAMESPACE";
pub const DATABASE_ENV: &str = "CHRONOSDB_DATABASE";
pub const POD_NAME_ENV: &str = "CHRONOSDB_POD_NAME";
pub const POD_UID_ENV: &str = "CHRONOSDB_POD_UID";
pub const INCARNATION_ENV: &str = "CHRONOSDB_INCARNATION";
pub const CLUSTER_ID_ENV: &str = "CHRONOSDB_CLUSTER_ID";
pub const ENGINE_IMAGE_ENV: &str = "CHRONOSDB_ENGINE_IMAGE";
pub const ENGINE_VERSION_ENV: &str = "CHRONOSDB_ENGINE_VERSION";
pub const QUOTA_BYTES_ENV: &str = "CHRONOSDB_QUOTA_BYTES";
pub const COMPACT_AFTER_SECONDS_ENV: &str = "CHRONOSDB_COMPACT_AFTER_SECONDS";
pub const REPLACED_ENV: &str = "CHRONOSDB_REPLACED";
pub const USERS_ENV: &str = "CHRONOSDB_USERS";
pub const PLAINTEXT_ENV: &str = "CHRONOSDB_PLAINTEXT";

/// A pod may run an agent that is older than the operator. So settings are passed as environment variables: unlike an
/// unknown flag, an unknown variable is ignored.
#[derive(clap::Args, Debug)]
pub struct AgentArgs {
    #[arg(long, env = NAMESPACE_ENV)]
    pub namespace: String,
    #[arg(long, env = DATABASE_ENV)]
    pub database: String,
    #[arg(long, env = POD_NAME_ENV)]
    pub pod_name: String,
    #[arg(long, env = POD_UID_ENV)]
    pub pod_uid: String,
    #[arg(long, env = INCARNATION_ENV)]
    pub incarnation: Incarnation,
    #[arg(long, env = CLUSTER_ID_ENV)]
    pub cluster_id: ClusterId,
    #[arg(long, env = ENGINE_IMAGE_ENV)]
    pub engine_image: String,
    #[arg(long, env = ENGINE_VERSION_ENV)]
    pub engine_version: Version,
    #[arg(long, env = QUOTA_BYTES_ENV)]
    pub quota_bytes: u64,
    #[arg(long, env = COMPACT_AFTER_SECONDS_ENV)]
    pub compact_after_seconds: Option<u64>,
    #[arg(long, env = REPLACED_ENV, value_delimiter = ',')]
    pub replaced: Vec<Incarnation>,
    #[arg(long, env = USERS_ENV)]
    pub users: bool,
    #[arg(long, env = PLAINTEXT_ENV)]
    pub plaintext: bool,
    #[arg(last = true)]
    pub extra_flags: Vec<String>,
}

impl AgentArgs {
    pub fn access(&self) -> ClientAccess {
        ClientAccess { users: self.users, plaintext: self.plaintext }
    }

    pub fn addresses(&self) -> Addresses<'_> {
        Addresses { namespace: &self.namespace, database: &self.database }
    }
}
