//! Resizes the members' volumes. They grow if their StorageClass allows it, and a mistaken size can be reverted.

use std::time::Duration;

use chronosdb_protocol::Ordinal;
use operator_core::Health;

use super::{
    desired::DesiredState,
    observed::{Claim, Pod, Resize},
    step::Step,
    view::View,
};

/// The API server lets a request be lowered only to a size above the volume's capacity.
pub const LEAST_GROWTH: u64 = 1 << 20;
/// A driver that can grow a mounted file system does so within one kubelet sync period.
const ONLINE_RESIZE_TIME: Duration = Duration::from_mins(3);
const RESIZE_TIME: Duration = Duration::from_mins(15);

/// Whether the claim is still unbound, and asks for another size or StorageClass than the spec now does.
pub fn is_outdated_claim(desired: &DesiredState, claim: &Claim) -> bool {
    let other_class = match &desired.volume_class {
        Some(class) => claim.class.as_ref() != Some(class),
        None => claim.names_class,
    };
    !claim.bound && (other_class || claim.requested != desired.volume_size.bytes())
}

fn bound<'a>(view: &View<'a>) -> impl Iterator<Item = (Ordinal, &'a Claim)> + use<'a> {
    view.observed
        .claims
        .iter()
        .filter(|(_, claim)| claim.bound && !claim.deleting)
        .map(|(ordinal, claim)| (*ordinal, claim))
}

/// The size that the claim should request, if that differs from its request now. Growth that somebody else asked for is
/// left alone.
fn corrected_request(view: &View<'_>, claim: &Claim) -> Option<u64> {
    let size = view.desired.volume_size.bytes();
    if claim.capacity.max(claim.requested) < size {
        return Some(size);
    }
    let least = size.max(claim.capacity.saturating_add(LEAST_GROWTH));
    let is_ours = claim.resized.is_some() || matches!(claim.resize, Some(Resize::Failed { .. }));
    (is_ours && claim.requested > least).then_some(least)
}

pub fn resize(view: &View<'_>) -> impl Iterator<Item = Step> {
    bound(view).filter(|_| view.observed.growth_refused.is_none()).filter_map(|(ordinal, claim)| {
        Some(Step::ResizeClaim { ordinal, uid: claim.uid.clone(), bytes: corrected_request(view, claim)? })
    })
}

/// Whether the volume has grown at our request, but its file system will grow only when it is mounted again.
pub fn needs_remount(view: &View<'_>, ordinal: Ordinal, pod: &Pod) -> bool {
    let claim = view.observed.claims.get(&ordinal).filter(|claim| claim.resized.is_some());
    matches!(
        claim.and_then(|claim| claim.resize.as_ref()),
        Some(Resize::AwaitsMount { since }) if pod.created < *since && view.age(*since) >= ONLINE_RESIZE_TIME
    )
}

pub fn health(view: &View<'_>) -> Option<Health> {
    let size = &view.desired.volume_size;
    let undersized = bound(view).filter(|(_, claim)| claim.capacity < size.bytes() && !view.record.stopped);
    // The rollout reports the members that must restart to finish growing.
    let growing =
        undersized.filter(|(ordinal, _)| view.pod(*ordinal).is_none_or(|pod| !needs_remount(view, *ordinal, pod)));
    let (ordinal, blocked_reason) = growing
        .map(|(ordinal, claim)| (ordinal, blocked_reason(view, claim)))
        .min_by_key(|(_, blocked_reason)| blocked_reason.is_none())?;
    let (claim, size) = (view.desired.names.claim(ordinal).name, size.as_str());
    Some(match blocked_reason {
        Some((cause, remedy)) => Health::stalled(
            "VolumeNotExpandable",
            format!(
                "claim {claim} cannot grow to {size}: {cause}. Set storage.size back, or {remedy}. With three or more \
                 members, you can instead delete one claim at a time to have it replaced by a larger one"
            ),
        ),
        None => Health::reconciling("ExpandingVolumes", format!("claim {claim} is growing to {size}")),
    })
}

/// Why a claim does not grow, and the remedy.
fn blocked_reason(view: &View<'_>, claim: &Claim) -> Option<(String, &'static str)> {
    const DETACH: &str = "hibernate the database if the driver grows only detached volumes";
    if claim.requested < view.desired.volume_size.bytes() {
        return Some((view.observed.growth_refused.clone()?, "allow the expansion in its StorageClass or quota"));
    }
    let age = view.age(claim.resized.unwrap_or(claim.created));
    match &claim.resize {
        // After the size is corrected, the old error stays on the claim for a moment.
        Some(Resize::Failed { cause }) if age >= Duration::from_mins(1) => Some((cause.clone(), DETACH)),
        _ if age >= RESIZE_TIME => Some(("it has not grown in 15 minutes, and its Events may say why".into(), DETACH)),
        _ => None,
    }
}
