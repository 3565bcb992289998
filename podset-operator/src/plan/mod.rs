//! Decides which pods to adopt, release, delete and create.

mod backoff;
mod health;
pub(crate) mod live;
mod observed;
mod pods;
mod ranking;
mod rollout;
#[cfg(test)]
mod simulation;
#[cfg(test)]
mod tests;

use std::time::Duration;

use backoff::Replacements;
pub(crate) use observed::{Memory, Observed};
use operator_core::{Gauge, Key, Plan, Time};
use pods::ClassifiedPods;

use crate::{
    api::{PodSet, PodSetStatus},
    names::Names,
    pod::Pod,
    template::{self, SpecSource},
};

/// Nothing that we watch shows that a quota has room again, so a refused create is retried at least this often.
const RETRY_CREATES: Duration = Duration::from_secs(15);
/// Planning takes time per pod, and every pod triggers reconciles. Pausing this long per thousand pods keeps the cost
/// of a large set linear in its size, not quadratic.
const DEBOUNCE_PER_THOUSAND: Duration = Duration::from_millis(20);

#[derive(Debug)]
pub(crate) enum Step {
    /// Fetches pods that left the cache, and releases those that the set still owns.
    ReleaseDeparted(Vec<Key>),
    /// Fetches pods, and stops the reconcile unless the cache has the same pod under each name.
    Confirm(Vec<Pod>),
    Release(Vec<Pod>),
    Adopt(Vec<Pod>),
    Delete(Vec<Pod>),
    Create {
        names: Vec<String>,
        attempt: u32,
        spec: SpecSource,
    },
}

pub(crate) fn plan(set: &PodSet, observed: &Observed, now: Time) -> Plan<Step, PodSetStatus> {
    let classified = ClassifiedPods::classify(set, observed, now);

    let shortfall = classified.desired.saturating_sub(classified.replicas.len() + classified.from_previous_set);
    let replacements = Replacements::of(&classified, shortfall);
    let missing = shortfall - replacements.backing_off.len();
    let new =
        Names::of(set).free(set.stored_serial()..observed.memory.serial, missing, |name| classified.name_owner(name));

    let mut to_delete =
        ranking::first_to_delete(&classified, classified.replicas.len().saturating_sub(classified.desired));
    if to_delete.is_empty() {
        to_delete = rollout::next_to_replace(set, &classified);
    }
    // Ended pods hold the backoff count, so they are pruned only once all their replacements have names.
    if new.len() == missing {
        to_delete.extend(&replacements.due);
    }

    let status = classified.status(template::selector(set), observed.memory.serial);
    let mut plan = Plan::new(status, health::of(set, &classified, &replacements));
    plan.gauges = Gauge::replicas(set.spec.replicas, plan.status.ready_replicas).into();
    plan.events.extend(health::rollout_event(set, &plan.status));
    let deadlines = [classified.next_available(), replacements.next_due(), health::next_overdue(&classified)];
    plan.wake = deadlines.into_iter().flatten().min().and_then(|deadline| (deadline - now).to_std().ok());
    plan.rest = DEBOUNCE_PER_THOUSAND * (plan.status.replicas / 1000);
    if missing > 0 {
        plan.wake_within(RETRY_CREATES);
    }

    let owned = |pods: &[&Pod]| pods.iter().copied().cloned().collect::<Vec<Pod>>();
    let mut add = |needed: bool, step: Step| plan.steps.extend(needed.then_some(step));
    add(!observed.memory.departed.is_empty(), Step::ReleaseDeparted(observed.memory.departed.clone()));
    let unconfirmed = observed.unconfirmed();
    add(!unconfirmed.is_empty(), Step::Confirm(unconfirmed));
    add(!classified.relabelled.is_empty(), Step::Release(owned(&classified.relabelled)));
    add(!classified.orphans.is_empty(), Step::Adopt(owned(&classified.orphans)));
    // Until its adoption has succeeded, a pod is not ours to delete.
    add(!to_delete.is_empty() && classified.orphans.is_empty(), Step::Delete(owned(&to_delete)));
    if !new.is_empty() {
        plan.steps.push(Step::Create { names: new, attempt: replacements.attempt, spec: SpecSource::of(set) });
    }
    plan
}
