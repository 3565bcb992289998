//! Decides which pods to adopt, release, delete and create.

mod backoff;
mod health;
mod limits;
pub(crate) mod live;
mod observed;
mod pods;
mod ranking;
mod rollout;
#[cfg(test)]
mod simulation;
mod termination;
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
/// Each entry of `podsToDelete` that has an effect costs a read. A long list is worked off in parts of this size.
const MAX_READS: usize = 32;

#[derive(Debug)]
pub(crate) enum Step {
    /// Fetches pods that left the cache, and releases those that the set still owns.
    ReleaseDeparted(Vec<Key>),
    /// Fetches pods, and stops the reconcile unless each is as the cache has it.
    Confirm(Vec<Pod>),
    Release(Vec<Pod>),
    Adopt(Vec<Pod>),
    Delete(Vec<Pod>),
    /// Looks up names that `podsToDelete` lists, and leaves those that no pod of the set has out of its sequence.
    SkipNames(Vec<String>),
    Create {
        names: Vec<String>,
        attempt: u32,
        spec: SpecSource,
        /// Whether the set has lost pods. They may have been garbage-collected, with the cache yet to show that the set
        /// is gone, so the API server is asked first.
        confirms_set: bool,
    },
    /// Records the labels that admission gave these pods as the ones that they were made with.
    AcceptLabels(Vec<Pod>),
}

pub(crate) fn plan(set: &PodSet, observed: &Observed, now: Time) -> Plan<Step, PodSetStatus> {
    let classified = ClassifiedPods::classify(set, observed, now);

    let replacements = Replacements::of(&classified, classified.room());
    let missing = classified.room() - replacements.backing_off.len();
    let (names, serial) = (Names::of(set), observed.memory.serial);
    let new = names.free(set.stored_serial()..serial, missing, |name| classified.name_owner(name));
    // A pod with a listed name would be deleted as soon as it was made.
    let in_the_way =
        (serial..).map(|serial| names.get(serial)).take_while(|name| missing > 0 && classified.is_listed(name));
    let to_skip: Vec<String> = in_the_way.filter(|name| !observed.is_taken(name)).take(MAX_READS).collect();

    // The listed pods go before any other is chosen, so that they are the ones by which the set shrinks.
    let listed: Vec<&Pod> = classified.listed().take(MAX_READS).collect();
    let mut to_delete = if listed.is_empty() { surplus(set, &classified) } else { listed.clone() };
    // Ended pods hold the backoff count, so they are pruned only once all their replacements have names.
    if new.len() == missing {
        to_delete.extend(replacements.due.iter().filter(|pod| !classified.is_listed(&pod.meta.key.name)));
    }
    // The user may have taken a listed pod out of the set since the cache saw it.
    let mut unconfirmed = observed.unconfirmed();
    unconfirmed.extend(listed);

    let status = classified.status(template::selector(set), serial);
    let mut plan = Plan::new(status, health::of(set, &classified, &replacements));
    plan.gauges = Gauge::replicas(set.spec.replicas, plan.status.ready_replicas).into();
    plan.events.extend(health::rollout_event(set, &plan.status));
    let deadlines = [
        classified.next_available(),
        replacements.next_due(),
        health::next_change(&classified),
        termination::next_stuck(&classified),
    ];
    plan.wake = deadlines.into_iter().flatten().min().and_then(|deadline| (deadline - now).to_std().ok());
    plan.rest = DEBOUNCE_PER_THOUSAND * (plan.status.replicas / 1000);
    if missing > 0 {
        plan.wake_within(RETRY_CREATES);
    }

    let owned = |pods: &[&Pod]| pods.iter().copied().cloned().collect::<Vec<Pod>>();
    let mut add = |needed: bool, step: Step| plan.steps.extend(needed.then_some(step));
    add(!observed.memory.departed.is_empty(), Step::ReleaseDeparted(observed.memory.departed.clone()));
    add(!unconfirmed.is_empty(), Step::Confirm(owned(&unconfirmed)));
    add(!classified.relabelled.is_empty(), Step::Release(owned(&classified.relabelled)));
    add(!classified.orphans.is_empty(), Step::Adopt(owned(&classified.orphans)));
    // Until its adoption has succeeded, a pod is not ours to delete.
    add(!to_delete.is_empty() && classified.orphans.is_empty(), Step::Delete(owned(&to_delete)));
    add(!to_skip.is_empty(), Step::SkipNames(to_skip));
    if !new.is_empty() {
        let confirms_set = set.status.as_ref().is_some_and(|before| before.replicas > plan.status.replicas);
        plan.steps.push(Step::Create {
            names: new,
            attempt: replacements.attempt,
            spec: SpecSource::of(set),
            confirms_set,
        });
    }
    // This comes last, so that a refusal holds up nothing else.
    let admitted = classified.replicas.iter().filter(|pod| pod.summary.present_labels.is_some());
    let admitted: Vec<Pod> = admitted.copied().cloned().collect();
    plan.steps.extend((!admitted.is_empty()).then_some(Step::AcceptLabels(admitted)));
    plan
}

/// The replicas that a scale-down removes, or else those that a rollout replaces next.
fn surplus<'a>(set: &PodSet, classified: &ClassifiedPods<'a>) -> Vec<&'a Pod> {
    match classified.replicas.len().saturating_sub(classified.target()) {
        0 => rollout::next_to_replace(set, classified),
        excess => ranking::first_to_delete(classified, excess),
    }
}
