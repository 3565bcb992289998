//! A ChronosDB's status. It is only a view: what the operator must not forget is in the record.

use chrono::{DateTime, Utc};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Condition;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::policy::DatabaseBackupStatus;

/// The state of the database.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct DatabaseStatus {
    /// Bootstrapping, Running, Scaling, Updating, Upgrading, Restoring, Degraded, QuorumLost, Hibernated or Failed.
    pub phase: Option<Phase>,
    /// The version that the database runs, as spec.version named it. It changes when an upgrade is completed.
    pub current_version: Option<String>,
    /// The version of etcd itself. While the members differ, the lowest.
    pub engine_version: Option<String>,
    /// The size of the largest member's data, to within a tenth of it, and a hundredth of the quota.
    pub size_bytes: Option<i64>,
    /// The size at which writes are refused.
    pub quota_bytes: Option<i64>,
    /// Both, for people to read.
    pub usage: Option<String>,
    /// Where clients connect.
    pub endpoint: Option<String>,
    /// The member that leads.
    pub leader: Option<String>,
    /// How many members there are.
    pub replicas: Option<i32>,
    /// How many members vote and are healthy. Absent while the operator can ask none of them.
    pub ready_replicas: Option<i32>,
    /// The label selector of the members' pods.
    pub selector: Option<String>,
    /// The engine's ID of the cluster. Every restore makes a new one.
    pub cluster_id: Option<String>,
    /// The members.
    pub members: Option<Vec<MemberStatus>>,
    /// The upgrade that is under way, or else the last one.
    pub upgrade: Option<UpgradeStatus>,
    /// The state of the database's backups.
    pub backup: Option<DatabaseBackupStatus>,
    /// Data on the members' volumes that is no longer the database, and that no backup is known to hold.
    pub set_aside: Option<Vec<SetAsideStatus>>,
    /// As last written. operator-core keeps them.
    #[serde(default, skip_serializing, deserialize_with = "whole_conditions")]
    #[schemars(skip)]
    pub conditions: Vec<Condition>,
}

/// Others may add conditions that lack a field, and those must not make the database unreadable.
fn whole_conditions<'de, D: serde::Deserializer<'de>>(deserializer: D) -> Result<Vec<Condition>, D::Error> {
    let all = Vec::<serde_json::Value>::deserialize(deserializer)?;
    Ok(all.into_iter().filter_map(|condition| serde_json::from_value(condition).ok()).collect())
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema, strum::IntoStaticStr)]
pub enum Phase {
    Bootstrapping,
    Running,
    Scaling,
    Updating,
    Upgrading,
    Restoring,
    Degraded,
    QuorumLost,
    Hibernated,
    Failed,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct MemberStatus {
    /// The member's name, which is also its pod's.
    pub name: String,
    /// The engine's ID of the member.
    pub id: String,
    /// Leader, Follower or Learner.
    pub role: Role,
    /// Whether it answers and has every acknowledged write. Absent while its pod is ready and the operator cannot ask.
    pub healthy: Option<bool>,
    /// The etcd version that it reports.
    pub version: Option<String>,
    /// The node of its pod.
    pub node: Option<String>,
    /// Since when it has been down while the others held a quorum. healing.replaceAfter counts from here.
    pub down_since: Option<DateTime<Utc>>,
    /// Why it is not healthy.
    pub message: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct SetAsideStatus {
    /// What a restore's source.setAside and spec.storage.discard call it.
    pub name: String,
    /// The size of all copies that have been measured.
    pub size_bytes: i64,
    /// Each member had its own copy.
    pub copies: Vec<SetAsideCopy>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct SetAsideCopy {
    /// The PersistentVolumeClaim that it is on.
    pub claim: String,
    /// Its directory in the volume. Absent until a member's pod has run there and found it.
    pub directory: Option<String>,
    /// Its size, once it has been found.
    pub size_bytes: Option<i64>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum Role {
    Leader,
    Follower,
    Learner,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct UpgradeStatus {
    /// The version before.
    pub from: String,
    /// The version asked for.
    pub to: String,
    /// Validating, BackingUp, Canary, Rolling, Verifying, Completed, RollingBack, RolledBack or Refused.
    pub phase: UpgradePhase,
    /// The ChronosDBBackup that was taken first.
    pub backup: Option<String>,
    /// Why it was refused or rolled back.
    pub message: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema, strum::IntoStaticStr)]
pub enum UpgradePhase {
    Validating,
    BackingUp,
    Canary,
    Rolling,
    Verifying,
    Completed,
    RollingBack,
    RolledBack,
    Refused,
}

impl UpgradePhase {
    pub fn is_final(self) -> bool {
        matches!(self, Self::Completed | Self::RolledBack | Self::Refused)
    }
}
