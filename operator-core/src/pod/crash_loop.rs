//! A container that keeps exiting runs, and may be ready, for a part of each loop. A status that believed that would
//! change between Ready and Stalled at every restart.

use chrono::TimeDelta;

use super::{
    fields::{Container, Pod, Spec},
    trouble::Trouble,
};
use crate::Time;

/// An exit after a longer run is not taken for the start of a loop.
const SHORT_RUN: TimeDelta = TimeDelta::minutes(1);
const MIN_PROOF: TimeDelta = TimeDelta::seconds(10);

/// A container that runs again after a short run.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct CrashLoop {
    pub container: String,
    /// When the short run began, and its exit code.
    pub last_run: (Time, i32),
    /// The same as while the container was down.
    pub trouble: Trouble,
    pub out_of_memory: bool,
    /// The loop is over if the container still runs then: twice as long as last time, and for at least ten seconds.
    pub until: Time,
}

impl CrashLoop {
    /// Whether the container has yet to show that it keeps running.
    pub fn lasts(&self, now: Time) -> bool {
        now < self.until
    }

    pub(super) fn of_pod(Pod { spec, status }: &Pod) -> Option<Self> {
        let containers = status.init_container_statuses.iter().chain(&status.container_statuses);
        containers.filter_map(|container| Self::of(container, spec)).max_by_key(|it| it.until)
    }

    fn of(container: &Container, spec: &Spec) -> Option<Self> {
        let running_since = container.state.running.as_ref()?.started_at?;
        // The kubelet gives these reasons when it has lost a container, as when its node restarts.
        let end = container.last_state.terminated.as_ref().filter(|end| !end.reason.ends_with("Unknown"))?;
        let began = end.started_at?;
        let ran = Some(end.finished_at? - began).filter(|ran| *ran <= SHORT_RUN)?;
        let (trouble, out_of_memory) = container.not_ready_cause(spec)?;
        let until = running_since.checked_add_signed((ran * 2).max(MIN_PROOF))?;
        Some(Self {
            container: container.name.clone(),
            last_run: (began, end.exit_code),
            trouble,
            out_of_memory,
            until,
        })
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use crate::{Time, pod::PodState};

    /// For how many seconds a container must run, after one run that ended so.
    fn proof(ran: i64, reason: &str) -> Option<i64> {
        let at = |seconds| Time::from_timestamp(seconds, 0).unwrap();
        let end = json!({"exitCode": 3, "reason": reason, "startedAt": at(0), "finishedAt": at(ran)});
        let container = json!({"state": {"running": {"startedAt": at(1000)}}, "lastState": {"terminated": end}});
        let pod = json!({"status": {"containerStatuses": [container]}});
        PodState::with_crash_loop(&pod.to_string()).unwrap().1.map(|it| (it.until - at(1000)).num_seconds())
    }

    #[test]
    fn a_container_must_outlast_its_short_run() {
        assert_eq!([0, 30, 60, 61].map(|ran| proof(ran, "Error")), [Some(10), Some(60), Some(120), None]);
    }

    #[test]
    fn a_restart_of_the_node_is_no_crash() {
        assert_eq!(proof(5, "Unknown"), None);
    }
}
