//! When a pod that has ended is replaced.
//!
//! Each pod says how many before it ended early. One that ends too holds its place for a time that doubles with that
//! number. So the backoff survives a restart, the pod's log can be read meanwhile, and ended pods never pile up.

use chrono::TimeDelta;
use operator_core::Time;

use super::census::Census;
use crate::pod::Pod;

const LONGEST_DELAY: TimeDelta = TimeDelta::minutes(5);
/// A pod that lasted this long did not end early.
const GOOD_LIFE: TimeDelta = TimeDelta::minutes(10);

pub(super) struct Replacements<'a> {
    /// Ended pods that hold their places.
    pub(super) held_back: Vec<&'a Pod>,
    /// Ended pods to prune.
    pub(super) due: Vec<&'a Pod>,
    /// The number that new pods carry.
    pub(super) attempt: u32,
}

impl<'a> Replacements<'a> {
    pub(super) fn of(census: &Census<'a>, vacancies: usize) -> Self {
        // A new template may be the cure, so it is tried at once.
        let ended_early = |pod: &Pod| census.is_updated(pod) && census.now - pod.meta.created < GOOD_LIFE;
        let (mut held_back, mut due): (Vec<_>, Vec<_>) = census
            .ended
            .iter()
            .copied()
            .partition(|pod| ended_early(pod) && due_at(pod).is_some_and(|due| census.now < due));
        let worst = due.iter().copied().filter(|pod| ended_early(pod)).max_by_key(|pod| pod.summary.attempt);
        let attempt = worst.map_or(0, |pod| pod.summary.attempt.saturating_add(1));
        // It is the only record of a backoff, so it stays until the vacancies are filled. The others go first, as
        // a quota may count them.
        if let Some(worst) = worst.filter(|pod| pod.summary.attempt > 0 && vacancies > held_back.len()) {
            due.retain(|pod| pod.meta.key != worst.meta.key);
        }
        due.extend(held_back.drain(vacancies.min(held_back.len())..));
        Self { held_back, due, attempt }
    }

    pub(super) fn next_due(&self) -> Option<Time> {
        self.held_back.iter().filter_map(|pod| due_at(pod)).min()
    }
}

/// The first pod to end is replaced at once.
fn due_at(pod: &Pod) -> Option<Time> {
    let delay = TimeDelta::seconds(1 << pod.summary.attempt.min(16)).min(LONGEST_DELAY);
    (pod.summary.attempt > 0).then(|| pod.meta.created + delay)
}
