//! What operators need to know of a pod: whether it runs and is ready, and if not, the real cause.

mod crash_loop;
mod fields;
mod trouble;

use serde_json::{Value, json};

use self::fields::Pod;
pub use self::{
    crash_loop::CrashLoop,
    fields::Phase,
    trouble::{Trouble, log_text, reasons},
};
use crate::{Summary, Time};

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

impl Summary for PodState {
    fn summarize(json: &str) -> serde_json::Result<Self> {
        serde_json::from_str(json).map(Self::of)
    }
}

impl PodState {
    /// The state, and the container that may be in the running part of a crash loop.
    ///
    /// # Errors
    ///
    /// If `json` is not a pod.
    pub fn with_crash_loop(json: &str) -> serde_json::Result<(Self, Option<Box<CrashLoop>>)> {
        let pod = serde_json::from_str(json)?;
        let crash_loop = CrashLoop::of_pod(&pod).map(Box::new);
        Ok((Self::of(pod), crash_loop))
    }

    /// Why the pod is not ready, or is not expected to stay so, and whether that is a lack of memory.
    pub fn trouble_at<'a>(&'a self, crash_loop: Option<&'a CrashLoop>, now: Time) -> Option<(&'a Trouble, bool)> {
        (self.trouble.as_deref().map(|trouble| (trouble, self.out_of_memory)))
            .or_else(|| crash_loop.filter(|it| it.lasts(now)).map(|it| (&it.trouble, it.out_of_memory)))
    }

    fn of(Pod { spec, status }: Pod) -> Self {
        let readiness = status.conditions.iter().find(|condition| condition.r#type == "Ready");
        let ready = readiness.is_some_and(|condition| condition.status == "True");
        let (trouble, out_of_memory) = if ready { None } else { status.not_ready_cause(&spec) }.unzip();
        Self {
            phase: status.phase,
            ready,
            ready_changed: readiness.and_then(|condition| condition.last_transition_time),
            restarts: status.container_statuses.iter().map(|container| container.restart_count).max().unwrap_or(0),
            trouble: trouble.map(Box::new),
            out_of_memory: out_of_memory == Some(true),
            node: spec.node_name,
        }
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
    fn a_coloured_log_is_quoted_as_plain_text() {
        let end = json!({"exitCode": 1, "message": "starting\n\u{1b}[31mFATAL\u{1b}[0m no café\n\u{1b}[0m"});
        let cause = not_ready_cause(json!({"name": "app", "state": {"terminated": end}}));
        assert_eq!(cause.unwrap(), "container app exited with code 1: FATAL no café");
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
