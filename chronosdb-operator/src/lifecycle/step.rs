//! The lifecycle's output: a decision, with the phase and health to report and the steps to take.

use std::time::Duration;

use chronosdb_api::database_status::Phase;
use chronosdb_etcd::{Incarnation, admin::AdminCall};
use chronosdb_protocol::Ordinal;
use operator_core::{Event, Health};

use super::desired::DesiredState;
use crate::{config::catalog::Engine, state::record::Record};

/// Steps name pods and claims by UID, so that no step can affect a later object of the same name.
#[derive(Clone, Debug, PartialEq)]
pub enum Step {
    /// Write the first record of a new database.
    Begin(Box<Record>),
    Record(Box<Record>),
    /// Write the record, if a replacement slot is still free.
    BeginReplacement(Box<Record>),
    /// Copy the record onto a claim, and set or clear its owner.
    CopyRecord {
        ordinal: Ordinal,
        uid: String,
        owner: OwnerChange,
    },
    /// Give a claim of ours its labels back, so that the cache shows it.
    LabelClaim {
        ordinal: Ordinal,
        uid: String,
    },
    CreateClaim(Ordinal),
    ResizeClaim {
        ordinal: Ordinal,
        uid: String,
        bytes: u64,
    },
    DeleteClaim {
        ordinal: Ordinal,
        uid: String,
    },
    /// With `force`, the deletion does not wait for the kubelet.
    DeletePod {
        ordinal: Ordinal,
        uid: String,
        force: bool,
    },
    /// Change a pod's etcd image in place.
    SetImage {
        ordinal: Ordinal,
        uid: String,
        to: Engine,
    },
    /// Take a pod out of the client Service, or put it back.
    SetServing {
        ordinal: Ordinal,
        uid: String,
        serving: bool,
    },
    /// Change the pod, so that its kubelet mounts the certificates now rather than in about a minute.
    RefreshCertificates {
        ordinal: Ordinal,
        uid: String,
    },
    /// Tell the cluster autoscaler that the pod's emptyDir holds nothing of value.
    AllowEviction {
        ordinal: Ordinal,
        uid: String,
    },
    /// Tell a pod's agent which directories it may delete.
    Discard {
        ordinal: Ordinal,
        uid: String,
        names: Vec<Incarnation>,
    },
    /// Delete the StatefulSet but not its pods, so that it comes back with another template for claims.
    RecreateStatefulSet {
        uid: String,
    },
    /// Make the StatefulSet controller reconcile it now.
    ResyncStatefulSet {
        uid: String,
    },
    RetrySeed,
    /// Create the backup before an upgrade. `lineage` is [`Record::lineage`].
    TakeBackup {
        name: String,
        lineage: String,
    },
    EtcdCall(Ordinal, AdminCall),
    EmitEvent(Event),
}

/// The change of owner that makes a claim, the record or the CA Secret follow `storage.whenDeleted`.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct OwnerChange {
    /// The UID of an owner to remove.
    pub remove: Option<String>,
    /// Whether to make the resource the owner.
    pub add: bool,
}

impl OwnerChange {
    /// `None` if the object already has the right owner.
    pub fn of(desired: &DesiredState, present: Option<&str>) -> Option<Self> {
        let owner = desired.owns_volumes.then_some(desired.uid.as_str());
        (present != owner).then(|| Self { remove: present.map(Into::into), add: owner.is_some() })
    }
}

#[derive(Clone, Debug)]
pub struct Decision {
    pub phase: Phase,
    pub health: Health,
    pub steps: Vec<Step>,
    /// The member that is being kept out of the client Service.
    pub drains: Option<Ordinal>,
    pub wake: Option<Duration>,
}

impl Decision {
    pub fn new(phase: Phase, health: Health) -> Self {
        Self { phase, health, steps: Vec::new(), drains: None, wake: None }
    }

    pub fn busy(phase: Phase, reason: &'static str, message: impl Into<String>) -> Self {
        Self::new(phase, Health::reconciling(reason, message))
    }

    pub fn stalled(phase: Phase, reason: &'static str, message: impl Into<String>) -> Self {
        Self::new(phase, Health::stalled(reason, message))
    }

    pub fn then(mut self, step: Step) -> Self {
        self.steps.push(step);
        self
    }

    pub fn write(self, record: Record) -> Self {
        self.then(Step::Record(record.into()))
    }

    /// Adds an Event, which is emitted only if the steps before it succeed.
    pub fn emit(self, reason: &'static str, note: impl Into<String>) -> Self {
        self.then(Step::EmitEvent(Event::normal(reason, note)))
    }

    pub fn wake_in(self, delay: Duration) -> Self {
        Self { wake: Some(delay), ..self }
    }

    /// Reconciles again soon, to see a change in etcd that no Kubernetes watch would show.
    pub fn poll_soon(self) -> Self {
        self.wake_in(Duration::from_secs(1))
    }

    pub fn is_active(&self) -> bool {
        !self.steps.is_empty() || self.drains.is_some()
    }
}
