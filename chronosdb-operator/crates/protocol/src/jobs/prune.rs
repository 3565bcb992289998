//! The prune Job: deletes expired backups, and the archive segments that only they needed.

use std::collections::BTreeMap;

use chronosdb_etcd::Incarnation;
use chronosdb_storage::{
    Locked, StoreConfig,
    layout::{BackupPath, DatabasePath},
};
use serde::{Deserialize, Serialize};

use super::task::{JobArgs, Task};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct PruneArgs {
    pub store: StoreConfig,
    pub database: DatabasePath,
    pub backups: Vec<BackupPath>,
    /// The incarnations of those backups, each with the revision of the oldest backup that retention keeps.
    pub histories: BTreeMap<Incarnation, Option<i64>>,
    /// The newest backups that retention keeps in this destination.
    #[serde(default)]
    pub kept: Vec<BackupPath>,
    /// The indexes in `backups` of those that were written to another S3 endpoint, and may still be there.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub moved: Vec<usize>,
}

impl JobArgs for PruneArgs {
    const TASKS: &'static [Task] = &[Task::Prune];
    const NEEDS_ETCD: bool = false;
    /// `None` from a Job of the first release.
    type Output = Option<Vec<NotRemoved>>;
}

/// A backup that was not removed, by its index in [`PruneArgs::backups`]. The encoding is terse, since a hundred of
/// these must fit in a termination message.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(untagged)]
pub enum NotRemoved {
    /// S3 Object Lock protects it, until this Unix time if that is known.
    Locked(usize, Option<i64>),
    /// It is one of [`PruneArgs::moved`], and is not at this endpoint.
    NotCopied(usize),
}

impl NotRemoved {
    pub fn locked(nth: usize, lock: Locked) -> Self {
        Self::Locked(nth, lock.until.map(|until| until.timestamp() + 1))
    }

    pub fn position(self) -> usize {
        let (Self::Locked(nth, _) | Self::NotCopied(nth)) = self;
        nth
    }
}
