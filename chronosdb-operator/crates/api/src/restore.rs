//! `ChronosDBRestore`, which replaces a database's data, and the `Source` that it shares with `spec.restoreFrom`.

use chrono::{DateTime, Utc};
use kube::CustomResource;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{destination::Destination, interval::Interval, policy::Encryption};

/// The pattern of the names in a ChronosDB's `status.setAside`.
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
           A restore that has ended does not run again if the object is recreated.",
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
    /// Back up the current data first. If no member answers, it is set aside on the volumes instead. If false, the
    /// current data is discarded. Default: true.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub backup_first: Option<bool>,
    /// How long the restore may take to wait, fetch and verify the data. If it times out, the database is unchanged.
    /// Default: 2h.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub timeout: Option<Interval>,
}

/// Where the data comes from: `backupName`, `destination` with `path`, `upload`, `survivor` or `setAside`. `time` or
/// `revision` can be added to the first two, or used alone to restore from the database's own archive.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[schemars(extend("x-kubernetes-validations" = [
    {
        "rule": "has(self.backupName) || has(self.destination) || has(self.time) || has(self.revision) || (has(self.survivor) && self.survivor) || has(self.setAside) || has(self.upload)",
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
    {
        "rule": "!has(self.upload) || !(has(self.backupName) || has(self.destination) || has(self.time) || has(self.revision) || has(self.setAside) || (has(self.survivor) && self.survivor))",
        "message": "upload goes with no other source",
    },
]))]
pub struct Source {
    /// A ChronosDBBackup in this namespace.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(min = 1, max = 253))]
    pub backup_name: Option<String>,
    /// The bucket or volume to read from.
    #[serde(skip_serializing_if = "Option::is_none")]
    // Atomic, so that a server-side apply can change it to `{}`, which is the default volume.
    #[schemars(extend("x-kubernetes-map-type" = "atomic"))]
    pub destination: Option<Destination>,
    /// The path in the destination: a backup's directory, `<namespace>/<database>` for the latest state stored there,
    /// or a file from `etcdctl snapshot save`, which may be compressed with gzip or Zstandard.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(min = 1, max = 1024), extend("x-kubernetes-validations" = crate::values::path_rules()))]
    pub path: Option<String>,
    /// Restore the state at this time. Include the time zone: 2030-01-31T14:05:00Z or 2030-01-31T15:05:00+01:00.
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
    /// Restore set-aside data, by its name in the database's status.setAside. Only in a ChronosDBRestore.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(max = 63), extend("x-kubernetes-validations" = [{
        "rule": format!("self.matches('{SET_ASIDE_NAME}')"),
        "message": "must be a name from the database's status.setAside, such as 1-k3x9qa",
    }]))]
    pub set_aside: Option<String>,
    /// The checksum of a snapshot file that `kubectl chronosdb import` sends. That command sets it, in a
    /// ChronosDBRestore.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(max = 71), extend("x-kubernetes-validations" = [{
        "rule": "self.matches('^sha256:[0-9a-f]{64}$')",
        "message": "is set by kubectl chronosdb import; for a file in a bucket or on a volume, use destination and path",
    }]))]
    pub upload: Option<String>,
    /// Copy the etcd of the database's `spec.external`, last written at `revision`. The operator sets it for takeOver.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub external: Option<bool>,
    /// The key of an encrypted backup, if it is not in a Secret that this database or the named backup has used.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub encryption: Option<Encryption>,
    /// How long the restore may take. A ChronosDBRestore's own timeout comes first. Default: 2h.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub timeout: Option<Interval>,
}

/// The progress and result of the restore.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct RestoreStatus {
    /// Pending, Preparing, BackingUp, Starting, and finally Completed or Failed. The data is replaced in Starting.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub phase: Option<RestorePhase>,
    /// What the restore is doing or waiting for, or why it failed.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub message: Option<String>,
    /// Why the restore's Job cannot start.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub blocked: Option<String>,
    /// The member on whose volume the data is restored. The other members replicate it from there.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub member: Option<String>,
    /// The revision that the restored data had in its source.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub revision: Option<i64>,
    /// How many keys were restored.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub key_count: Option<i64>,
    /// The new history of the data that this restore began, such as 2-k3x9qa.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub incarnation: Option<String>,
    /// The ChronosDBBackup of the data from before the restore. Absent if none was taken.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub previous_state_backup: Option<String>,
    /// The name under which the data from before the restore is set aside on the members' volumes, unless it was
    /// discarded.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub set_aside: Option<String>,
    /// For a restore from a member's volume: which acknowledged writes may be missing. Absent if none are.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub may_be_missing: Option<String>,
    /// The first 16 etcd users in the restored data that were made by hand. Absent if authentication is off.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub other_users: Option<Vec<String>>,
    /// When the work began.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub start_time: Option<DateTime<Utc>>,
    /// When the restore was completed or failed.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub completion_time: Option<DateTime<Utc>>,
}

/// How far a restore has got.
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
    /// Whether the restore has ended, successfully or not.
    pub fn is_final(self) -> bool {
        matches!(self, Self::Completed | Self::Failed)
    }
}

impl ChronosDBRestore {
    /// The phase in the status, or `Pending` if there is none yet.
    pub fn phase(&self) -> RestorePhase {
        self.status.as_ref().and_then(|status| status.phase).unwrap_or_default()
    }
}
