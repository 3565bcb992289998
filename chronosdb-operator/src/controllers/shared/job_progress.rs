//! Reads a Job's progress, its result or the cause of its failure from the Job and its pods.

use std::collections::BTreeMap;

use chrono::TimeDelta;
use chronosdb_api::time_of;
use chronosdb_protocol::{
    jobs::{
        report::{FailureKind, JobReport, Stopped, out_of_memory},
        task::JobArgs,
    },
    out_of_memory::OutOfMemory,
};
use k8s_openapi::api::{
    batch::v1::{Job, JobCondition},
    core::v1::{ContainerStateTerminated, ContainerStatus, Pod},
};
use kube::ResourceExt;
use operator_core::{Time, quantity};
use serde::de::DeserializeOwned;

/// Enough for the scheduler, and for a claim to be bound.
const CLEARS_WITHIN: TimeDelta = TimeDelta::seconds(20);
/// Pulling an image and attaching a volume look the same as failing to.
const STARTS_WITHIN: TimeDelta = TimeDelta::minutes(2);

#[derive(Clone, Debug, PartialEq)]
pub enum JobProgress<T> {
    /// No container is running yet, for this reason.
    Waiting(String),
    /// `last_step` once the init containers have finished and the main container is running.
    Running {
        last_step: bool,
    },
    Done(T),
    /// The pod was deleted before a result was read. Only running the Job again shows how far it got.
    Lost,
    /// `tidy` if an early step gave up by itself, so that nothing was stored.
    Failed {
        cause: String,
        kind: FailureKind,
        tidy: bool,
    },
}

/// When the Job was created or last had news of its end: a container that ended, or a condition.
pub fn last_news(job: &Job, pods: &[Pod]) -> Time {
    let states = pods.iter().filter(|pod| owns(job, pod)).filter_map(|pod| pod.status.as_ref());
    let containers = states.flat_map(|it| it.container_statuses.iter().chain(&it.init_container_statuses).flatten());
    let conditions = job.status.iter().flat_map(|status| status.conditions.iter().flatten());
    let times = containers
        .filter_map(|container| container.state.as_ref()?.terminated.as_ref()?.finished_at.as_ref())
        .chain(conditions.filter_map(|condition| condition.last_transition_time.as_ref()));
    times.chain(&job.metadata.creation_timestamp).map(time_of).max().unwrap_or_default()
}

/// `pods` may hold those of other Jobs too.
fn progress<T: DeserializeOwned>(job: &Job, pods: &[Pod]) -> JobProgress<T> {
    let pods: Vec<&Pod> = pods.iter().filter(|pod| owns(job, pod)).collect();
    let results = pods.iter().flat_map(|pod| pod.status.iter().flat_map(|s| s.container_statuses.iter().flatten()));
    let mut reports = results.filter_map(ended).filter_map(report::<T>);
    if let Some(JobReport::Done(result)) = reports.find(|report| matches!(report, JobReport::Done(_))) {
        return JobProgress::Done(result);
    }
    let pod = pods.into_iter().max_by_key(|pod| (pod.creation_timestamp(), !is_disrupted(pod)));
    if has_timed_out(job) {
        return failed("it did not finish within its timeout".into());
    }
    match pod {
        // Kubernetes replaces a pod that it evicted itself.
        Some(pod) if verdict(job).is_none() && is_disrupted(pod) => {
            let cause = pod.status.as_ref().and_then(|status| status.message.as_deref());
            JobProgress::Waiting(format!("its pod was evicted: {}", cause.unwrap_or("it starts again")))
        }
        Some(pod) if pod.metadata.deletion_timestamp.is_some() => JobProgress::Lost,
        Some(pod) => failure(pod).unwrap_or_else(|| activity(pod)),
        None if has_ended(job) => JobProgress::Lost,
        None => JobProgress::Waiting(format!("waiting for the Job {} to create its pod", job.name_any())),
    }
}

/// Why the API server does not admit the pod of a Job, by the Job's name.
#[derive(Clone, Debug, Default)]
pub struct PodRejections(pub BTreeMap<String, String>);

impl PodRejections {
    /// The one way to read a Job's progress and result. `A` is the type of its arguments.
    pub fn progress<A: JobArgs>(&self, job: &Job, pods: &[Pod]) -> JobProgress<A::Output> {
        match (progress(job, pods), self.0.get(&job.name_any())) {
            (JobProgress::Waiting(_), Some(refusal)) => JobProgress::Waiting(format!("its pod is refused: {refusal}")),
            (progress, _) => progress,
        }
    }
}

/// Whether a Job that has been `Waiting` for so long cannot start, rather than being about to.
pub fn is_stuck(job: &Job, pods: &[Pod], waited: TimeDelta) -> bool {
    let is_on_its_way = |pod: &Pod| owns(job, pod) && (is_disrupted(pod) || blocked_reason(pod).is_none());
    waited >= if pods.iter().any(is_on_its_way) { STARTS_WITHIN } else { CLEARS_WITHIN }
}

/// A message if a container was killed for lack of memory, in its present run or the one before.
pub fn oom_reason(pod: &Pod) -> Option<String> {
    let was_killed = |container: &&ContainerStatus| {
        let states = [&container.state, &container.last_state].into_iter().flatten();
        states
            .filter_map(|state| state.terminated.as_ref())
            .take(1)
            .any(|end| end.reason.as_deref() == Some("OOMKilled"))
    };
    let killed = containers(pod).find(was_killed)?;
    let all = pod.spec.iter().flat_map(|spec| spec.init_containers.iter().flatten().chain(&spec.containers));
    let mut limits = all.filter(|it| it.name == killed.name).filter_map(|it| it.resources.as_ref()?.limits.as_ref());
    Some(out_of_memory(OutOfMemory { limit_bytes: limits.find_map(|it| quantity::units(&it.get("memory")?.0)) }))
}

/// Why a pod that should be running is not.
pub fn blocked_reason(pod: &Pod) -> Option<String> {
    let conditions = pod.status.iter().flat_map(|status| status.conditions.iter().flatten());
    let unscheduled = conditions.filter(|it| it.type_ == "PodScheduled" && it.status == "False");
    let unscheduled = unscheduled.map(|it| unschedulable(pod, it.message.as_deref().unwrap_or("")));
    let stuck = containers(pod).filter_map(|container| {
        let waiting = container.state.as_ref()?.waiting.as_ref()?;
        Some(format!("cannot start: {}: {}", waiting.reason.as_ref()?, waiting.message.as_ref()?))
    });
    let cause = unscheduled.chain(stuck).next().map(|cause| format!("the pod {} {cause}", pod.name_any()));
    oom_reason(pod).or(cause)
}

/// Names the pod's claims, since the scheduler says only that one of them is not bound.
fn unschedulable(pod: &Pod, cause: &str) -> String {
    if !cause.contains("unbound") {
        return format!("cannot be scheduled: {cause}");
    }
    let volumes = pod.spec.iter().flat_map(|spec| spec.volumes.iter().flatten());
    let claims: Vec<_> = volumes.filter_map(|it| Some(&*it.persistent_volume_claim.as_ref()?.claim_name)).collect();
    format!("cannot be scheduled (check the StorageClass and Events of the claim {}): {cause}", claims.join(" and "))
}

/// Whether a Job will start no more pods.
pub fn has_ended(job: &Job) -> bool {
    ["Complete", "FailureTarget", "Failed"].iter().any(|name| condition(job, name).is_some())
}

pub fn has_timed_out(job: &Job) -> bool {
    verdict(job).is_some_and(|verdict| verdict.reason.as_deref() == Some("DeadlineExceeded"))
}

fn verdict(job: &Job) -> Option<&JobCondition> {
    condition(job, "FailureTarget").or(condition(job, "Failed"))
}

/// Whether a pod may still write.
pub fn is_active(pod: &Pod) -> bool {
    !matches!(pod.status.as_ref().and_then(|status| status.phase.as_deref()), Some("Succeeded" | "Failed"))
}

/// Whether a pod has ended by itself, rather than by a disruption.
pub fn has_result(pod: &Pod) -> bool {
    !is_active(pod) && !is_disrupted(pod)
}

pub fn owns(job: &Job, pod: &Pod) -> bool {
    pod.owner_references().iter().any(|owner| Some(&owner.uid) == job.metadata.uid.as_ref())
}

fn failed<T>(cause: String) -> JobProgress<T> {
    JobProgress::Failed { cause, kind: FailureKind::Other, tidy: false }
}

fn failure<T>(pod: &Pod) -> Option<JobProgress<T>> {
    let status = pod.status.as_ref()?;
    let Some(end) = containers(pod).filter_map(ended).find(|end| end.exit_code != 0) else {
        let cause = status.message.clone().unwrap_or_else(|| Stopped.to_string());
        return (status.phase.as_deref() == Some("Failed")).then(|| failed(cause));
    };
    Some(match (report::<()>(end), oom_reason(pod), &status.message) {
        // The kubelet's reason, such as a full scratch space, says more than the worker's "stopped".
        (_, _, Some(eviction)) => failed(format!("its pod was evicted: {eviction}")),
        (Some(JobReport::Failed(cause)), ..) => {
            let kind = FailureKind::from_exit_code(end.exit_code);
            JobProgress::Failed { cause, kind, tidy: kind != FailureKind::Stopped && !is_at_last_step(pod) }
        }
        (_, Some(cause), _) => failed(cause),
        _ if end.exit_code == 137 => failed("its pod was killed".into()),
        _ => {
            failed(format!("its pod ended with code {}: {:.500}", end.exit_code, end.message.as_deref().unwrap_or("")))
        }
    })
}

fn activity<T>(pod: &Pod) -> JobProgress<T> {
    let has_begun = |it: &ContainerStatus| it.state.as_ref().is_some_and(|state| state.waiting.is_none());
    match blocked_reason(pod) {
        Some(blocked_reason) => JobProgress::Waiting(blocked_reason),
        None if containers(pod).any(has_begun) => JobProgress::Running { last_step: is_at_last_step(pod) },
        None => JobProgress::Waiting(format!("the pod {} is starting", pod.name_any())),
    }
}

fn is_at_last_step(pod: &Pod) -> bool {
    let mut steps = pod.status.iter().flat_map(|status| status.init_container_statuses.iter().flatten()).peekable();
    steps.peek().is_some() && steps.all(|step| ended(step).is_some_and(|end| end.exit_code == 0))
}

fn is_disrupted(pod: &Pod) -> bool {
    let mut conditions = pod.status.iter().flat_map(|status| status.conditions.iter().flatten());
    conditions.any(|condition| condition.type_ == "DisruptionTarget" && condition.status == "True")
}

fn condition<'a>(job: &'a Job, name: &str) -> Option<&'a JobCondition> {
    job.status.as_ref()?.conditions.as_ref()?.iter().find(|it| it.type_ == name && it.status == "True")
}

fn containers(pod: &Pod) -> impl Iterator<Item = &ContainerStatus> {
    pod.status
        .iter()
        .flat_map(|status| [&status.init_container_statuses, &status.container_statuses])
        .flatten()
        .flatten()
}

fn ended(container: &ContainerStatus) -> Option<&ContainerStateTerminated> {
    container.state.as_ref()?.terminated.as_ref()
}

fn report<T: DeserializeOwned>(end: &ContainerStateTerminated) -> Option<JobReport<T>> {
    serde_json::from_str(end.message.as_ref()?).ok()
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::blocked_reason;

    #[test]
    fn a_claim_that_has_no_volume_is_named() {
        let unbound = "pod has unbound immediate PersistentVolumeClaims";
        let pod = json!({
            "spec": {"containers": [], "volumes": [{"name": "v", "persistentVolumeClaim": {"claimName": "db-backups"}}]},
            "status": {"conditions": [{"type": "PodScheduled", "status": "False", "message": unbound}]},
        });
        let reason = blocked_reason(&serde_json::from_value(pod).unwrap()).unwrap();
        assert!(reason.contains("StorageClass and Events of the claim db-backups"), "{reason}");
    }
}
