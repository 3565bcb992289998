//! The bounds that a spec sets on its pods, as numbers of pods.

use k8s_openapi::apimachinery::pkg::util::intstr::IntOrString;

use crate::api::{PodReplacementPolicy, PodSet};

/// Of `maxUnavailable`, in a set without `maxSurge`.
const DEFAULT_PERCENTAGE: usize = 25;

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) struct Limits {
    pub(super) max_surge: usize,
    pub(super) max_unavailable: usize,
    /// Of running pods, terminating ones included. Only `TerminationComplete` sets one.
    pub(super) max_running: Option<usize>,
}

impl Limits {
    pub(super) fn of(set: &PodSet) -> Self {
        let replicas = set.spec.replicas as usize;
        let strategy = set.spec.update_strategy.clone().unwrap_or_default();
        let hundredths = |amount: IntOrString| match amount {
            IntOrString::Int(count) => usize::try_from(count).unwrap_or(0) * 100,
            IntOrString::String(text) => replicas * text.trim_end_matches('%').parse().unwrap_or(0),
        };
        let max_surge = strategy.max_surge.map_or(0, hundredths).div_ceil(100);
        let given = strategy.max_unavailable.map(hundredths);
        let max_unavailable = match max_surge {
            // A rollout that may neither add nor remove a pod could not start.
            0 => (given.unwrap_or(replicas * DEFAULT_PERCENTAGE) / 100).max(1),
            // Whoever asks for extra pods does so to lose no capacity.
            _ => given.unwrap_or(0) / 100,
        };
        let awaits_termination = set.spec.pod_replacement_policy == Some(PodReplacementPolicy::TerminationComplete);
        Self { max_surge, max_unavailable, max_running: awaits_termination.then_some(replicas + max_surge) }
    }
}
