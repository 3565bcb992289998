//! What operators need to know of a pod: whether it runs and is ready, and if not, the real cause.

use serde::Deserialize;
use serde_json::{Value, json};

use crate::{Summary, Time};

/// The reasons that a condition has when a pod does not become ready.
pub mod reasons {
    /// No node fits a pod.
    pub const UNSCHEDULABLE: &str = "Unschedulable";
    /// A pod's image cannot be pulled.
    pub const IMAGE_UNAVAILABLE: &str = "ImageUnavailable";
    /// A container cannot be created, for example because a Secret is missing.
    pub const CONFIG_ERROR: &str = "ConfigError";
    /// A container keeps exiting.
    pub const CRASHING: &str = "Crashing";
    /// A pod has failed as a whole, for example by eviction.
    pub const POD_FAILED: &str = "PodFailed";
}

/// The part of a pod that operators need. It is much smaller than the pod.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct PodState {
    pub phase: Phase,
    pub node: Option<Box<str>>,
    pub ready: bool,
    /// When readiness last flipped.
    pub ready_changed: Option<Time>,
    /// Of the container that has restarted most.
    pub restarts: u32,
    /// Why the pod is not ready, if its status shows a cause.
    pub trouble: Option<Box<Trouble>>,
    /// Whether that cause is a container that the kernel killed for lack of memory.
    pub out_of_memory: bool,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize)]
pub enum Phase {
    #[default]
    Pending,
    Running,
    Succeeded,
    Failed,
    #[serde(other)]
    Unknown,
}

impl Phase {
    pub fn has_ended(self) -> bool {
        matches!(self, Self::Succeeded | Self::Failed)
    }
}

/// Why a pod does not become ready. The message stays the same while the kubelet retries.
#[derive(Clone, Debug, PartialEq)]
pub struct Trouble {
    /// One of [`reasons`].
    pub reason: &'static str,
    pub message: String,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Pod {
    spec: Spec,
    status: Status,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Spec {
    node_name: Option<Box<str>>,
    restart_policy: String,
    init_containers: Vec<ContainerSpec>,
    containers: Vec<ContainerSpec>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct ContainerSpec {
    name: String,
    resources: Resources,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Resources {
    limits: Limits,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Limits {
    memory: Option<String>,
}

impl Spec {
    fn memory_limit(&self, container: &str) -> Option<&str> {
        let mut all = self.init_containers.iter().chain(&self.containers);
        all.find(|it| it.name == container)?.resources.limits.memory.as_deref()
    }
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Status {
    phase: Phase,
    reason: String,
    message: String,
    conditions: Vec<Condition>,
    init_container_statuses: Vec<Container>,
    container_statuses: Vec<Container>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Condition {
    r#type: String,
    status: String,
    reason: String,
    message: String,
    last_transition_time: Option<Time>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Container {
    name: String,
    image: String,
    ready: bool,
    restart_count: u32,
    state: State,
    last_state: State,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct State {
    waiting: Option<Detail>,
    running: Option<Detail>,
    terminated: Option<Detail>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Detail {
    reason: String,
    message: String,
    exit_code: i32,
    started_at: Option<Time>,
    finished_at: Option<Time>,
}

impl Summary for PodState {
    fn summarize(json: &str) -> serde_json::Result<Self> {
        let Pod { spec, status } = serde_json::from_str(json)?;
        let readiness = status.conditions.iter().find(|condition| condition.r#type == "Ready");
        let ready = readiness.is_some_and(|condition| condition.status == "True");
        let (trouble, out_of_memory) = if ready { None } else { status.not_ready_cause(&spec) }.unzip();
        Ok(Self {
            phase: status.phase,
            ready,
            ready_changed: readiness.and_then(|condition| condition.last_transition_time),
            restarts: status.container_statuses.iter().map(|container| container.restart_count).max().unwrap_or(0),
            trouble: trouble.map(Box::new),
            out_of_memory: out_of_memory == Some(true),
            node: spec.node_name,
        })
    }
}

impl Status {
    /// The cause, and whether it is a lack of memory.
    fn not_ready_cause(&self, spec: &Spec) -> Option<(Trouble, bool)> {
        if let Some(condition) = self.conditions.iter().find(|condition| condition.reason == "Unschedulable") {
            // The rest is the scheduler's report on preemption, which is long and rarely useful.
            let cause = condition.message.split(" preemption:").next().unwrap_or_default();
            return Some((
                Trouble { reason: reasons::UNSCHEDULABLE, message: format!("cannot be scheduled: {cause}") },
                false,
            ));
        }
        if self.phase == Phase::Failed && !self.reason.is_empty() {
            return Some((
                Trouble { reason: reasons::POD_FAILED, message: format!("{}: {}", self.reason, self.message) },
                false,
            ));
        }
        let failed_inits = self.init_container_statuses.iter().filter(|container| !container.has_succeeded());
        let unready_since =
            self.conditions.iter().find(|it| it.r#type == "Ready").and_then(|it| it.last_transition_time);
        // A clean exit is part of a crash loop only if the kubelet starts the container again.
        let may_finish = self.phase.has_ended() || matches!(spec.restart_policy.as_str(), "Never" | "OnFailure");
        let unfinished = self.container_statuses.iter().filter(|container| !(may_finish && container.has_succeeded()));
        let unready = failed_inits.chain(unfinished).filter(|container| !container.ready);
        unready
            .filter(|container| !container.has_recovered(unready_since))
            .find_map(|container| container.not_ready_cause(spec))
    }
}

impl Container {
    /// Whether its last exit was not part of a crash loop: it has been ready since, or it had run for a long time.
    fn has_recovered(&self, unready_since: Option<Time>) -> bool {
        let ran_long = |end: &Detail| {
            end.finished_at.zip(end.started_at).is_some_and(|(to, from)| (to - from).num_minutes() >= 10)
        };
        let Some(started) = self.state.running.as_ref().and_then(|running| running.started_at) else {
            return self.state.terminated.as_ref().is_some_and(|end| end.exit_code == 0 && ran_long(end));
        };
        unready_since.is_some_and(|since| since > started) || self.last_state.terminated.as_ref().is_some_and(ran_long)
    }

    fn has_succeeded(&self) -> bool {
        self.state.terminated.as_ref().is_some_and(|end| end.exit_code == 0)
    }

    /// The cause, and whether it is a lack of memory.
    fn not_ready_cause(&self, spec: &Spec) -> Option<(Trouble, bool)> {
        let Self { name, image, .. } = self;
        let waiting = self.state.waiting.as_ref().map(|waiting| (waiting.reason.as_str(), &waiting.message));
        let mut out_of_memory = false;
        let (reason, message) = match waiting {
            Some(("ErrImagePull" | "ImagePullBackOff" | "InvalidImageName" | "ErrImageNeverPull", message)) => {
                // While a changed image cannot be pulled, the status still names the old one.
                let image = message.split('"').nth(1).filter(|_| message.contains("image \"")).unwrap_or(image);
                let cause = if message.contains("not found") { "was not found" } else { "cannot be pulled" };
                (reasons::IMAGE_UNAVAILABLE, format!("image {image} {cause}; check its name and the pull secrets"))
            }
            Some(("CreateContainerConfigError" | "CreateContainerError", message)) => {
                (reasons::CONFIG_ERROR, format!("container {name} cannot be created: {message}"))
            }
            _ => {
                let end = self.state.terminated.as_ref().or(self.last_state.terminated.as_ref())?;
                let mut message = format!("container {name} exited with code {}", end.exit_code);
                match (end.reason.as_str(), end.message.trim().lines().last()) {
                    ("OOMKilled", _) => {
                        out_of_memory = true;
                        message.push_str(": out of memory");
                        message.extend(spec.memory_limit(name).map(|limit| format!(", with a limit of {limit}")));
                    }
                    (_, Some(last_line)) => message.extend([": ", crate::health::truncate(last_line, 400)]),
                    (_, None) => {}
                }
                (reasons::CRASHING, message)
            }
        };
        Some((Trouble { reason, message }, out_of_memory))
    }
}

/// The pod's `securityContext` that the `restricted` Pod Security level asks for, with our images' user.
pub fn restricted_pod() -> Value {
    json!({
        "runAsNonRoot": true,
        "runAsUser": 65532,
        "runAsGroup": 65532,
        "fsGroup": 65532,
        "fsGroupChangePolicy": "OnRootMismatch",
        "seccompProfile": {"type": "RuntimeDefault"},
    })
}

/// A container's `securityContext` that the `restricted` level asks for, with a read-only root.
pub fn restricted_container() -> Value {
    json!({"allowPrivilegeEscalation": false, "readOnlyRootFilesystem": true, "capabilities": {"drop": ["ALL"]}})
}

#[cfg(test)]
mod tests {
    use super::*;

    fn not_ready_cause(container: Value) -> Option<String> {
        let pod = json!({"status": {"containerStatuses": [container]}});
        PodState::summarize(&pod.to_string()).unwrap().trouble.map(|trouble| trouble.message)
    }

    #[test]
    fn a_crash_reads_the_same_in_each_part_of_its_loop() {
        let end = json!({"terminated": {"exitCode": 3}});
        let backing_off = json!({"waiting": {"reason": "CrashLoopBackOff", "message": "back-off 20s"}});
        let expected = Some("container app exited with code 3".to_string());
        assert_eq!(not_ready_cause(json!({"name": "app", "state": end})), expected);
        assert_eq!(not_ready_cause(json!({"name": "app", "state": backing_off, "lastState": end})), expected);
    }

    #[test]
    fn an_exit_long_ago_is_not_blamed_for_a_failing_probe() {
        let reason = |unready_since: &str| {
            let state = json!({"running": {"startedAt": "2020-01-02T00:00:00Z"}});
            let container = json!({"state": state, "lastState": {"terminated": {"exitCode": 137}}});
            let ready = json!({"type": "Ready", "status": "False", "lastTransitionTime": unready_since});
            let pod = json!({"status": {"conditions": [ready], "containerStatuses": [container]}});
            PodState::summarize(&pod.to_string()).unwrap().trouble.map(|trouble| trouble.reason)
        };
        assert_eq!([reason("2020-01-01T00:00:00Z"), reason("2020-01-09T00:00:00Z")], [Some("Crashing"), None]);
    }

    #[test]
    fn a_missing_image_is_named() {
        let waiting = json!({"reason": "ImagePullBackOff", "message": "Back-off pulling image \"a:2\": not found"});
        let found = not_ready_cause(json!({"image": "a:1", "state": {"waiting": waiting}})).unwrap();
        assert!(found.starts_with("image a:2 was not found"), "{found}");
    }

    #[test]
    fn a_clean_exit_after_a_long_run_is_no_crash() {
        let ended_at = |time: &str| {
            let end = json!({"exitCode": 0, "startedAt": "2030-01-01T00:00:00Z", "finishedAt": time});
            not_ready_cause(json!({"state": {"terminated": end}}))
        };
        assert_eq!(ended_at("2030-01-01T01:00:00Z"), None);
        assert!(ended_at("2030-01-01T00:00:01Z").is_some());
    }

    #[test]
    fn a_clean_exit_is_no_crash_unless_the_container_is_restarted() {
        let cause = |policy: &str, codes: &[i32]| {
            let ended = |code: &i32| json!({"name": "app", "state": {"terminated": {"exitCode": code}}});
            let status = json!({"phase": "Running", "containerStatuses": Vec::from_iter(codes.iter().map(ended))});
            let pod = json!({"spec": {"restartPolicy": policy}, "status": status});
            PodState::summarize(&pod.to_string()).unwrap().trouble.map(|trouble| trouble.message)
        };
        assert_eq!([cause("Never", &[0]), cause("OnFailure", &[0])], [None, None]);
        assert_eq!(cause("Never", &[0, 3]).unwrap(), "container app exited with code 3");
        assert_eq!(cause("Always", &[0]).unwrap(), "container app exited with code 0");
    }

    #[test]
    fn a_pod_that_is_only_starting_has_no_failure_reason() {
        assert_eq!(not_ready_cause(json!({"state": {"waiting": {"reason": "ContainerCreating"}}})), None);
    }

    #[test]
    fn a_container_that_ran_out_of_memory_is_named_with_its_limit() {
        let container = |name, limit| json!({"name": name, "resources": {"limits": {"memory": limit}}});
        let status = json!({"name": "app", "lastState": {"terminated": {"exitCode": 137, "reason": "OOMKilled"}}});
        let spec = json!({"containers": [container("proxy", "1Gi"), container("app", "64Mi")]});
        let pod = json!({"spec": spec, "status": {"containerStatuses": [status]}});
        let state = PodState::summarize(&pod.to_string()).unwrap();
        assert_eq!(
            state.trouble.unwrap().message,
            "container app exited with code 137: out of memory, with a limit of 64Mi"
        );
        assert!(state.out_of_memory);
    }
}
