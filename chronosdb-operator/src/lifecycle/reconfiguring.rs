//! Chooses the member that is asked to add or remove another.
//!
//! A member refuses that while it counts too many of its peers as disconnected. One lost message can make it count a
//! peer so until either restarts, though they replicate all the while. The other members count for themselves.

use chronosdb_etcd::admin::AdminCall;
use chronosdb_protocol::Ordinal;
use operator_core::Health;

use super::{
    quorate::Quorate,
    step::{Decision, Step},
};

/// Sends the call to `first`, or after a refusal to the next of the `able` members.
pub fn ask(
    view: &Quorate<'_>,
    first: Ordinal,
    able: impl Fn(&Ordinal) -> bool,
    call: AdminCall,
    mut decision: Decision,
) -> Decision {
    let Some(refusal) = &view.observed.refusal else { return decision.then(Step::EtcdCall(first, call)) };
    if view.has_lasted(refusal.since) {
        let message = format!(
            "{}, but the members keep refusing: {}. Check the network between them. If it is sound, delete one \
             healthy member's pod, so that they connect again",
            decision.health.message, refusal.cause
        );
        decision.health = Health::stalled("MembershipRefused", message);
    }
    let next = view.voters().filter(able).min_by_key(|ordinal| (*ordinal <= refusal.by, *ordinal));
    decision.then(Step::EtcdCall(next.unwrap_or(first), call))
}
