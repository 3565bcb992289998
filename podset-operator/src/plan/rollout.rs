//! Which pods of an earlier template may be deleted now. They are then replaced like any other missing pod.

use super::{pods::ClassifiedPods, ranking};
use crate::{
    api::{PodSet, UpdateType},
    pod::Pod,
};

pub(super) fn is_automatic(set: &PodSet) -> bool {
    set.spec.update_strategy.as_ref().and_then(|strategy| strategy.r#type) != Some(UpdateType::OnDelete)
}

pub(super) fn next_to_replace<'a>(set: &PodSet, classified: &ClassifiedPods<'a>) -> Vec<&'a Pod> {
    if !is_automatic(set) || classified.replicas.iter().all(|pod| classified.is_updated(pod)) {
        return Vec::new();
    }
    let to_spare = |count: usize| (count + classified.limits.max_unavailable).saturating_sub(classified.desired);
    let budget = to_spare(classified.count(|pod| classified.is_available(pod)));

    let mut outdated = ranking::first_to_delete(classified, classified.replicas.len());
    outdated.retain(|pod| !classified.is_updated(pod));
    // Deleting an unready pod costs no availability. This is how a corrected template gets past a halted rollout.
    let (serving, mut to_replace): (Vec<_>, Vec<_>) = outdated.into_iter().partition(|pod| classified.serves(pod));
    let broken = to_replace.iter().copied().find(|pod| pod.summary.state.trouble.is_some());
    to_replace.extend(serving.into_iter().take(budget));
    // But delete none while broken new pods use up `maxUnavailable`: an old pod that is only briefly unready would be
    // replaced by one more broken pod.
    let working = classified.count(|pod| !classified.is_updated(pod) || classified.is_available(pod));
    to_replace.truncate(to_spare(working));
    // Even with `maxUnavailable: 0` one broken pod goes, as it may hold the quota or the node that its successor needs.
    if to_replace.is_empty() && working >= classified.desired {
        to_replace.extend(broken);
    }
    to_replace
}
