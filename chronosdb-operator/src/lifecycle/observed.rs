//! What the lifecycle decides from: plain values, with nothing of Kubernetes' or etcd's own types in them.

use std::collections::BTreeMap;

use chronosdb_api::database_status::Phase;
use chronosdb_etcd::{
    Incarnation, MemberId,
    admin::{EndpointStatus, KvHash},
};
use chronosdb_protocol::{Ordinal, agent_state::AgentState, jobs::seed::SeededCluster, tls_files::TlsDigests};
use operator_core::{Time, pod::Trouble};

use crate::state::record::{Record, copies::Recovery};

/// One look at a database.
#[derive(Clone, Debug, Default)]
pub struct ObservedState {
    pub record: Option<Record>,
    /// In place of `record`, if that is missing, damaged or older than a claim's copy.
    pub recovery: Option<Recovery>,
    /// A ChronosDBRestore waits to take the data from the volumes. Looked at only while there is no record.
    pub rescue_is_waiting: bool,
    pub claims: BTreeMap<Ordinal, Claim>,
    pub live_claims: LiveClaims,
    pub pods: BTreeMap<Ordinal, Pod>,
    pub stateful_set: Option<StatefulSetState>,
    /// Present only if a quorum has just confirmed it.
    pub quorum: Option<Quorum>,
    /// What members should have, once there are certificates.
    pub certificates: Option<TlsDigests>,
    pub seed: Option<TaskProgress<SeededCluster>>,
    pub upgrade_backup: Option<TaskProgress<()>>,
    /// Of the voters that answer. Looked at only under etcd's alarm, and while an upgrade is being verified.
    pub hashes: BTreeMap<Ordinal, KvHash>,
    /// Whether etcd's own authentication is on, if a quorum has just told.
    pub has_auth: Option<bool>,
    /// From the last status. Losing these only delays.
    pub down_since: BTreeMap<Ordinal, Time>,
    pub unavailable_since: Option<Time>,
    pub phase: Option<Phase>,
    /// Since when this operator has seen no ready pod that answers in a slot.
    pub unhealthy_since: BTreeMap<Ordinal, Time>,
    /// Whether a Job has found the data on the volume of a member that does not answer.
    pub inspections: BTreeMap<Ordinal, TaskProgress<bool>>,
    /// As many other databases as may are replacing a member.
    pub replacements_are_full: bool,
    /// Why the last try failed, while that is recent.
    pub growth_refused: Option<String>,
    pub defragmentation_failed: Option<String>,
    /// Whether a member may be sending a snapshot to a backup.
    pub is_being_backed_up: bool,
    /// Admission gives each pod a user from the namespace's own range. Looked at only until there is data.
    pub namespace_assigns_user: bool,
    /// The API server's words, if a member has no pod and would be refused one.
    pub pod_refusal: Option<String>,
    /// Likewise, if an outdated pod runs and its successor would be refused.
    pub change_refusal: Option<String>,
}

impl ObservedState {
    /// Whether the volumes may hold data, or are some that no bootstrap would have made.
    pub fn forbids_bootstrap(&self) -> bool {
        #[cfg(test)]
        if crate::removable_guards::Guard::Record.is_removed() {
            return false;
        }
        self.record.as_ref().is_some_and(|it| it.awaits_rescue)
            || self.claims.keys().any(|ordinal| *ordinal != Ordinal::FIRST)
    }

    pub fn largest_size(&self) -> Option<u64> {
        self.pods.values().filter_map(|pod| Some(pod.engine.as_ref()?.size)).max()
    }

    pub fn has_corruption_alarm(&self) -> bool {
        self.pods.values().any(|pod| pod.engine.as_ref().is_some_and(|report| report.corrupt))
    }
}

#[derive(Clone, Debug, Default)]
pub struct Claim {
    pub uid: String,
    pub created: Time,
    pub deleting: bool,
    pub bound: bool,
    /// The UID of the resource with which it is deleted.
    pub owner: Option<String>,
    /// The serial of its copy of the record.
    pub record_copy_serial: Option<u64>,
    pub class: Option<String>,
    /// The spec named its class.
    pub names_class: bool,
    pub requested: u64,
    pub capacity: u64,
    /// When the operator set its request, if that is not the one that it was made with.
    pub resized: Option<Time>,
    pub resize: Option<Resize>,
}

/// The claims by the API server's own word. The cache may lag, and shows only claims that have our labels.
#[derive(Clone, Debug, Default, PartialEq)]
pub enum LiveClaims {
    #[default]
    NotAsked,
    None,
    /// The first one. `was_ours` if the operator made it for a database of this name.
    Found {
        ordinal: Ordinal,
        uid: String,
        was_ours: bool,
    },
}

/// What holds up the growth of a volume.
#[derive(Clone, Debug, PartialEq)]
pub enum Resize {
    /// Its file system has yet to follow.
    AwaitsMount {
        since: Time,
    },
    Failed {
        cause: String,
    },
}

#[derive(Clone, Debug, Default)]
pub struct Pod {
    pub uid: String,
    pub created: Time,
    /// The UID of its StatefulSet.
    pub owner: Option<String>,
    /// When its grace period ends, if it is being deleted.
    pub deleted_by: Option<Time>,
    pub node: Option<String>,
    pub running: bool,
    /// By the kubelet's account, the engine's container has a process.
    pub has_process: bool,
    pub ready: bool,
    /// Since its container last started.
    pub has_been_ready: bool,
    /// As the spec writes it.
    pub memory_limit: Option<String>,
    /// The kernel has killed its whole container for lack of memory.
    pub is_out_of_memory: bool,
    /// When it got its image.
    pub moved: Time,
    /// When it got its image or its readiness flipped, whichever was later.
    pub changed: Time,
    pub trouble: Option<Trouble>,
    pub incarnation: Option<Incarnation>,
    pub revision: String,
    pub image: String,
    pub agent_image: String,
    /// What its agent passes on to etcd. They stay as they are when the image is changed in place.
    pub flags: Vec<String>,
    /// Since when it is out of the client Service.
    pub drained: Option<Time>,
    /// When its kubelet was last nudged to mount the certificates.
    pub nudged: Option<Time>,
    /// What its agent has been told to delete.
    pub discards: Vec<Incarnation>,
    pub agent: Option<AgentState>,
    pub engine: Option<EndpointStatus>,
    /// Why the engine did not answer.
    pub engine_error: Option<String>,
    pub agent_fault: Option<AgentFault>,
    /// It has an emptyDir, for which the cluster autoscaler would keep its node.
    pub holds_node: bool,
}

/// Why the agent does not start from the member's volume.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum AgentFault {
    /// The volume was wiped under the pod.
    Missing,
    /// It is full, or mounted with `noexec`.
    UnfitVolume,
}

/// The StatefulSet.
#[derive(Clone, Debug, Default)]
pub struct StatefulSetState {
    pub uid: String,
    pub created: Time,
    /// The UID of the ChronosDB that it belongs to.
    pub owner: Option<String>,
    /// It is what the record says, and its controller has seen that: a pod that is deleted now comes back right.
    pub follows_record: bool,
    pub deleting: bool,
    /// When it was made, or its controller last nudged.
    pub nudged: Time,
    pub volume_bytes: u64,
    pub volume_class: Option<String>,
    /// The claims that it makes would not get `spec.labels` as they are now.
    pub has_other_labels: bool,
}

#[derive(Clone, Debug)]
pub struct Quorum {
    /// The member that confirmed it.
    pub responding_member: Ordinal,
    pub leader: Option<Ordinal>,
    pub members: BTreeMap<Ordinal, Member>,
    /// The peer URLs of members that somebody else added.
    pub unknown_members: Vec<String>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Member {
    pub id: MemberId,
    pub learner: bool,
}

/// How a Job or a backup stands.
#[derive(Clone, Debug, PartialEq)]
pub enum TaskProgress<T> {
    Underway {
        since: Time,
        blocked_reason: Option<String>,
    },
    Done(T),
    /// It was taken away before its result was read.
    Lost,
    Failed {
        since: Time,
        cause: String,
    },
}

impl<T> TaskProgress<T> {
    pub fn map<U>(self, convert: impl FnOnce(T) -> U) -> TaskProgress<U> {
        match self {
            Self::Underway { since, blocked_reason } => TaskProgress::Underway { since, blocked_reason },
            Self::Done(result) => TaskProgress::Done(convert(result)),
            Self::Lost => TaskProgress::Lost,
            Self::Failed { since, cause } => TaskProgress::Failed { since, cause },
        }
    }
}
