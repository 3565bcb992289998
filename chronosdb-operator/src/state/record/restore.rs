//! A restore's part of the record: its lock, its progress, and the earlier data that its commit sets aside.

use chronosdb_api::restore::Source;
use chronosdb_etcd::Incarnation;
use chronosdb_protocol::{Ordinal, jobs::seed::SeedResult};
use operator_core::Time;
use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct RestoreLock {
    /// The name and UID of the ChronosDBRestore.
    pub name: String,
    pub uid: String,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub since: Option<Time>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub target: Option<RestoreTarget>,
    /// What the seed Job has built on the target volume.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub built: Option<SeedResult>,
    /// Why the seed Job failed with the bucket's current settings. The next Job uses the settings in the backup's
    /// status.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub first_failure: Option<String>,
}

/// The volume on which a restore builds its data.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct RestoreTarget {
    #[serde(rename = "slot")]
    pub ordinal: Ordinal,
    /// The UID of its claim.
    pub claim: String,
    /// The directory on that volume that the data comes from, unless the source is a backup or a running member.
    pub directory: Option<Incarnation>,
    /// What the volumes that could not be read may have held.
    pub may_be_missing: Option<String>,
}

/// One volume's copy of data that the database no longer uses, but that is not known to be safe to delete.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct SetAside {
    pub incarnation: Incarnation,
    #[serde(rename = "slot")]
    pub ordinal: Ordinal,
    /// This field and the next are absent until the volume's agent has reported them.
    pub directory: Option<String>,
    pub bytes: Option<u64>,
}

/// The identity by which the record remembers a restore. It stays the same if the object is created again.
pub fn restore_identity(name: &str, source: &Source) -> String {
    operator_core::digest(&(name, source))
}
