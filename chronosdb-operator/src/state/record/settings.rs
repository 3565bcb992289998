//! The settings that pods are made from. They change only when the operator applies a changed spec.

use std::collections::BTreeMap;

use chronosdb_api::{database::DatabaseSpec, placement::Placement};
use chronosdb_etcd::tls::ClientAccess;
use k8s_openapi::api::core::v1::{LocalObjectReference, PodSecurityContext, ResourceRequirements};
use serde::{Deserialize, Serialize};

/// etcd counts nanoseconds in 64 bits.
const LONGEST_COMPACTION: u64 = i64::MAX as u64 / 1_000_000_000;

/// The part of the spec that takes a restart to change.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct Settings {
    pub resources: Option<ResourceRequirements>,
    pub placement: Placement,
    pub pod_labels: BTreeMap<String, String>,
    pub pod_annotations: BTreeMap<String, String>,
    pub image_pull_secrets: Option<Vec<LocalObjectReference>>,
    pub quota_bytes: u64,
    pub compact_after_seconds: Option<u64>,
    pub extra_flags: Vec<String>,
    pub restarted_at: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub pod_security_context: Option<PodSecurityContext>,
    /// The members trust ChronosDBUsers' certificates, so the operator keeps authentication on.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub auth: bool,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub plaintext: bool,
}

impl Settings {
    pub fn new(spec: &DatabaseSpec, default_quota: u64, access: ClientAccess) -> Self {
        Self {
            resources: spec.resources.clone(),
            placement: spec.placement.clone(),
            pod_labels: spec.pod_labels.clone(),
            pod_annotations: spec.pod_annotations.clone(),
            image_pull_secrets: spec.image_pull_secrets.clone(),
            quota_bytes: spec.engine.quota.as_ref().map_or(default_quota, |quota| quota.bytes()),
            compact_after_seconds: spec
                .engine
                .compact_after
                .duration()
                .map(|after| after.as_secs().min(LONGEST_COMPACTION)),
            extra_flags: spec.engine.extra_flags.clone(),
            restarted_at: spec.restarted_at.clone(),
            pod_security_context: spec.pod_security_context.clone(),
            auth: access.users,
            plaintext: access.plaintext,
        }
    }

    pub fn access(&self) -> ClientAccess {
        ClientAccess { users: self.auth, plaintext: self.plaintext }
    }
}

/// Choices about the pods that do not come from the spec. With all fields false, pods are as the first release made
/// them, so that upgrading the operator changes no pod.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct Template {
    /// The agent is newer than the first release, so the members and the archiver get the newer pod template.
    pub renewed: bool,
    /// Jobs and the archiver use the members' placement. An existing backup volume may be tied to another node.
    pub workers_follow_members: bool,
    /// Admission gives each pod a user from the namespace's own range, as in OpenShift.
    pub namespace_assigns_user: bool,
    /// A member's volume is mounted with `noexec`, or had no room for the agent.
    pub agent_needs_empty_dir: bool,
    /// The volumes may hold files that another user wrote.
    pub user_has_changed: bool,
}

impl Template {
    pub fn is_first(&self) -> bool {
        *self == Self::default()
    }

    pub fn has_agent_on_volume(self) -> bool {
        self.renewed && !self.agent_needs_empty_dir
    }
}
