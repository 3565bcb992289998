//! What to tell the user about a set.

use chrono::TimeDelta;
use operator_core::{Event, Health, Time};

use super::{backoff::Replacements, census::Census, rollout};
use crate::{
    api::{PodSet, Status},
    pod::Pod,
};

/// A pod that shows no cause may be unready for this long before the set counts as stalled.
const PATIENCE: TimeDelta = TimeDelta::minutes(10);

pub(super) fn of(set: &PodSet, census: &Census<'_>, replacements: &Replacements<'_>) -> Health {
    let (wanted, present) = (census.wanted, census.replicas.len());
    let (available, updated) =
        (census.number(|pod| census.is_available(pod)), census.number(|pod| census.is_updated(pod)));
    let is_rolling = rollout::is_automatic(set) && updated < present;

    // The trouble of a pod that is about to go is no reason to call anybody.
    let staying = || census.replicas.iter().filter(|pod| present <= wanted && (!is_rolling || census.is_updated(pod)));
    if let Some(pod) = replacements.held_back.first() {
        let cause = pod.summary.state.trouble.as_ref().map_or("it ran to its end", |trouble| &trouble.message);
        let name = &pod.meta.key.name;
        Health::stalled(
            "PodsFailing",
            format!("pods keep ending, and are replaced ever more slowly; pod {name}: {cause}"),
        )
    } else if let Some((pod, trouble)) = staying().find_map(|pod| Some((pod, pod.summary.state.trouble.as_ref()?))) {
        Health::stalled(trouble.reason, format!("pod {}: {}", pod.meta.key.name, trouble.message))
    } else if let Some(pod) = staying().find(|pod| overdue_at(pod).is_some_and(|at| at <= census.now)) {
        let (name, minutes) = (&pod.meta.key.name, PATIENCE.num_minutes());
        Health::stalled(
            "PodsNotReady",
            format!("pod {name} is not ready after {minutes} minutes; see `kubectl describe pod {name}`"),
        )
    } else if present < wanted && census.awaited > 0 {
        Health::reconciling(
            "AwaitingEarlierPods",
            "the pods of an earlier PodSet of this name are still being deleted or orphaned",
        )
    } else if is_rolling {
        Health::reconciling(
            "RollingOut",
            format!("{updated} of {wanted} pods are up to date, and {available} available"),
        )
    } else if present != wanted {
        Health::reconciling("Scaling", format!("there are {present} pods, and {wanted} are wanted"))
    } else if available < wanted {
        Health::reconciling("Starting", format!("{available} of {wanted} pods are available"))
    } else if updated < present {
        Health::ready(
            "Available",
            format!("{wanted} pods are available; {} are outdated until you delete them", present - updated),
        )
    } else {
        Health::ready("Available", format!("{available} of {wanted} pods are available"))
    }
}

pub(super) fn next_overdue(census: &Census<'_>) -> Option<Time> {
    census.replicas.iter().filter_map(|pod| overdue_at(pod)).filter(|at| *at > census.now).min()
}

fn overdue_at(pod: &Pod) -> Option<Time> {
    let state = &pod.summary.state;
    (!state.ready).then(|| state.ready_changed.unwrap_or(pod.meta.created) + PATIENCE)
}

/// One Event for the start of a rollout, not one for each pod.
pub(super) fn news(set: &PodSet, status: &Status) -> Option<Event> {
    let before = set.status.as_ref()?;
    let outdated = status.replicas - status.updated_replicas;
    let starts = rollout::is_automatic(set) && outdated > 0 && before.updated_replicas == before.replicas;
    starts.then(|| Event::normal("RollingOut", "replacing the pods of the earlier template"))
}
