//! The questions that planners ask about the desired and observed state: whether a member is healthy, and if not, why.

pub mod grace_periods;
mod hashes;
mod maintenance;
mod volumes;

use std::time::Duration;

use chrono::{SecondsFormat, SubsecRound};
use chronosdb_api::database_status::{Phase, UpgradePhase};
use chronosdb_etcd::{admin::EndpointStatus, flags};
use chronosdb_protocol::{
    Ordinal,
    agent_state::{Activity, OomKill},
};
use operator_core::{Health, Time};

use super::{
    desired::DesiredState,
    observed::{ObservedState, Pod, TaskProgress},
    step::{Decision, Step},
};
use crate::state::record::{Record, StartCause};

/// A pod that has not started after this long is stuck rather than slow.
const STUCK_AFTER: Duration = Duration::from_secs(60);
/// How long after its grace period a pod is taken to be on a dead node.
const KUBELET_SLACK: Duration = Duration::from_secs(5);
/// For how long a member's status still mentions an OOM kill after it runs again.
const OOM_KILL_SHOWN: Duration = Duration::from_hours(1);

/// The desired and observed state of a database that has a record.
#[derive(Clone, Copy)]
pub struct View<'a> {
    pub desired: &'a DesiredState,
    pub observed: &'a ObservedState,
    pub record: &'a Record,
    pub now: Time,
}

impl<'a> View<'a> {
    pub fn new(desired: &'a DesiredState, observed: &'a ObservedState, now: Time) -> Option<Self> {
        let record = observed.record.as_ref()?;
        Some(Self { desired, observed, record, now })
    }

    pub fn name(&self, ordinal: Ordinal) -> String {
        self.desired.names.member(ordinal).name.to_string()
    }

    pub fn pod(&self, ordinal: Ordinal) -> Option<&'a Pod> {
        self.observed.pods.get(&ordinal)
    }

    pub fn report(&self, ordinal: Ordinal) -> Option<&'a EndpointStatus> {
        self.pod(ordinal)?.engine.as_ref()
    }

    pub fn activity(&self, ordinal: Ordinal) -> Option<&'a Activity> {
        Some(&self.pod(ordinal)?.agent.as_ref()?.activity)
    }

    /// The recent OOM kill of the member's etcd, whether or not it runs again. If the kernel killed the whole
    /// container, the pod's `trouble` reports that instead.
    pub fn oom_kill(&self, ordinal: Ordinal) -> Option<OomKill> {
        self.pod(ordinal)?.agent.as_ref()?.oom_kill.filter(|kill| self.age(kill.at) < OOM_KILL_SHOWN)
    }

    /// The member's status message: why it is not healthy, and whether it recently ran out of memory.
    pub fn message(&self, ordinal: Ordinal) -> Option<String> {
        let is_in_reason = matches!(self.activity(ordinal), Some(Activity::Crashing { .. }));
        let kill = self.oom_kill(ordinal).filter(|_| !is_in_reason).map(|OomKill { at, memory }| {
            format!("at {} etcd {memory}", at.to_rfc3339_opts(SecondsFormat::Secs, true))
        });
        let unhealthy_reason = (!self.is_healthy(ordinal)).then(|| self.unhealthy_reason(ordinal));
        unhealthy_reason.into_iter().chain(kill).reduce(|first, second| format!("{first}; {second}"))
    }

    pub fn age(&self, since: Time) -> Duration {
        (self.now - since).to_std().unwrap_or_default()
    }

    /// Whether the member is a voter that answers and has every acknowledged write.
    pub fn is_current(&self, ordinal: Ordinal) -> bool {
        self.report(ordinal).is_some_and(|status| status.current)
    }

    /// Whether the member's pod is not ready and it also fails the operator's health check. Either alone may be the
    /// observer's fault.
    pub fn is_down(&self, ordinal: Ordinal) -> bool {
        let is_learner =
            || self.report(ordinal).is_some() && self.record.members.get(&ordinal).is_some_and(|member| member.learner);
        !self.is_current(ordinal) && !is_learner() && self.pod(ordinal).is_none_or(|pod| !pod.ready)
    }

    /// Time without a quorum does not count: once the quorum returns, the other members get their full time to come
    /// back.
    pub fn down_since(&self, ordinal: Ordinal) -> Option<Time> {
        let is_down = self.observed.quorum.is_some() && self.is_down(ordinal);
        is_down.then(|| self.observed.down_since.get(&ordinal).copied().unwrap_or(self.now.trunc_subsecs(0)))
    }

    /// Whether the member's pod is being deleted, or its container is about to restart.
    pub fn is_leaving(&self, ordinal: Ordinal) -> bool {
        self.pod(ordinal).is_some_and(|pod| {
            let restarts = pod.agent.as_ref().is_some_and(|agent| agent.stopping || agent.engine_image != pod.image);
            pod.deleted_by.is_some() || restarts
        })
    }

    /// Why the member's data is gone, damaged or about to be deleted, if it is.
    pub fn data_loss(&self, ordinal: Ordinal) -> Option<String> {
        match self.activity(ordinal) {
            Some(Activity::Lost { member: id })
                if self.record.members.get(&ordinal).is_some_and(|member| member.id == *id) =>
            {
                Some("its volume is empty".into())
            }
            Some(Activity::Damaged { cause }) => Some(format!("its data is damaged: {cause}")),
            _ if self.differs_from_majority(ordinal) => Some("its data differs from that of the majority".into()),
            _ => self
                .observed
                .claims
                .get(&ordinal)
                .filter(|claim| claim.deleting)
                .map(|_| "its claim was deleted".into()),
        }
    }

    /// Whether the member's files were deleted while etcd was running. The files that etcd has open may be the last
    /// copy.
    pub fn runs_without_files(&self, ordinal: Ordinal) -> bool {
        let agent = self.pod(ordinal).and_then(|pod| pod.agent.as_ref());
        agent.is_some_and(|agent| !agent.has_data && matches!(agent.activity, Activity::Damaged { .. }))
    }

    /// Whether deleting the pod may lose data: no quorum, agent, kubelet or Job shows that the data exists outside the
    /// process.
    pub fn may_hold_last_copy(&self, ordinal: Ordinal) -> bool {
        #[cfg(test)]
        if crate::removable_guards::Guard::LastCopy.is_removed() {
            return false;
        }
        let is_silent = self.pod(ordinal).is_some_and(|pod| pod.has_process && pod.agent.is_none());
        self.observed.quorum.is_none()
            && ((is_silent && !self.has_data_on_volume(ordinal)) || self.runs_without_files(ordinal))
    }

    pub fn has_data_on_volume(&self, ordinal: Ordinal) -> bool {
        self.observed.inspections.get(&ordinal) == Some(&TaskProgress::Done(true))
    }

    /// Healthy in every way that we can see.
    pub fn is_healthy(&self, ordinal: Ordinal) -> bool {
        self.is_current(ordinal)
            && self.pod(ordinal).is_some_and(|pod| pod.ready)
            && self.activity(ordinal) == Some(&Activity::Running)
            && !self.is_leaving(ordinal)
            && self.data_loss(ordinal).is_none()
    }

    /// Whether the pod differs from what the record asks for, in a way that needs a new pod.
    pub fn is_outdated(&self, pod: &Pod) -> bool {
        let moved = (self.record.active_upgrade()).is_some_and(|it| {
            matches!(it.phase, UpgradePhase::Canary | UpgradePhase::Rolling) && it.to.image == pod.image
        });
        // A pod that was upgraded in place from 3.5 still has our flags for 3.5, which would keep 3.7 from starting.
        let keeps_old_flag = self.record.active_upgrade().is_some_and(|it| {
            let is_dropped = |flag: &String| flags::removed(it.to.version, flag).is_some();
            it.phase == UpgradePhase::Validating && it.is_minor() && pod.flags.iter().any(is_dropped)
        });
        pod.revision != self.record.revision
            || (pod.image != self.record.engine.image && !moved)
            || self.is_fenced(pod)
            || keeps_old_flag
    }

    /// Whether the pod belongs to an incarnation that a restore has replaced.
    pub fn is_fenced(&self, pod: &Pod) -> bool {
        pod.incarnation.as_ref() != self.record.incarnation()
    }

    pub fn is_stateful_set_current(&self) -> bool {
        self.observed.stateful_set.as_ref().is_some_and(|stateful_set| stateful_set.follows_record)
    }

    /// What is wrong with the member's pod, if the cause is known.
    pub fn cause(&self, ordinal: Ordinal) -> Option<String> {
        let Some(pod) = self.pod(ordinal) else {
            let cause = match &self.observed.pod_refusal {
                Some(refusal) => format!("its pod is refused: {refusal}"),
                None => format!("it has no pod; see the Events of StatefulSet {}", self.desired.names.database()),
            };
            return (!self.record.stopped).then_some(cause);
        };
        match (&pod.trouble, self.activity(ordinal)) {
            _ if self.is_overdue(pod) => {
                Some(format!("its node {} does not answer", pod.node.as_deref().unwrap_or("?")))
            }
            (_, Some(Activity::Crashing { cause })) => Some(format!("etcd keeps failing: {cause}")),
            (Some(_), _) if pod.is_out_of_memory => Some(match &pod.memory_limit {
                Some(limit) => format!("it ran out of memory, with a limit of {limit}"),
                None => "it ran out of memory on its node, with no limit of its own".into(),
            }),
            (Some(trouble), _) => Some(self.with_claim_class(ordinal, &trouble.message)),
            _ => self.data_loss(ordinal),
        }
    }

    /// Names the claim and its StorageClass, since the scheduler says only that a claim is not bound.
    pub fn with_claim_class(&self, ordinal: Ordinal, blocked_reason: &str) -> String {
        let claim =
            self.observed.claims.get(&ordinal).filter(|claim| !claim.bound && blocked_reason.contains("unbound"));
        match claim.map(|claim| (self.desired.names.claim(ordinal).name, &claim.class)) {
            Some((name, Some(class))) => {
                format!("claim {name} has no volume of StorageClass {class}; {blocked_reason}")
            }
            Some((name, None)) => {
                format!("claim {name} has no StorageClass: set storage.storageClassName; {blocked_reason}")
            }
            None => blocked_reason.into(),
        }
    }

    /// Why a member is not healthy, as far as we can tell.
    pub fn unhealthy_reason(&self, ordinal: Ordinal) -> String {
        self.cause(ordinal).unwrap_or_else(|| match (self.pod(ordinal), self.activity(ordinal)) {
            (None, _) => "it is stopped".into(),
            _ if self.is_leaving(ordinal) => "it is restarting".into(),
            (Some(pod), _) if !pod.running => "its pod is starting".into(),
            (_, Some(Activity::Empty | Activity::Lost { .. })) => "it has no data, and waits to join".into(),
            (Some(Pod { ready: true, engine_error: Some(cause), .. }), _) => {
                format!("the operator cannot reach it: {cause}")
            }
            (Some(Pod { ready: true, .. }), None) => "the operator cannot reach its agent".into(),
            // Short of memory, a process spends its time on reading its own code again, and is not killed.
            (Some(Pod { engine: None, memory_limit: Some(limit), changed, .. }), _) if self.has_lasted(*changed) => {
                format!("it does not answer, and has a memory limit of {limit}")
            }
            (Some(Pod { engine: None, .. }), _) if self.is_restarting(ordinal) => "etcd is starting".into(),
            (Some(Pod { engine: None, .. }), _) => "it does not answer".into(),
            _ if self.is_unknown(ordinal) => "it did not answer a read in time".into(),
            _ if self.observed.quorum.is_none() => "it has no leader".into(),
            _ => "it is catching up".into(),
        })
    }

    /// Reports that we are waiting for a member. That becomes a stall once a known cause has lasted.
    pub fn wait_for(&self, phase: Phase, ordinal: Ordinal, reason: &'static str, goal: &str) -> Decision {
        let message = format!("{goal}; {}: {}", self.name(ordinal), self.unhealthy_reason(ordinal));
        let since = self.pod(ordinal).map(|pod| pod.changed).or(self.observed.down_since.get(&ordinal).copied());
        let since = since.or(self.observed.unhealthy_since.get(&ordinal).copied());
        if self.cause(ordinal).is_some() && since.is_some_and(|since| self.has_lasted(since)) {
            Decision::new(phase, Health::stalled(reason, message))
        } else if since.is_some_and(|since| self.has_lasted(since)) {
            Decision::busy(phase, reason, message)
        } else {
            Decision::busy(phase, reason, message).poll_soon()
        }
    }

    pub fn has_lasted(&self, since: Time) -> bool {
        self.age(since) >= STUCK_AFTER
    }

    /// Whether the pod should be gone by now, so that its node is most likely dead.
    pub fn is_overdue(&self, pod: &Pod) -> bool {
        pod.deleted_by.is_some_and(|deadline| self.age(deadline) >= KUBELET_SLACK)
    }

    /// The step that deletes a pod whose member is fenced or removed. Force is safe for such a pod, and is used once it
    /// is overdue.
    pub fn delete_pod_step(&self, ordinal: Ordinal, pod: &Pod) -> Option<Step> {
        let force = self.is_overdue(pod);
        (force || pod.deleted_by.is_none()).then(|| Step::DeletePod { ordinal, uid: pod.uid.clone(), force })
    }

    /// The phase of the operation under way, if there is one.
    pub fn phase_or(&self, otherwise: Phase) -> Phase {
        match self.record.starting.map(|start| start.cause) {
            Some(StartCause::Bootstrap | StartCause::Resume) => Phase::Bootstrapping,
            Some(StartCause::Restore) => Phase::Restoring,
            None if self.record.replacing_since.is_some() => Phase::Degraded,
            None if self.record.active_upgrade().is_some() => Phase::Upgrading,
            None => otherwise,
        }
    }
}
