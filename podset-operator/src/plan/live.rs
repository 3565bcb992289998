//! Decisions about a pod that the API server has just returned.
//!
//! The cache cannot show these pods, so a step asks here between its read and its write. Like the rest of the plan,
//! these functions are pure.

use operator_core::{Meta, Object};

use crate::{api::PodSet, pod::PodSummary};

/// Whether admission changed the labels of a pod that we have just created. Such a pod is kept, or else every new pod
/// would be released and replaced, without end.
pub(crate) fn must_accept_labels(created: &Object<PodSummary>) -> bool {
    created.summary.relabelled
}

/// After a create met a conflict: whether the name is lost to the set. If not, the pod is from an earlier create of
/// ours whose response was lost, and the cache will show it soon.
pub(crate) fn must_skip_name(set: &PodSet, existing: &Object<PodSummary>) -> bool {
    !is_owned_by(set, &existing.meta) || existing.summary.relabelled
}

/// Whether a pod that has left the cache is still owned by the set, although its labels were changed.
pub(crate) fn must_release(set: &PodSet, departed: &Object<PodSummary>) -> bool {
    is_owned_by(set, &departed.meta) && departed.summary.relabelled
}

/// Whether the cached pod is the one that has this name now.
pub(crate) fn confirms(live: &Meta, cached: &Meta) -> bool {
    live.uid == cached.uid
}

fn is_owned_by(set: &PodSet, pod: &Meta) -> bool {
    pod.owner.as_ref().is_some_and(|owner| Some(&*owner.uid) == set.metadata.uid.as_deref())
}
