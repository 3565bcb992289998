//! A ChronosDB's `spec.backup` and `status.backup`.

use std::collections::BTreeMap;

use chrono::{DateTime, Utc};
use k8s_openapi::api::core::v1::{EnvVar, ResourceRequirements};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{
    destination::Destination,
    interval::Interval,
    placement::Placement,
    values::{Size, any_quantities, or_empty, resource_rules},
};

/// When and where the database is backed up, and the settings of the backup pods.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct BackupPolicy {
    /// When to take backups: five cron fields such as `0 3 * * *`, or @hourly, @daily, @weekly, @monthly or @yearly.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(max = 128), extend("x-kubernetes-validations" = [{
        "rule": "self.matches('^ *(@(hourly|daily|midnight|weekly|monthly|yearly|annually)|[0-9*][^ ]*( +[^ ]+){4}) *$')",
        "message": "must be five cron fields such as '0 3 * * *', or a name such as @daily; a zone goes in timeZone",
    }]))]
    pub schedule: Option<String>,
    /// The time zone of the schedule, by its IANA name such as Europe/Berlin. Default: UTC.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(min = 1, max = 64))]
    pub time_zone: Option<String>,
    /// When scheduled backups and the archive's base backups are deleted, with their data. Default: all are kept.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub retention: Option<Retention>,
    /// Archiving of every change, for restoring to a point in time.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub continuous: Option<Continuous>,
    /// Where backups and the archive go. Default: a volume that the operator creates and never deletes.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub destination: Option<Destination>,
    /// Encrypt new backups and segments before they leave the pod. Keep a copy of the key outside the cluster.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub encryption: Option<Encryption>,
    /// How long a backup may take, including its verification, before it fails. Default: 1h.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub timeout: Option<Interval>,
    /// CPU and memory of the pods that back up, archive and restore. Default: the same as the members, with requests
    /// capped at 250m and 512Mi.
    #[serde(default, deserialize_with = "any_quantities", skip_serializing_if = "Option::is_none")]
    #[schemars(extend("x-kubernetes-validations" = resource_rules()))]
    pub resources: Option<ResourceRequirements>,
    /// The service account of the pods that back up, archive and restore.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub service_account_name: Option<String>,
    /// Environment variables for the pods that back up, archive and restore, such as HTTPS_PROXY.
    #[serde(default, deserialize_with = "any_quantities", skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 32), extend("x-kubernetes-validations" = [{
        "rule": "self.all(variable, !variable.name.startsWith('ETCD'))",
        "message": "names that begin with ETCD are refused, since etcd and its tools would take them for flags",
    }]))]
    pub env: Vec<EnvVar>,
    /// Annotations for the pods that back up, archive and restore.
    #[serde(default, deserialize_with = "or_empty", skip_serializing_if = "BTreeMap::is_empty")]
    pub pod_annotations: BTreeMap<String, String>,
    #[serde(flatten)]
    pub placement: Placement,
}

impl BackupPolicy {
    /// Whether every change is archived.
    pub fn is_continuous(&self) -> bool {
        self.continuous.as_ref().is_some_and(|continuous| continuous.enabled)
    }
}

/// The age keys of encrypted backups.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Encryption {
    /// A Secret whose key `identity` holds what age-keygen writes. Of several identities the first encrypts, and all
    /// decrypt.
    #[schemars(length(max = 253), extend("x-kubernetes-validations" = [{
        "rule": "self.matches('^[a-z0-9]([-a-z0-9.]*[a-z0-9])?$') && !self.matches('^age1[a-z0-9]{58,}$')",
        "message": "must be the name of a Secret, not a key",
    }]))]
    pub secret: String,
}

/// When backups expire.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Retention {
    /// How many backups to keep. At most one of the archive's base backups counts for each day.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(range(min = 1))]
    pub count: Option<i32>,
    /// Delete backups that are older than this, such as 30d. The newest is always kept.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub max_age: Option<Interval>,
}

/// The settings of the continuous archive.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Continuous {
    /// Archive every change to the destination.
    #[serde(default)]
    pub enabled: bool,
    /// Take a base backup once a restore would replay this many revisions. Default: 1000000.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(range(min = 1))]
    pub base_after_revisions: Option<i64>,
    /// Take a base backup once a restore would replay this much data. Default: 1Gi.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub base_after_size: Option<Size>,
}

/// The state of the database's backups.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct DatabaseBackupStatus {
    /// The name of the newest verified ChronosDBBackup.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub last_success: Option<String>,
    /// When that backup was completed.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub last_success_time: Option<DateTime<Utc>>,
    /// When the schedule was last due.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub last_schedule_time: Option<DateTime<Utc>>,
    /// When the next scheduled backup is due.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub next_schedule_time: Option<DateTime<Utc>>,
    /// The latest range in which the database can be restored to any point. Its end is refreshed once a minute.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub window: Option<Window>,
    /// The newest backup's time, if it has been shown to equal a replay of the archive from the backup before it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub proven_to_time: Option<DateTime<Utc>>,
    /// That backup's revision.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub proven_to_revision: Option<i64>,
    /// About how long a restore of the latest state would take, without the backup that it takes first.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub restore_estimate_seconds: Option<i64>,
}

/// A span of a database's history, both ends included.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Window {
    /// The earliest time.
    pub from_time: DateTime<Utc>,
    /// The latest time.
    pub to_time: DateTime<Utc>,
    /// The earliest revision.
    pub from_revision: i64,
    /// The latest revision.
    pub to_revision: i64,
}
