//! What to say when there is no quorum to rely on: none answers, or it has strangers in it.
//! There is no step here: the operator waits, and destroys nothing.

use std::time::Duration;

use super::{Decision, Pod, View, Work, patience::HICCUP_TIME, rollout};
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
    let outage = view.age(view.world.unavailable_since.unwrap_or(view.now));

    if let Some(slot) = voters.iter().copied().find(|slot| view.is_unknown(*slot)).filter(|_| view.is_quorum_unknown())
    {
        let message = format!("the members' pods are ready, but {}: {}", view.name(slot), view.ailment(slot));
        if outage < HICCUP_TIME {
            return view.look_again("Checking", message);
        }
        let cure = "Whether they hold a quorum is unknown: let the operator reach ports 2379 and 2382 of the pods";
        return Decision::stalled(Phase::Degraded, UNREACHABLE, format!("{message}. {cure}"));
    }
    if view.record.starting.is_some_and(|start| view.age(start.since) < START_TIME || view.is_restarting(worst)) {
        return view.wait_for(view.phase_or(Phase::Bootstrapping), worst, "Starting", "starting the members");
    }
    if let Some(slot) = planned_pause(view, &voters) {
        return view.wait_for(view.restart_phase(), slot, "Restarting", "fewer than three members pause to restart");
    }
    if outage < ELECTION_TIME {
        return view.look_again("NoLeader", "no member has confirmed a leader; waiting for an election");
    }

    let unheard = voters.iter().filter(|slot| view.report(**slot).is_none());
    let causes: Vec<_> = unheard.map(|slot| format!("{}: {}", view.name(*slot), view.ailment(*slot))).collect();
    let causes = if causes.is_empty() { "the members cannot reach each other".into() } else { causes.join("; ") };
    let (needed, cure) = (voters.len() / 2 + 1, inspection(view).unwrap_or_else(|| cure(view, &voters)));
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
            || view.pod(**slot).map_or(view.world.pod_refusal.is_some(), is_set_up_wrong)
    };
    let lacks_memory =
        |slot: &&Slot| view.oom_kill(**slot).is_some() || view.pod(**slot).is_some_and(|it| it.is_out_of_memory);
    if intact.len() > voters.len() / 2 && intact.iter().any(lacks_memory) {
        "The data is on the volumes: raise the memory in spec.resources, and the members start again".into()
    } else if intact.len() > voters.len() / 2 && intact.iter().any(may_be_the_spec) {
        "The data is on the volumes: correct the spec, or what else keeps the members from running, and they start again"
            .into()
    } else if intact.len() > voters.len() / 2 {
        format!(
            "Bring the members back, by correcting the spec if that stops them, and nothing is lost. Only if their volumes are gone for good, {RESCUE}"
        )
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

/// With one or two members, every restart costs the quorum for a moment. Returns the one that restarts.
fn planned_pause(view: &View<'_>, voters: &[Slot]) -> Option<Slot> {
    let is_fine =
        |slot: &Slot| view.is_restarting(*slot) || (view.report(*slot).is_some() && view.cause(*slot).is_none());
    voters
        .iter()
        .copied()
        .find(|slot| view.is_restarting(*slot))
        .filter(|_| voters.len() < 3 && voters.iter().all(is_fine))
}

/// Why a corrected spec has not reached a member that hangs.
fn inspection(view: &View<'_>) -> Option<String> {
    let slot = rollout::to_inspect(view).next()?;
    let name = view.name(slot);
    let by_hand = format!("If you know that its volume is whole, delete pod {name} to give it the changed spec");
    Some(match view.world.inspections.get(&slot) {
        Some(Work::Done(false)) => {
            format!("Do not restart {name}: its volume has no data, so its process has the last copy")
        }
        Some(Work::Failed { cause, .. }) => format!("A Job could not look at the volume of {name}: {cause}. {by_hand}"),
        Some(Work::Underway { obstacle: Some(cause), since }) if view.has_lasted(*since) => {
            format!("A Job cannot look at the volume of {name}: {cause}. {by_hand}")
        }
        _ => format!("{name} gets the changed spec as soon as a Job has found its data on its volume"),
    })
}

impl View<'_> {
    /// No quorum has answered, and yet a majority of the members may well be healthy.
    pub fn is_quorum_unknown(&self) -> bool {
        let voters = || self.record.members.iter().filter(|(_, seat)| !seat.learner).map(|(slot, _)| *slot);
        let may_be_well = voters().filter(|slot| self.is_unknown(*slot) || self.is_sound(*slot));
        let denies = |slot: Slot| self.report(slot).is_some_and(|report| report.leader.is_none() && !report.current);
        self.world.quorum.is_none() && may_be_well.count() > voters().count() / 2 && !voters().any(denies)
    }
}

/// The guards count only members that have a slot, so they do not hold while there are others.
pub(super) fn mind_strangers(view: &View<'_>) -> Option<Decision> {
    let stranger = view.world.quorum.as_ref()?.strangers.first()?;
    let message = format!("somebody else has added the member {stranger}; remove it with `etcdctl member remove`");
    Some(Decision::stalled(Phase::Degraded, "UnknownMember", message))
}
