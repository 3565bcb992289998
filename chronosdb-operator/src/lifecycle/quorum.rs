//! What to say when there is no quorum to rely on: none answers, or it has strangers in it.
//! There is no step here: the operator waits, and destroys nothing.

use std::time::Duration;

use super::{Decision, Pod, View};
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
    let (needed, cure) = (voters.len() / 2 + 1, cure(view, &voters));
    let message = format!("{needed} of {} members are needed ({causes}). {cure}", voters.len());
    Decision::stalled(Phase::QuorumLost, "QuorumLost", message).wake_in(ELECTION_TIME)
}

/// The least destructive that fits: correct the spec, wait, rescue, and last a backup.
fn cure(view: &View<'_>, voters: &[Slot]) -> String {
    const RESCUE: &str = "create a ChronosDBRestore with source.survivor";
    let is_empty = |slot: Slot| {
        matches!(view.activity(slot), Some(Activity::Empty | Activity::Lost { .. }))
            || view.world.claims.get(&slot).is_none_or(|claim| !claim.bound)
    };
    let intact: Vec<_> = voters.iter().filter(|slot| !is_empty(**slot) && view.loss(**slot).is_none()).collect();
    let may_be_the_spec = |slot: &&Slot| {
        let is_set_up_wrong = |pod: &Pod| pod.trouble.as_ref().is_some_and(|it| it.reason != "Unschedulable");
        matches!(view.activity(**slot), Some(Activity::Crashing { .. }))
            || view.pod(**slot).is_some_and(is_set_up_wrong)
    };
    if intact.len() > voters.len() / 2 && intact.iter().any(may_be_the_spec) {
        "The data is on the volumes: correct the spec, or what else keeps the members from running, and they start again"
            .into()
    } else if intact.len() > voters.len() / 2 {
        format!("Bring the members back, and nothing is lost. Only if their volumes are gone for good, {RESCUE}")
    } else if let Some(slot) = voters.iter().find(|slot| view.runs_without_files(**slot)) {
        format!("Too few have their data. Do not restart {}, which runs without its files; {RESCUE}", view.name(*slot))
    } else if voters.iter().any(|slot| !is_empty(*slot)) {
        format!("Too few have their data: {RESCUE}, which keeps the newest that is left")
    } else if Slot::all().any(|slot| !voters.contains(&slot) && view.record.may_have_data(slot) && !is_empty(slot)) {
        format!(
            "No member has the data, but the volume of a former one may have an earlier state: {RESCUE}, or from a backup if that is newer"
        )
    } else if let Some(copy) = view.record.set_aside.last() {
        let name = &copy.incarnation;
        format!(
            "No volume has the data, but {name} is set aside: create a ChronosDBRestore with source.setAside, or from a backup"
        )
    } else if view.record.auth_since.is_some() {
        "No volume has the data, and with etcd's authentication on no backup can be restored in place: delete this resource and its claims, and create it again with spec.restoreFrom".into()
    } else {
        "No volume has the data. Restore a backup with a ChronosDBRestore, or to start empty delete this resource and its claims".into()
    }
}

/// With one or two members, every restart costs the quorum for a moment.
fn is_planned(view: &View<'_>, voters: &[Slot], slot: Slot) -> bool {
    let is_restarting = |pod: &Pod| view.is_leaving(slot) || !view.has_lasted(pod.created);
    let is_brief = view.world.unavailable_since.is_none_or(|since| view.age(since) < ELECTION_TIME * 4);
    voters.len() < 3 && is_brief && view.pod(slot).is_none_or(is_restarting)
}

/// The guards count only members that have a slot, so they do not hold while there are others.
pub(super) fn mind_strangers(view: &View<'_>) -> Option<Decision> {
    let stranger = view.world.quorum.as_ref()?.strangers.first()?;
    let message = format!("somebody else has added the member {stranger}; remove it with `etcdctl member remove`");
    Some(Decision::stalled(Phase::Degraded, "UnknownMember", message))
}
