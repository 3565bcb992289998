//! The find Job: looks for a stored backup by name, and removes the files of an attempt that failed.

use chronosdb_storage::{StoreConfig, layout::BackupPath};
use serde::{Deserialize, Serialize};

use super::{
    backup::BackupResult,
    task::{JobArgs, Task},
};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct FindArgs {
    pub store: StoreConfig,
    /// The path at which the current ChronosDBBackup of that name would store its backup.
    pub path: BackupPath,
}

impl JobArgs for FindArgs {
    const TASKS: &'static [Task] = &[Task::Find];
    const NEEDS_ETCD: bool = false;
    /// `None` if no backup has that name.
    type Output = Option<BackupResult>;
}
