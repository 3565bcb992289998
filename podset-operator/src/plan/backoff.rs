//! When a pod that has ended is replaced.
//!
//! An annotation on each pod counts how many pods in a row ended early before it. If it ends early too, it is replaced
//! only after a delay that doubles with that count. So the backoff survives a restart of the operator, the pod's log
//! can be read in the meantime, and ended pods never pile up.

use chrono::TimeDelta;
use operator_core::Time;

use super::pods::ClassifiedPods;
use crate::pod::Pod;

const MAX_BACKOFF: TimeDelta = TimeDelta::minutes(5);
/// A pod that lasted this long did not end early.
const BACKOFF_RESET_AFTER: TimeDelta = TimeDelta::minutes(10);

pub(super) struct Replacements<'a> {
    /// Ended pods that are not replaced yet.
    pub(super) backing_off: Vec<&'a Pod>,
    /// Ended pods to prune.
    pub(super) due: Vec<&'a Pod>,
    /// The value of the attempt annotation for new pods.
    pub(super) attempt: u32,
}

impl<'a> Replacements<'a> {
    pub(super) fn of(classified: &ClassifiedPods<'a>, shortfall: usize) -> Self {
        // A new template may fix the failure, so it is tried at once.
        let ended_early =
            |pod: &Pod| classified.is_updated(pod) && classified.now - pod.meta.created < BACKOFF_RESET_AFTER;
        let (mut backing_off, mut due): (Vec<_>, Vec<_>) = classified
            .ended
            .iter()
            .copied()
            .partition(|pod| ended_early(pod) && due_at(pod).is_some_and(|due| classified.now < due));
        let worst = due.iter().copied().filter(|pod| ended_early(pod)).max_by_key(|pod| pod.summary.attempt);
        let attempt = worst.map_or(0, |pod| pod.summary.attempt.saturating_add(1));
        // This pod is the only record of the backoff, so it stays until the missing pods are created. The other ended
        // pods are deleted first, since a quota may count them.
        if let Some(worst) = worst.filter(|pod| pod.summary.attempt > 0 && shortfall > backing_off.len()) {
            due.retain(|pod| pod.meta.key != worst.meta.key);
        }
        due.extend(backing_off.drain(shortfall.min(backing_off.len())..));
        Self { backing_off, due, attempt }
    }

    pub(super) fn next_due(&self) -> Option<Time> {
        self.backing_off.iter().filter_map(|pod| due_at(pod)).min()
    }
}

/// The first pod to end is replaced at once.
fn due_at(pod: &Pod) -> Option<Time> {
    let delay = TimeDelta::seconds(1 << pod.summary.attempt.min(16)).min(MAX_BACKOFF);
    (pod.summary.attempt > 0).then(|| pod.meta.created + delay)
}
