//! What to tell the user about terminating pods, in a set whose new pods wait for them.

use chrono::TimeDelta;
use operator_core::{Health, Time};

use super::pods::ClassifiedPods;
use crate::{api::reasons, pod::Pod};

/// A pod that is still there this long after its grace period is stuck.
const STUCK_AFTER: TimeDelta = TimeDelta::minutes(1);
const MAX_NAMES: usize = 5;

/// The health of a set that lacks pods because of terminating ones.
pub(super) fn blocking(classified: &ClassifiedPods<'_>) -> Option<Health> {
    let limit = classified.limits.max_running.filter(|_| classified.room() < classified.shortfall())?;
    Some(match stuck(classified) {
        Some(message) => Health::stalled(reasons::POD_STUCK_TERMINATING, message),
        None => Health::reconciling(
            reasons::AWAITING_TERMINATION,
            format!("waiting for {} to stop, so that at most {limit} run at once", names(&classified.terminating)),
        ),
    })
}

/// Names the stuck pods, and the cause and cure for the first.
pub(super) fn stuck(classified: &ClassifiedPods<'_>) -> Option<String> {
    let pods: Vec<&Pod> = awaited(classified).filter(|(_, at)| *at <= classified.now).map(|(pod, _)| pod).collect();
    let first = pods.first()?;
    let (name, held_by) = (&first.meta.key.name, &first.summary.termination.as_ref()?.held_by);
    let cure = if held_by.is_empty() {
        let node = first.summary.state.node.as_deref().unwrap_or("unknown");
        format!(
            "node {node} has not reported that {name} stopped. Check the node and its kubelet. Only if you are sure \
             that the pod no longer runs, use `kubectl delete pod {name} --force`"
        )
    } else {
        format!("{name} has the finalizer {}. Check the controller that should remove it", held_by.join(", "))
    };
    Some(format!("{} {} stuck terminating: {cure}", names(&pods), if pods.len() == 1 { "is" } else { "are" }))
}

pub(super) fn next_stuck(classified: &ClassifiedPods<'_>) -> Option<Time> {
    awaited(classified).map(|(_, at)| at).filter(|at| *at > classified.now).min()
}

/// The terminating pods that count towards a limit, each with the time from which it is stuck.
fn awaited<'a>(classified: &ClassifiedPods<'a>) -> impl Iterator<Item = (&'a Pod, Time)> {
    let pods = classified.terminating.iter().filter(|_| classified.limits.max_running.is_some());
    pods.filter_map(|pod| Some((*pod, pod.summary.termination.as_ref()?.deadline.checked_add_signed(STUCK_AFTER)?)))
}

fn names(pods: &[&Pod]) -> String {
    let names = pods.iter().take(MAX_NAMES).map(|pod| &*pod.meta.key.name).collect::<Vec<_>>().join(", ");
    match pods.len() {
        1 => format!("pod {names}"),
        count if count <= MAX_NAMES => format!("pods {names}"),
        count => format!("pods {names} and {} more", count - MAX_NAMES),
    }
}
