//! `ChronosDBRestore`: replaces a database's data, and the `Source` that it shares with `spec.restoreFrom`.

use chrono::{DateTime, Utc};
use kube::CustomResource;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{destination::Destination, interval::Interval};

pub const SET_ASIDE_NAME: &str = "^[0-9]+-[a-z0-9]{6}$";

/// What to restore, and into which database.
#[derive(CustomResource, Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[kube(
    group = "db.novacraft.com",
    version = "v1alpha1",
    kind = "ChronosDBRestore",
    shortname = "cdbrestore",
    namespaced,
    status = "RestoreStatus",
    derive = "PartialEq",
    doc = "Replaces all data of a ChronosDB, keeping its address and credentials. \
           One that has ended does not run again when it is created again.",
    validation = Rule::new("size(self.metadata.name) <= 63")
        .message("the name may have 63 characters at most, since it is a label of its Jobs"),
    selectable = ".spec.database",
    printcolumn = r#"{"name":"Database","type":"string","jsonPath":".spec.database"}"#,
    printcolumn = r#"{"name":"Phase","type":"string","jsonPath":".status.phase"}"#,
    printcolumn = r#"{"name":"Revision","type":"integer","jsonPath":".status.revision"}"#,
    printcolumn = r#"{"name":"Age","type":"date","jsonPath":".metadata.creationTimestamp"}"#,
    printcolumn = r#"{"name":"Message","type":"string","jsonPath":".status.message"}"#
)]
#[serde(rename_all = "camelCase")]
#[schemars(extend("x-kubernetes-validations" = [
    {"rule": "self == oldSelf", "message": "a restore cannot be changed: create another"},
]))]
pub struct RestoreSpec {
    /// The name of the ChronosDB in this namespace whose data is replaced.
    #[schemars(length(max = 40), extend("x-kubernetes-validations" = [{
        "rule": "self.matches('^[a-z]([-a-z0-9]*[a-z0-9])?$')",
        "message": "must be the name of a ChronosDB in this namespace",
    }]))]
    pub database: String,
    /// Where the data comes from.
    pub source: Source,
    /// Back up the present data first, or set it aside if no member answers. False gives it up. Default: true.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub backup_first: Option<bool>,
    /// How long waiting, fetching and checking may take. The database is unchanged until then. Default: 2h.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub timeout: Option<Interval>,
}

/// Where data comes from: `backupName`, `destination` with `path`, `survivor` or `setAside`. A `time` or `revision`
/// goes with the first two, and alone means the database's own archive.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[schemars(extend("x-kubernetes-validations" = [
    {
        "rule": "has(self.backupName) || has(self.destination) || has(self.time) || has(self.revision) || (has(self.survivor) && self.survivor) || has(self.setAside)",
        "message": "name a source: backupName, destination with path, time, revision, survivor or setAside",
    },
    {"rule": "!(has(self.backupName) && has(self.destination))", "message": "choose one of backupName and destination"},
    {"rule": "has(self.destination) == has(self.path)", "message": "destination and path go together"},
    {"rule": "!(has(self.time) && has(self.revision))", "message": "choose one of time and revision"},
    {
        "rule": "!(has(self.survivor) && self.survivor) || !(has(self.backupName) || has(self.destination) || has(self.time) || has(self.revision))",
        "message": "survivor takes a member's data, and goes with no other field",
    },
    {
        "rule": "!has(self.setAside) || !(has(self.backupName) || has(self.destination) || has(self.time) || has(self.revision) || (has(self.survivor) && self.survivor))",
        "message": "setAside goes with no other field",
    },
]))]
pub struct Source {
    /// A ChronosDBBackup in this namespace.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(min = 1, max = 253))]
    pub backup_name: Option<String>,
    /// The bucket or volume to read from.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub destination: Option<Destination>,
    /// In the destination: a backup's directory, or `<namespace>/<database>` for the latest state stored there.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(min = 1, max = 1024), extend("x-kubernetes-validations" = [
        {"rule": "!self.matches('(^|/)[.][.]?(/|$)')", "message": "must not hold . or .. as a part of the path"},
    ]))]
    pub path: Option<String>,
    /// Restore the state of this moment, written with its zone: 2030-01-31T14:05:00Z or 2030-01-31T15:05:00+01:00.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(max = 40), extend("x-kubernetes-validations" = [{
        "rule": "self.matches('^[0-9]{4}-[0-9]{2}-[0-9]{2}[T ][0-9]{2}:[0-9]{2}:[0-9]{2}([.][0-9]+)?(Z|[+-][0-9]{2}:[0-9]{2})$')",
        "message": "must be a time with seconds and a zone, such as 2030-01-31T14:05:00Z or 2030-01-31T15:05:00+01:00",
    }]))]
    pub time: Option<String>,
    /// Restore the state just after this revision.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(range(min = 1))]
    pub revision: Option<i64>,
    /// After a lost quorum, rebuild from the member whose volume has the newest data. Only in a ChronosDBRestore.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub survivor: Option<bool>,
    /// A name from the database's status.setAside. Only in a ChronosDBRestore.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(max = 63), extend("x-kubernetes-validations" = [{
        "rule": format!("self.matches('{SET_ASIDE_NAME}')"),
        "message": "must be a name from the database's status.setAside, such as 1-k3x9qa",
    }]))]
    pub set_aside: Option<String>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct RestoreStatus {
    /// Pending, Preparing, BackingUp, Starting, and in the end Completed or Failed. Data is replaced in Starting.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub phase: Option<RestorePhase>,
    /// What the restore is doing or waiting for, or why it failed.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub message: Option<String>,
    /// Why its Job cannot start.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub blocked: Option<String>,
    /// The member on whose volume the data is built. The others copy it from there.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub member: Option<String>,
    /// The revision of the source whose state was restored.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub revision: Option<i64>,
    /// How many keys were restored.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub key_count: Option<i64>,
    /// The history that this restore began.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub incarnation: Option<String>,
    /// The ChronosDBBackup that holds the data as it was before. Absent if none could be taken.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub previous_state_backup: Option<String>,
    /// The name under which the data as it was before stays on the members' volumes, if it was not given up.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub set_aside: Option<String>,
    /// For data from a member's volume: which acknowledged writes it may lack. Absent if it lacks none.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub may_be_missing: Option<String>,
    /// When the work began.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub start_time: Option<DateTime<Utc>>,
    /// When the restore was completed or failed.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub completion_time: Option<DateTime<Utc>>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum RestorePhase {
    #[default]
    Pending,
    Preparing,
    BackingUp,
    Starting,
    Completed,
    Failed,
}

impl RestorePhase {
    pub fn is_final(self) -> bool {
        matches!(self, Self::Completed | Self::Failed)
    }
}

impl ChronosDBRestore {
    pub fn phase(&self) -> RestorePhase {
        self.status.as_ref().and_then(|status| status.phase).unwrap_or_default()
    }
}
