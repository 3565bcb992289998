//! The observed state, which is one of the lifecycle's two inputs: plain values, with no Kubernetes or etcd client
//! types.

use std::collections::BTreeMap;

use chronosdb_api::database_status::Phase;
use chronosdb_etcd::{
    Incarnation, MemberId,
    admin::{EndpointStatus, KvHash},
};
use chronosdb_protocol::{
    Ordinal,
    agent_state::AgentState,
    jobs::{probe::SourceState, seed::SeededCluster},
    tls_files::TlsDigests,
};
use operator_core::{Time, pod::Trouble};

use crate::state::record::{Record, copies::Recovery};

/// One observation of a database.
#[derive(Clone, Debug, Default)]
pub struct ObservedState {
    pub record: Option<Record>,
    /// Set instead of `record` if the ConfigMap is missing, damaged or older than a claim's copy.
    pub recovery: Option<Recovery>,
    /// A ChronosDBRestore is waiting to rescue the data from the volumes. Observed only while there is no record.
    pub rescue_is_waiting: bool,
    pub claims: BTreeMap<Ordinal, Claim>,
    pub live_claims: LiveClaims,
    pub pods: BTreeMap<Ordinal, Pod>,
    pub stateful_set: Option<StatefulSetState>,
    /// Present only if a quorum has just confirmed it.
    pub quorum: Option<Quorum>,
    /// The digests of the certificates that members should have, once those are issued.
    pub certificates: Option<TlsDigests>,
    pub seed: Option<TaskProgress<SeededCluster>>,
    /// Observed while the database needs a probe of `spec.external`.
    pub probe: Option<Probed>,
    pub upgrade_backup: Option<TaskProgress<()>>,
    /// The data hashes of the voters that answer. Observed only under etcd's corruption alarm, and to verify an
    /// upgrade.
    pub hashes: BTreeMap<Ordinal, KvHash>,
    /// Whether etcd's own authentication is on, if a quorum has just reported that.
    pub has_auth: Option<bool>,
    /// Whether a ChronosDBUser in the database's namespace or in a tenant's names it.
    pub has_users: bool,
    /// Whether a Secret has a CA for users' certificates.
    pub has_users_ca: bool,
    /// This field and the next two come from the last status. Losing them only causes a delay.
    pub down_since: BTreeMap<Ordinal, Time>,
    pub unavailable_since: Option<Time>,
    pub phase: Option<Phase>,
    /// For each ordinal, since when this operator process has seen no ready pod that answers.
    pub unhealthy_since: BTreeMap<Ordinal, Time>,
    /// Whether a Job has found the data on the volume of a member that does not answer.
    pub inspections: BTreeMap<Ordinal, TaskProgress<bool>>,
    /// Other databases hold all of the `--max-replacements` slots.
    pub replacements_are_full: bool,
    /// Why the last attempt to grow a volume, or to defragment, failed. Set only while that is recent.
    pub growth_refused: Option<String>,
    pub defragmentation_failed: Option<String>,
    /// Set while the members refuse to add or remove one.
    pub refusal: Option<Refusal>,
    /// Whether a member may be sending a snapshot to a backup.
    pub is_being_backed_up: bool,
    /// Admission gives each pod a user from the namespace's own range. Observed only until there is data.
    pub namespace_assigns_user: bool,
    /// The API server's error, if a member has no pod and creating one would be refused.
    pub pod_refusal: Option<String>,
    /// The API server's error, if an outdated pod runs and its replacement would be refused.
    pub change_refusal: Option<String>,
}

impl ObservedState {
    /// Whether the volumes may hold data, or include one that a bootstrap would not have created.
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
        self.pods.values().any(|pod| pod.engine.as_ref().is_some_and(|status| status.corrupt))
    }
}

/// The latest of a series of refusals to change the membership.
#[derive(Clone, Debug)]
pub struct Refusal {
    pub by: Ordinal,
    pub cause: String,
    /// When the series began.
    pub since: Time,
}

#[derive(Clone, Debug, Default)]
pub struct Claim {
    pub uid: String,
    pub created: Time,
    pub deleting: bool,
    pub bound: bool,
    /// The UID of the resource that owns the claim, and with which it is deleted.
    pub owner: Option<String>,
    /// The serial of its copy of the record.
    pub record_copy_serial: Option<u64>,
    pub class: Option<String>,
    /// Its StorageClass came from the spec, not from the cluster's default.
    pub names_class: bool,
    pub requested: u64,
    pub capacity: u64,
    /// When the operator last changed its requested size, if ever.
    pub resized: Option<Time>,
    pub resize: Option<Resize>,
}

/// The claims as read directly from the API server. The cache may lag, and shows only claims that have our labels.
#[derive(Clone, Debug, Default, PartialEq)]
pub enum LiveClaims {
    #[default]
    NotAsked,
    None,
    /// The first claim found. `was_ours` if the operator created it for a database of this name.
    Found {
        ordinal: Ordinal,
        uid: String,
        was_ours: bool,
    },
}

/// What holds up the growth of a volume.
#[derive(Clone, Debug, PartialEq)]
pub enum Resize {
    /// The volume has grown, but its file system has not yet.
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
    /// The kubelet reports that the etcd container has a process.
    pub has_process: bool,
    pub ready: bool,
    /// It has been ready at some time since its container last started.
    pub has_been_ready: bool,
    /// As written in the spec.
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
    /// The flags that its agent passes to etcd. They stay the same when the image is changed in place.
    pub flags: Vec<String>,
    /// Since when it is out of the client Service.
    pub drained: Option<Time>,
    /// When its kubelet was last nudged to mount the certificates.
    pub nudged: Option<Time>,
    /// The incarnations that its agent has been told to delete.
    pub discards: Vec<Incarnation>,
    pub agent: Option<AgentState>,
    pub engine: Option<EndpointStatus>,
    /// Why etcd did not answer.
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
    /// The volume is full, or mounted with `noexec`.
    UnfitVolume,
}

/// The members' StatefulSet.
#[derive(Clone, Debug, Default)]
pub struct StatefulSetState {
    pub uid: String,
    pub created: Time,
    /// The UID of the ChronosDB that it belongs to.
    pub owner: Option<String>,
    /// It matches the record, and its controller has seen that. So a pod that is deleted now comes back up to date.
    pub follows_record: bool,
    pub deleting: bool,
    /// When it was created, or its controller was last nudged.
    pub nudged: Time,
    pub volume_bytes: u64,
    pub volume_class: Option<String>,
    /// Its claim template does not have the current `spec.labels`.
    pub has_other_labels: bool,
}

#[derive(Clone, Debug)]
pub struct Quorum {
    /// The member that confirmed the quorum.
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

/// What the probe says of an external etcd.
#[derive(Clone, Debug, PartialEq)]
pub enum Probed {
    Starting,
    /// The probe itself does not run, or cannot be reached.
    Blocked(String),
    Unreachable(String),
    Denied(String),
    Answers(SourceState),
}

/// The progress of a Job or a backup.
#[derive(Clone, Debug, PartialEq)]
pub enum TaskProgress<T> {
    Underway {
        since: Time,
        blocked_reason: Option<String>,
    },
    Done(T),
    /// It was deleted before its result was read.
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
