//! The inspect Job: finds out how much data a member's volume holds.

use std::path::PathBuf;

use chronosdb_etcd::{Incarnation, wal::LogPosition};
use serde::{Deserialize, Serialize};

use super::task::{JobArgs, Task};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct InspectArgs {
    pub volume: PathBuf,
    pub scratch: PathBuf,
    /// Without a record to name it, the latest that a member has run on.
    pub incarnation: Option<Incarnation>,
}

impl JobArgs for InspectArgs {
    const TASKS: &'static [Task] = &[Task::Inspect];
    const NEEDS_ETCD: bool = true;
    /// `None` if the volume holds no such data.
    type Output = Option<InspectResult>;
}

/// Data that the engine has opened.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct InspectResult {
    pub incarnation: Incarnation,
    /// Where its log ends. Absent if only the database file could be opened.
    pub log: Option<LogPosition>,
    pub revision: i64,
}
