//! The order in which pods are deleted, which is that of Kubernetes' ReplicaSet controller.

use std::{cmp::Reverse, collections::HashMap};

use operator_core::pod::Phase;

use super::pods::ClassifiedPods;
use crate::pod::Pod;

/// The `count` replicas to delete first.
pub(super) fn first_to_delete<'a>(classified: &ClassifiedPods<'a>, count: usize) -> Vec<&'a Pod> {
    if count == 0 {
        return Vec::new();
    }
    let state_rank = |pod: &Pod| {
        let state = &pod.summary.state;
        let progress = match state.phase {
            Phase::Pending => 0,
            Phase::Unknown => 1,
            Phase::Running | Phase::Succeeded | Phase::Failed => 2,
        };
        let readiness = (state.ready, classified.serves(pod));
        // An outdated pod would be replaced anyway.
        (state.node.is_some(), progress, readiness, pod.summary.deletion_cost, classified.is_updated(pod))
    };
    let age_rank = |pod: &Pod| {
        let state = &pod.summary.state;
        Reverse((state.ready_changed.filter(|_| state.ready), state.restarts, pod.meta.created))
    };
    let mut pods = classified.replicas.clone();
    pods.sort_by_key(|pod| (state_rank(pod), age_rank(pod)));

    // Count each pod together with the later-ranked pods on its node, so that a large scale-down leaves the nodes even.
    let mut pods_per_node: HashMap<&str, usize> = HashMap::new();
    let mut ranked: Vec<_> = (pods.into_iter().enumerate().rev())
        .map(|(place, pod)| {
            let on_same_node = pod
                .summary
                .state
                .node
                .as_deref()
                .map(|node| *pods_per_node.entry(node).and_modify(|n| *n += 1).or_insert(1));
            ((state_rank(pod), Reverse(on_same_node), place), pod)
        })
        .collect();
    ranked.sort_by_key(|(rank, _)| *rank);
    ranked.into_iter().take(count).map(|(_, pod)| pod).collect()
}
