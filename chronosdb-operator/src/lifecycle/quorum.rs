//! What to say when there is no quorum to rely on: none answers, it has strangers in it, or its members' data differs.
//! There is no step here: the operator waits, and destroys nothing.

use std::time::Duration;

use super::{Decision, View};
use crate::{agent::Activity, api::database_status::Phase, record::Slot};

/// The reason given when the members seem well, and only the operator cannot tell.
pub const UNREACHABLE: &str = "MembersUnreachable";
/// An election takes a second or two.
const ELECTION_TIME: Duration = Duration::from_secs(5);
const START_TIME: Duration = Duration::from_secs(180);

pub(super) fn report_absence(view: &View<'_>) -> Decision {
    let voters: Vec<Slot> =
        view.record.members.iter().filter(|(_, seat)| !seat.learner).map(|(slot, _)| *slot).collect();
    let worst = voters.iter().copied().min_by_key(|slot| (view.cause(*slot).is_none(), view.report(*slot).is_some()));
    let worst = worst.unwrap_or_default();
    let answers = voters.iter().any(|slot| view.report(*slot).is_some());
    let ready = voters.iter().filter(|slot| view.pod(**slot).is_some_and(|pod| pod.ready && !view.is_leaving(**slot)));

    let since = view.world.unavailable_since.unwrap_or(view.now);
    if !answers && ready.count() > voters.len() / 2 && view.age(since) >= ELECTION_TIME {
        let message = format!(
            "the members' pods are ready, so they probably hold a quorum, but {}: {}; let the operator reach ports \
             2379 and 2382 of the pods",
            view.name(worst),
            view.ailment(worst),
        );
        return Decision::stalled(Phase::Degraded, UNREACHABLE, message);
    }
    if view.record.starting.is_some_and(|start| view.age(start.since) < START_TIME) {
        return view.wait_for(view.phase_or(Phase::Bootstrapping), worst, "Starting", "starting the members");
    }
    if is_planned(view, &voters, worst) {
        return view.wait_for(
            view.phase_or(Phase::Updating),
            worst,
            "Restarting",
            "fewer than three members pause to restart",
        );
    }
    if view.age(since) < ELECTION_TIME {
        return Decision::busy(Phase::Degraded, "NoLeader", "no member has a leader; waiting for an election")
            .watchful();
    }

    let unheard = voters.iter().filter(|slot| view.report(**slot).is_none());
    let causes: Vec<_> = unheard.map(|slot| format!("{}: {}", view.name(*slot), view.ailment(*slot))).collect();
    let causes = if causes.is_empty() { "the members cannot reach each other".into() } else { causes.join("; ") };
    let all_empty = voters.iter().all(|slot| view.activity(*slot) == Some(&Activity::Empty));
    let cure = if all_empty {
        "Restore a backup with a ChronosDBRestore, or to start empty delete this resource and its claims"
    } else {
        // An engine that starts without a quorum serves no request, not even one for a snapshot.
        "Bring members back, and restart none that runs; if they are gone for good, create a ChronosDBRestore from a \
         backup or with source.survivor"
    };
    let message = format!("{} of {} members are needed ({causes}). {cure}", voters.len() / 2 + 1, voters.len());
    Decision::stalled(Phase::QuorumLost, "QuorumLost", message).wake_in(ELECTION_TIME)
}

/// With one or two members, every restart costs the quorum for a moment.
fn is_planned(view: &View<'_>, voters: &[Slot], slot: Slot) -> bool {
    let is_restarting = |pod: &super::Pod| view.is_leaving(slot) || !view.has_lasted(pod.created);
    let is_brief = view.world.unavailable_since.is_none_or(|since| view.age(since) < ELECTION_TIME * 4);
    voters.len() < 3 && is_brief && view.pod(slot).is_none_or(is_restarting)
}

/// The guards count only members that have a slot, so they do not hold while there are others.
pub(super) fn mind_strangers(view: &View<'_>) -> Option<Decision> {
    let stranger = view.world.quorum.as_ref()?.strangers.first()?;
    let message = format!("somebody else has added the member {stranger}; remove it with `etcdctl member remove`");
    Some(Decision::stalled(Phase::Degraded, "UnknownMember", message))
}

/// Reads still work under this alarm, so the members look healthy. No step may choose between their copies.
pub(super) fn mind_corruption(view: &View<'_>) -> Option<Decision> {
    let is_raised = view.world.pods.values().any(|pod| pod.engine.as_ref().is_some_and(|report| report.corrupt));
    let message = "etcd has found that the members' data differs, and refuses writes; restore a backup with a \
                   ChronosDBRestore, or remove the member that `etcdctl alarm list` names and disarm the alarm";
    is_raised.then(|| Decision::stalled(Phase::Failed, "Corrupt", message))
}
