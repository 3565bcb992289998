//! A restore's part of the record: its lock, how far it has come, and what its commit does with the data before it.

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
    /// What the seed Job has built there.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub built: Option<SeedResult>,
    /// Why the seed Job failed with the bucket's present settings. The next has those of the backup's status.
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
    /// The directory there that the data comes from, unless that is a backup or a running member.
    pub directory: Option<Incarnation>,
    /// What the volumes that could not be read may have held.
    pub may_be_missing: Option<String>,
}

/// One volume's copy of data that is no longer the database, and that nothing proves spare.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct SetAside {
    pub incarnation: Incarnation,
    #[serde(rename = "slot")]
    pub ordinal: Ordinal,
    /// Both are absent until the volume's agent has looked.
    pub directory: Option<String>,
    pub bytes: Option<u64>,
}

/// What a restore that was committed is remembered by. It is the same for an object that is created again.
pub fn restore_identity(name: &str, source: &Source) -> String {
    operator_core::digest(&(name, source))
}
