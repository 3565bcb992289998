//! Which pods of an earlier template may be deleted now. They are then replaced like any other missing pod.

use k8s_openapi::apimachinery::pkg::util::intstr::IntOrString;

use super::{pods::ClassifiedPods, ranking};
use crate::{
    api::{PodSet, UpdateType},
    pod::Pod,
};

const DEFAULT_PERCENTAGE: usize = 25;

pub(super) fn is_automatic(set: &PodSet) -> bool {
    set.spec.update_strategy.as_ref().and_then(|strategy| strategy.r#type) != Some(UpdateType::OnDelete)
}

pub(super) fn next_to_replace<'a>(set: &PodSet, classified: &ClassifiedPods<'a>) -> Vec<&'a Pod> {
    if !is_automatic(set) || classified.replicas.iter().all(|pod| classified.is_updated(pod)) {
        return Vec::new();
    }
    let unavailable = classified.desired.saturating_sub(classified.count(|pod| classified.is_available(pod)));
    let budget = max_unavailable(set).saturating_sub(unavailable);

    let mut outdated = ranking::first_to_delete(classified, classified.replicas.len());
    outdated.retain(|pod| !classified.is_updated(pod));
    // Deleting an unready pod costs no availability. This is how a corrected template gets past a halted rollout.
    let (ready, mut to_replace): (Vec<_>, Vec<_>) = outdated.into_iter().partition(|pod| pod.summary.state.ready);
    to_replace.extend(ready.into_iter().take(budget));
    // But delete none while broken new pods use up `maxUnavailable`: an old pod that is only briefly unready would be
    // replaced by one more broken pod.
    let working = classified.count(|pod| !classified.is_updated(pod) || classified.is_available(pod));
    to_replace.truncate(max_unavailable(set).saturating_sub(classified.desired.saturating_sub(working)));
    to_replace
}

fn max_unavailable(set: &PodSet) -> usize {
    let share = |percentage: usize| set.spec.replicas as usize * percentage / 100;
    let count = match set.spec.update_strategy.as_ref().and_then(|strategy| strategy.max_unavailable.as_ref()) {
        Some(IntOrString::Int(count)) => usize::try_from(*count).unwrap_or(0),
        Some(IntOrString::String(text)) => share(text.trim_end_matches('%').parse().unwrap_or(0)),
        None => share(DEFAULT_PERCENTAGE),
    };
    count.max(1)
}
