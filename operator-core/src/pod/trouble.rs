//! Finds in a pod's status why it is not ready.

use super::fields::{Container, Detail, Phase, Spec, Status};
use crate::Time;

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

/// Why a pod does not become ready. The message stays the same while the kubelet retries.
#[derive(Clone, Debug, PartialEq)]
pub struct Trouble {
    /// One of [`reasons`].
    pub reason: &'static str,
    pub message: String,
}

/// A container's termination message as a status quotes it, without the codes that colour it in a terminal.
pub fn log_text(message: &str) -> String {
    anstream::adapter::strip_str(message).to_string().trim().into()
}

impl Status {
    /// The cause, and whether it is a lack of memory.
    pub(super) fn not_ready_cause(&self, spec: &Spec) -> Option<(Trouble, bool)> {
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
    pub(super) fn not_ready_cause(&self, spec: &Spec) -> Option<(Trouble, bool)> {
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
                match (end.reason.as_str(), log_text(&end.message).lines().last()) {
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
