//! Decisions about a pod that the API server has just returned.
//!
//! The cache cannot show these pods, so a step asks here between its read and its write. Like the rest of the plan,
//! these functions are pure.

use operator_core::{Meta, Object};

use crate::{api::PodSet, pod::PodSummary};

/// If admission changed the labels of a pod that we have just created: those to record as the ones it was made with.
/// A pod that has no `managedFields` would otherwise be released and replaced, and so would the next, without end.
pub(crate) fn labels_to_accept(created: &Object<PodSummary>) -> Option<&str> {
    created.summary.present_labels.as_deref()
}

/// After a create met a conflict: whether the name is lost to the set. If not, the pod is from an earlier create of
/// ours whose response was lost, and the cache will show it soon.
pub(crate) fn must_skip_name(set: &PodSet, existing: &Object<PodSummary>) -> bool {
    !is_owned_by(set, &existing.meta) || existing.summary.relabelled
}

/// Whether a name in `podsToDelete` may be left out of the set's sequence. Not while it belongs to a pod of ours that
/// the cache has yet to show: the next name would then go to a pod too many.
pub(crate) fn may_skip_listed_name(set: &PodSet, existing: Option<&Object<PodSummary>>) -> bool {
    existing.is_none_or(|existing| must_skip_name(set, existing))
}

/// Whether a pod that has left the cache is still owned by the set, although its labels were changed.
pub(crate) fn must_release(set: &PodSet, departed: &Object<PodSummary>) -> bool {
    is_owned_by(set, &departed.meta) && departed.summary.relabelled
}

/// Whether the cached pod is the one that has this name now, and has not been deleted, relabelled or given away since.
pub(crate) fn confirms(live: &Object<PodSummary>, cached: &Object<PodSummary>) -> bool {
    live.meta.uid == cached.meta.uid
        && live.meta.deleting == cached.meta.deleting
        && live.meta.owner == cached.meta.owner
        && live.summary.relabelled == cached.summary.relabelled
}

fn is_owned_by(set: &PodSet, pod: &Meta) -> bool {
    pod.owner.as_ref().is_some_and(|owner| Some(&*owner.uid) == set.metadata.uid.as_deref())
}
