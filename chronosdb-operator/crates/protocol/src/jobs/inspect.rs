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
    /// The incarnation to inspect. Absent if there is no record: then the latest that a member has run on is used.
    pub incarnation: Option<Incarnation>,
}

impl JobArgs for InspectArgs {
    const TASKS: &'static [Task] = &[Task::Inspect];
    const NEEDS_ETCD: bool = true;
    /// `None` if the volume holds no such data.
    type Output = Option<InspectResult>;
}

/// Describes data that etcd was able to open.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct InspectResult {
    pub incarnation: Incarnation,
    /// Where its write-ahead log ends. Absent if only the database file could be opened.
    pub log: Option<LogPosition>,
    pub revision: i64,
}
