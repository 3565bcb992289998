//! The inspect Job: finds out how much data a member's volume holds.

use std::path::PathBuf;

use chronosdb_etcd::{Incarnation, wal::LogPosition};
use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct InspectArgs {
    pub volume: PathBuf,
    pub scratch: PathBuf,
    /// Without a record to name it, the latest that a member has run on.
    pub incarnation: Option<Incarnation>,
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
