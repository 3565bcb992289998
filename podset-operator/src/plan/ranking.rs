//! The order in which pods are given up, which is that of Kubernetes' ReplicaSet controller.

use std::{cmp::Reverse, collections::HashMap};

use operator_core::pod::Phase;

use super::census::Census;
use crate::pod::Pod;

/// The `count` replicas that are missed least.
pub(super) fn least_valuable<'a>(census: &Census<'a>, count: usize) -> Vec<&'a Pod> {
    if count == 0 {
        return Vec::new();
    }
    let standing = |pod: &Pod| {
        let state = &pod.summary.state;
        let progress = match state.phase {
            Phase::Pending => 0,
            Phase::Unknown => 1,
            Phase::Running | Phase::Succeeded | Phase::Failed => 2,
        };
        // An outdated pod would be replaced anyway.
        (state.node.is_some(), progress, state.ready, pod.summary.deletion_cost, census.is_updated(pod))
    };
    let record = |pod: &Pod| {
        let state = &pod.summary.state;
        Reverse((state.ready_changed.filter(|_| state.ready), state.restarts, pod.meta.created))
    };
    let mut pods = census.replicas.clone();
    pods.sort_by_key(|pod| (standing(pod), record(pod)));

    // A pod's crowd is itself and those on its node that go after it, so that deleting many leaves the nodes even.
    let mut crowds: HashMap<&str, usize> = HashMap::new();
    let mut ranked: Vec<_> = (pods.into_iter().enumerate().rev())
        .map(|(place, pod)| {
            let crowd =
                pod.summary.state.node.as_deref().map(|node| *crowds.entry(node).and_modify(|n| *n += 1).or_insert(1));
            ((standing(pod), Reverse(crowd), place), pod)
        })
        .collect();
    ranked.sort_by_key(|(rank, _)| *rank);
    ranked.into_iter().take(count).map(|(_, pod)| pod).collect()
}
