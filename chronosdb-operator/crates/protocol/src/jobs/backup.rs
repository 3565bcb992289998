//! The backup Job: stores a snapshot, then verifies it by restoring it.

use std::path::PathBuf;

use chronosdb_etcd::cluster::{ClusterAccess, Freshness};
use chronosdb_storage::{
    StoreConfig,
    layout::BackupPath,
    manifest::{BackupOrigin, Manifest},
};
use serde::{Deserialize, Serialize};

use super::task::{JobArgs, Task};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct BackupArgs {
    pub remote: ClusterAccess,
    pub freshness: Freshness,
    pub store: StoreConfig,
    pub path: BackupPath,
    pub origin: BackupOrigin,
    /// A temporary directory that the two containers share.
    pub scratch: PathBuf,
}

impl JobArgs for BackupArgs {
    const TASKS: &'static [Task] = &[Task::Snapshot, Task::Verify];
    const NEEDS_ETCD: bool = true;
    /// `None` from the first task.
    type Output = Option<BackupResult>;
}

/// What a backup's Job reports.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct BackupResult {
    #[serde(flatten)]
    pub manifest: Manifest,
    /// The backup's path, if it was taken for an earlier ChronosDBBackup of the same name.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub earlier: Option<BackupPath>,
}
