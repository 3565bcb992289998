//! What is cached of each pod.

use operator_core::{
    Summary, Time,
    pod::{Phase, PodState},
};
use serde::Deserialize;
use serde_json::Value;

use super::children::Metadata;
use crate::names::TEMPLATE;

#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct Pod {
    pub(crate) state: PodState,
    pub(crate) template: Option<Box<str>>,
    /// The containers that have run, and are not ready.
    pub(crate) unready: Box<[Unready]>,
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
        }

        let Fields { mut metadata, status } = serde_json::from_str(json)?;
        let containers = status.init_container_statuses.into_iter().chain(status.container_statuses);
        Ok(Self {
            state: PodState::summarize(json)?,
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
