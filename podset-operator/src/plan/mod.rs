//! Decides which pods to adopt, release, delete and create.

mod backoff;
mod census;
mod health;
mod observed;
mod ranking;
mod rollout;
#[cfg(test)]
mod simulation;
#[cfg(test)]
mod tests;

use std::time::Duration;

use backoff::Replacements;
use census::Census;
pub(crate) use observed::{Notes, Observed};
use operator_core::{Gauge, Key, Plan, Time};

use crate::{
    api::{PodSet, Status},
    names::Names,
    pod::Pod,
    template,
};

/// Nothing that we watch shows that a quota has room again, so a refused create is retried at least this often.
const RETRY_CREATES: Duration = Duration::from_secs(15);
/// Planning takes time for every pod, and every pod makes news. With a pause for each full thousand, the cost of a
/// large set grows with its size, and not with the square of it.
const REST_PER_THOUSAND: Duration = Duration::from_millis(20);

#[derive(Debug)]
pub(crate) enum Step {
    /// Looks departed pods up, and releases those that still exist.
    Trace(Vec<Key>),
    /// Looks pods up, and goes no further until the cache shows the very pod that has each name.
    Confirm(Vec<Pod>),
    Release(Vec<Pod>),
    Adopt(Vec<Pod>),
    Delete(Vec<Pod>),
    Create {
        names: Vec<String>,
        attempt: u32,
    },
}

pub(crate) fn plan(set: &PodSet, observed: &Observed, now: Time) -> Plan<Step, Status> {
    let census = Census::take(set, observed, now);

    let vacancies = census.wanted.saturating_sub(census.replicas.len() + census.awaited);
    let replacements = Replacements::of(&census, vacancies);
    let missing = vacancies - replacements.held_back.len();
    let new = Names::of(set).free(set.stored_serial()..observed.notes.serial, missing, |name| census.holder(name));

    let mut unwanted = ranking::least_valuable(&census, census.replicas.len().saturating_sub(census.wanted));
    if unwanted.is_empty() {
        unwanted = rollout::next_to_replace(set, &census);
    }
    // While no successor can be named, pruning an ended pod would forget that it ended early.
    if new.len() == missing {
        unwanted.extend(&replacements.due);
    }

    let status = census.status(template::selector(set), observed.notes.serial);
    let mut plan = Plan::new(status, health::of(set, &census, &replacements));
    plan.gauges = Gauge::replicas(set.spec.replicas, plan.status.ready_replicas).into();
    plan.events.extend(health::news(set, &plan.status));
    let moments = [census.next_available(), replacements.next_due(), health::next_overdue(&census)];
    plan.wake = moments.into_iter().flatten().min().and_then(|moment| (moment - now).to_std().ok());
    plan.rest = REST_PER_THOUSAND * (plan.status.replicas / 1000);
    if missing > 0 {
        plan.wake_within(RETRY_CREATES);
    }

    let owned = |pods: &[&Pod]| pods.iter().copied().cloned().collect::<Vec<Pod>>();
    let mut add = |needed: bool, step: Step| plan.steps.extend(needed.then_some(step));
    add(!observed.notes.departed.is_empty(), Step::Trace(observed.notes.departed.clone()));
    let doubtful = observed.doubtful();
    add(!doubtful.is_empty(), Step::Confirm(doubtful));
    add(!census.relabelled.is_empty(), Step::Release(owned(&census.relabelled)));
    add(!census.orphans.is_empty(), Step::Adopt(owned(&census.orphans)));
    // Until its adoption has succeeded, a pod is not ours to delete.
    add(!unwanted.is_empty() && census.orphans.is_empty(), Step::Delete(owned(&unwanted)));
    add(!new.is_empty(), Step::Create { names: new, attempt: replacements.attempt });
    plan
}
