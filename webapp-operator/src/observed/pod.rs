//! What is cached of each pod.

use std::net::IpAddr;

use operator_core::{
    Summary, Time,
    pod::{CrashLoop, Phase, PodState, Trouble, log_text},
};
use serde::Deserialize;
use serde_json::Value;

use super::children::Metadata;
use crate::{
    manifest::text,
    names::{GUEST_OF, TEMPLATE, TRIAL_NUMBER},
};

/// Of a log. An Event holds 1024 bytes.
const LOG_END_BYTES: usize = 600;

#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct Pod {
    pub(crate) state: PodState,
    pub(crate) crash_loop: Option<Box<CrashLoop>>,
    pub(crate) template: Option<Box<str>>,
    /// The containers that have run, and are not ready.
    pub(crate) unready: Box<[Unready]>,
    pub(crate) address: Option<IpAddr>,
    /// The last end of a container that should not have ended, also if the pod is ready again.
    pub(crate) exit: Option<Box<Exit>>,
    pub(crate) guest: Option<Box<Guest>>,
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Exit {
    pub(crate) at: Time,
    /// Such as "container web exited with code 3".
    pub(crate) how: String,
    /// The last lines of its log.
    pub(crate) log: String,
}

/// A pod of a canary or of a Job.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Guest {
    pub(crate) app: String,
    /// The number of the canary's trial.
    pub(crate) canary: Option<i64>,
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Unready {
    pub(crate) container: String,
    pub(crate) running_since: Option<Time>,
    /// Whether its startup probe has passed.
    pub(crate) has_started: bool,
    /// When its last run that ended began, and the exit code.
    pub(crate) last_run: Option<(Time, i64)>,
}

impl Pod {
    /// A Succeeded or Failed pod does not count: it has been replaced, and only waits to be garbage-collected.
    pub(crate) fn is_unready(&self) -> bool {
        !self.state.ready && !self.state.phase.has_ended()
    }

    pub(crate) fn crash_loop(&self, now: Time) -> Option<&CrashLoop> {
        self.crash_loop.as_deref().filter(|it| it.lasts(now))
    }

    pub(crate) fn trouble(&self, now: Time) -> Option<(&Trouble, bool)> {
        self.state.trouble_at(self.crash_loop.as_deref(), now)
    }

    /// Whether it is scheduled but still Pending, with no cause in its status.
    pub(crate) fn is_being_set_up(&self) -> bool {
        self.state.phase == Phase::Pending && self.state.node.is_some() && self.state.trouble.is_none()
    }
}

impl Summary for Pod {
    fn summarize(json: &str) -> serde_json::Result<Self> {
        #[derive(Default, Deserialize)]
        #[serde(default)]
        struct Fields {
            metadata: Metadata,
            status: Status,
        }
        #[derive(Default, Deserialize)]
        #[serde(default, rename_all = "camelCase")]
        struct Status {
            init_container_statuses: Vec<Container>,
            container_statuses: Vec<Container>,
            #[serde(rename = "podIP")]
            pod_ip: String,
        }

        let (state, crash_loop) = PodState::with_crash_loop(json)?;
        let Fields { mut metadata, status } = serde_json::from_str(json)?;
        // A Job's sidecars are stopped when it ends, so the app's own container comes first.
        let exit = status.container_statuses.iter().filter_map(Container::exit).max_by_key(|exit| exit.at);
        let of_init = status.init_container_statuses.iter().filter_map(Container::exit).max_by_key(|exit| exit.at);
        let has_ended = state.phase.has_ended();
        let exit =
            exit.into_iter().chain(of_init).enumerate().max_by_key(|(place, it)| (has_ended && *place == 0, it.at));
        let canary = metadata.annotations.get(TRIAL_NUMBER).and_then(|number| number.parse().ok());
        let containers = status.init_container_statuses.into_iter().chain(status.container_statuses);
        Ok(Self {
            address: status.pod_ip.parse().ok(),
            exit: exit.map(|(_, exit)| exit.into()),
            guest: metadata.annotations.remove(GUEST_OF).map(|app| Guest { app, canary }.into()),
            state,
            crash_loop,
            template: metadata.annotations.remove(TEMPLATE).map(Into::into),
            unready: containers.filter_map(Container::unready).collect(),
        })
    }
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Container {
    name: String,
    ready: bool,
    started: bool,
    state: Value,
    last_state: Value,
}

impl Container {
    fn exit(&self) -> Option<Exit> {
        // A clean end counts once the container has been started again, which an init container or a Job's is not.
        let ended =
            self.state.get("terminated").filter(|end| end["exitCode"] != 0).or(self.last_state.get("terminated"))?;
        // The kubelet gives these reasons when it has lost a container, as when its node restarts.
        let at = ended["finishedAt"].as_str().filter(|_| !text(&ended["reason"]).ends_with("Unknown"))?.parse().ok()?;
        let cause = if ended["reason"] == "OOMKilled" { ", out of memory" } else { "" };
        let log = log_text(text(&ended["message"]));
        let end = &log[log.ceil_char_boundary(log.len().saturating_sub(LOG_END_BYTES))..];
        let whole_lines = end.split_once('\n').filter(|_| end.len() < log.len()).map_or(end, |(_, rest)| rest);
        Some(Exit {
            at,
            how: format!("container {} exited with code {}{cause}", self.name, ended["exitCode"]),
            log: whole_lines.into(),
        })
    }

    fn unready(self) -> Option<Unready> {
        let start = |run: &Value| run["startedAt"].as_str()?.parse().ok();
        let ended = self.state.get("terminated").unwrap_or(&self.last_state["terminated"]);
        let (running_since, last_run) = (start(&self.state["running"]), start(ended).zip(ended["exitCode"].as_i64()));
        let has_run = running_since.is_some() || last_run.is_some();
        (has_run && !self.ready).then_some(Unready {
            container: self.name,
            running_since,
            has_started: self.started,
            last_run,
        })
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_coloured_log_is_kept_as_plain_text() {
        let (at, log) =
            ("2030-01-01T00:00:00Z", "\u{1b}[32mINFO\u{1b}[0m migrating\n\u{1b}[31mFATAL\u{1b}[0m locked\n");
        let ended = json!({"terminated": {"exitCode": 1, "message": log, "startedAt": at, "finishedAt": at}});
        let pod = json!({"metadata": {}, "status": {"containerStatuses": [{"name": "web", "state": ended}]}});
        assert_eq!(Pod::summarize(&pod.to_string()).unwrap().exit.unwrap().log, "INFO migrating\nFATAL locked");
    }
}

#[cfg(test)]
mod fuzz {
    use serde_json::json;

    use super::*;

    #[test]
    fn pods_and_the_last_words_of_their_containers() {
        let (at, log) = ("2030-01-01T00:00:00Z", "é\n".repeat(LOG_END_BYTES / 2));
        let ended = json!({"terminated": {"exitCode": 1, "message": log, "startedAt": at, "finishedAt": at}});
        let containers = json!([{"name": "web", "state": {"running": {"startedAt": at}}, "lastState": ended}]);
        let sample = json!({
            "metadata": {"annotations": {GUEST_OF: "shop", TRIAL_NUMBER: "2", TEMPLATE: "a"}},
            "status": {"podIP": "10.0.0.1", "containerStatuses": containers, "initContainerStatuses": containers},
        });
        fuzzing::Fuzz::json([sample.to_string()]).cases(300).run_on_text(|text| {
            assert!(Pod::summarize(text).ok()?.exit.is_none_or(|exit| exit.log.len() <= LOG_END_BYTES));
            Some(())
        });
    }
}
