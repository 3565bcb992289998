//! What to tell the user about a set.

use chrono::TimeDelta;
use operator_core::{
    Event, Health, Time,
    pod::{Phase, Trouble},
};

use super::{backoff::Replacements, pods::ClassifiedPods, rollout, termination};
use crate::{
    api::{PodSet, PodSetStatus, reasons},
    pod::Pod,
};

/// A pod that shows no cause may be unready for this long before the set counts as stalled.
const UNREADY_TIMEOUT: TimeDelta = TimeDelta::minutes(10);

pub(super) fn of(set: &PodSet, classified: &ClassifiedPods<'_>, replacements: &Replacements<'_>) -> Health {
    let mut health = most_urgent(set, classified, replacements);
    // A stuck pod that holds up nothing yet will hold up the next rollout.
    if let Some(stuck) = termination::stuck(classified).filter(|_| health.reason != reasons::POD_STUCK_TERMINATING) {
        health.message = format!("{}; {stuck}", health.message);
    }
    health
}

fn most_urgent(set: &PodSet, classified: &ClassifiedPods<'_>, replacements: &Replacements<'_>) -> Health {
    let (desired, present) = (classified.desired, classified.replicas.len());
    let (available, updated) =
        (classified.count(|pod| classified.is_available(pod)), classified.count(|pod| classified.is_updated(pod)));
    let is_rolling = rollout::is_automatic(set) && updated < present;

    // A failing pod that is about to be deleted does not stall the set.
    let is_kept = |pod: &Pod| {
        present <= classified.target()
            && (!is_rolling || classified.is_updated(pod))
            && !classified.is_listed(&pod.meta.key.name)
    };
    let kept = || classified.replicas.iter().filter(|pod| is_kept(pod));
    if let Some(pod) = replacements.backing_off.first() {
        let unexplained = match pod.summary.state.phase {
            Phase::Succeeded => "it exited successfully, but a PodSet keeps pods running; use a Job for work that ends",
            _ => "it failed, and its status shows no cause",
        };
        let cause = pod.summary.state.trouble.as_ref().map_or(unexplained, |cause| &cause.message);
        let name = &pod.meta.key.name;
        Health::stalled(
            reasons::PODS_FAILING,
            format!("pods keep exiting, so their replacement is backing off; pod {name}: {cause}"),
        )
    } else if let Some((pod, cause)) = kept().find_map(|pod| Some((pod, trouble(pod, classified.now)?))) {
        Health::stalled(cause.reason, format!("pod {}: {}", pod.meta.key.name, cause.message))
    } else if let Some(pod) = kept().find(|pod| overdue_at(pod).is_some_and(|at| at <= classified.now)) {
        let (name, minutes) = (&pod.meta.key.name, UNREADY_TIMEOUT.num_minutes());
        Health::stalled(
            reasons::PODS_NOT_READY,
            format!("pod {name} is not ready after {minutes} minutes; see `kubectl describe pod {name}`"),
        )
    } else if classified.listed().next().is_some() {
        Health::reconciling(reasons::DELETING_PODS, "deleting the pods that spec.podsToDelete names")
    } else if let Some(health) = termination::blocking(classified) {
        health
    } else if present < desired && classified.from_previous_set > 0 {
        Health::reconciling(
            reasons::AWAITING_EARLIER_PODS,
            "waiting for the pods of a deleted PodSet of the same name to be deleted or orphaned",
        )
    } else if is_rolling {
        Health::reconciling(
            reasons::ROLLING_OUT,
            format!("{updated} of {desired} pods are up to date, and {available} available"),
        )
    } else if present != desired {
        Health::reconciling(reasons::SCALING, format!("scaling from {present} to {desired} pods"))
    } else if available < desired {
        Health::reconciling(reasons::STARTING, format!("{available} of {desired} pods are available"))
    } else if updated < present {
        Health::ready(
            reasons::AVAILABLE,
            format!("{desired} pods are available; {} are outdated until you delete them", present - updated),
        )
    } else {
        Health::ready(reasons::AVAILABLE, format!("{available} of {desired} pods are available"))
    }
}

fn trouble(pod: &Pod, now: Time) -> Option<&Trouble> {
    pod.summary.state.trouble_at(pod.summary.crash_loop.as_deref(), now).map(|(trouble, _)| trouble)
}

/// When the health changes even if no pod does.
pub(super) fn next_change(classified: &ClassifiedPods<'_>) -> Option<Time> {
    let of_pod = |pod: &&Pod| [overdue_at(pod), pod.summary.crash_loop.as_ref().map(|it| it.until)];
    classified.replicas.iter().flat_map(of_pod).flatten().filter(|at| *at > classified.now).min()
}

fn overdue_at(pod: &Pod) -> Option<Time> {
    let state = &pod.summary.state;
    (!state.ready).then(|| state.ready_changed.unwrap_or(pod.meta.created) + UNREADY_TIMEOUT)
}

/// One Event for the start of a rollout, not one for each pod.
pub(super) fn rollout_event(set: &PodSet, status: &PodSetStatus) -> Option<Event> {
    let before = set.status.as_ref()?;
    let outdated = status.replicas - status.updated_replicas;
    let starts = rollout::is_automatic(set) && outdated > 0 && before.updated_replicas == before.replicas;
    starts.then(|| Event::normal(reasons::ROLLING_OUT, "replacing the pods of the earlier template"))
}
