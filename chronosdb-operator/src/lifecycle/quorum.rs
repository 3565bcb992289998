//! Explains why there is no quorum to rely on: none answers, or the cluster has unknown members. No step is taken here:
//! the operator waits, and destroys nothing.

use std::time::Duration;

use chronosdb_api::database_status::Phase;
use chronosdb_protocol::{Ordinal, agent_state::Activity};
use operator_core::pod::reasons;

use super::{
    observed::{Pod, TaskProgress},
    rollout,
    step::Decision,
    view::{View, grace_periods::MISSED_PROBE_GRACE},
};

/// The reason given when the members' pods are ready, but the operator cannot reach them.
pub const UNREACHABLE: &str = "MembersUnreachable";
/// An election takes a second or two.
const ELECTION_TIME: Duration = Duration::from_secs(5);
const START_TIME: Duration = Duration::from_secs(180);

pub fn report_no_quorum(view: &View<'_>) -> Decision {
    let voters: Vec<Ordinal> =
        view.record.members.iter().filter(|(_, member)| !member.learner).map(|(ordinal, _)| *ordinal).collect();
    let worst =
        voters.iter().copied().min_by_key(|ordinal| (view.cause(*ordinal).is_none(), view.report(*ordinal).is_some()));
    let worst = worst.unwrap_or_default();
    let outage = view.age(view.observed.unavailable_since.unwrap_or(view.now));

    if let Some(ordinal) =
        voters.iter().copied().find(|ordinal| view.is_unknown(*ordinal)).filter(|_| view.is_quorum_unknown())
    {
        let message =
            format!("the members' pods are ready, but {}: {}", view.name(ordinal), view.unhealthy_reason(ordinal));
        if outage < MISSED_PROBE_GRACE {
            return view.recheck("Checking", message);
        }
        let remedy = "Whether they hold a quorum is unknown: let the operator reach ports 2379 and 2382 of the pods";
        return Decision::stalled(Phase::Degraded, UNREACHABLE, format!("{message}. {remedy}"));
    }
    if view.record.starting.is_some_and(|start| view.age(start.since) < START_TIME || view.is_restarting(worst)) {
        return view.wait_for(view.phase_or(Phase::Bootstrapping), worst, "Starting", "starting the members");
    }
    if let Some(ordinal) = planned_pause(view, &voters) {
        return view.wait_for(
            view.restart_phase(),
            ordinal,
            "Restarting",
            "with under three members, a restart pauses the database",
        );
    }
    if outage < ELECTION_TIME {
        return view.recheck("NoLeader", "no member has confirmed a leader; waiting for an election");
    }

    let unresponsive = voters.iter().filter(|ordinal| view.report(**ordinal).is_none());
    let causes: Vec<_> =
        unresponsive.map(|ordinal| format!("{}: {}", view.name(*ordinal), view.unhealthy_reason(*ordinal))).collect();
    let causes = if causes.is_empty() { "the members cannot reach each other".into() } else { causes.join("; ") };
    let (needed, remedy) = (voters.len() / 2 + 1, inspection(view).unwrap_or_else(|| remedy(view, &voters)));
    let message = format!("{needed} of {} members are needed ({causes}). {remedy}", voters.len());
    Decision::stalled(Phase::QuorumLost, "QuorumLost", message).wake_in(ELECTION_TIME)
}

/// The least destructive remedy that fits. In order: correct the spec, wait, rescue, restore a backup.
fn remedy(view: &View<'_>, voters: &[Ordinal]) -> String {
    const RESCUE: &str = "create a ChronosDBRestore with source.survivor";
    let is_empty = |ordinal: Ordinal| {
        matches!(view.activity(ordinal), Some(Activity::Empty | Activity::Lost { .. }))
            || view.observed.claims.get(&ordinal).is_none_or(|claim| !claim.bound)
    };
    let intact: Vec<_> =
        voters.iter().filter(|ordinal| !is_empty(**ordinal) && view.data_loss(**ordinal).is_none()).collect();
    let may_be_the_spec = |ordinal: &&Ordinal| {
        let is_set_up_wrong = |pod: &Pod| pod.trouble.as_ref().is_some_and(|it| it.reason != reasons::UNSCHEDULABLE);
        matches!(view.activity(**ordinal), Some(Activity::Crashing { .. }))
            || view.pod(**ordinal).map_or(view.observed.pod_refusal.is_some(), is_set_up_wrong)
    };
    let lacks_memory = |ordinal: &&Ordinal| {
        view.oom_kill(**ordinal).is_some() || view.pod(**ordinal).is_some_and(|it| it.is_out_of_memory)
    };
    if intact.len() > voters.len() / 2 && intact.iter().any(lacks_memory) {
        "The data is on the volumes: raise the memory in spec.resources, and the members start again".into()
    } else if intact.len() > voters.len() / 2 && intact.iter().any(may_be_the_spec) {
        "The data is on the volumes: correct the spec, or whatever else keeps the members from running, and they \
         start again"
            .into()
    } else if intact.len() > voters.len() / 2 {
        format!(
            "Bring the members back (correct the spec if that is what stops them), and nothing is lost. Only if their \
             volumes are gone for good, {RESCUE}"
        )
    } else if let Some(ordinal) = voters.iter().find(|ordinal| view.runs_without_files(**ordinal)) {
        format!(
            "Too few have their data. Do not restart {}, whose files are gone but still open in etcd; \
              {RESCUE}",
            view.name(*ordinal)
        )
    } else if voters.iter().any(|ordinal| !is_empty(*ordinal)) {
        format!("Too few have their data: {RESCUE}, which keeps the newest surviving data")
    } else if Ordinal::all()
        .any(|ordinal| !voters.contains(&ordinal) && view.record.may_have_data(ordinal) && !is_empty(ordinal))
    {
        format!(
            "No member has the data, but the volume of a former one may have an earlier state: {RESCUE}, or from a \
             backup if that is newer"
        )
    } else if let Some(copy) = view.record.set_aside.last() {
        let name = &copy.incarnation;
        format!(
            "No volume has the data, but {name} is set aside: create a ChronosDBRestore with source.setAside, or from \
             a backup"
        )
    } else if view.record.auth_since.is_some() && !view.record.settings.auth {
        "No volume has the data, and no backup can be restored in place while etcd's authentication is managed by hand: \
         set auth.enabled first, or delete this resource and its claims and create it again with spec.restoreFrom"
            .into()
    } else {
        "No volume has the data. Restore a backup with a ChronosDBRestore, or to start empty delete this resource \
         and its claims"
            .into()
    }
}

/// With one or two members, every restart loses the quorum for a moment. Returns the member that is restarting.
fn planned_pause(view: &View<'_>, voters: &[Ordinal]) -> Option<Ordinal> {
    let is_fine = |ordinal: &Ordinal| {
        view.is_restarting(*ordinal) || (view.report(*ordinal).is_some() && view.cause(*ordinal).is_none())
    };
    voters
        .iter()
        .copied()
        .find(|ordinal| view.is_restarting(*ordinal))
        .filter(|_| voters.len() < 3 && voters.iter().all(is_fine))
}

/// Why a corrected spec has not reached a member that hangs.
fn inspection(view: &View<'_>) -> Option<String> {
    let ordinal = rollout::to_inspect(view).next()?;
    let name = view.name(ordinal);
    let by_hand = format!("If you know that its volume is intact, delete pod {name} to give it the changed spec");
    Some(match view.observed.inspections.get(&ordinal) {
        Some(TaskProgress::Done(false)) => {
            format!("Do not restart {name}: its volume has no data, so its process has the last copy")
        }
        Some(TaskProgress::Failed { cause, .. }) => {
            format!("A Job could not inspect the volume of {name}: {cause}. {by_hand}")
        }
        Some(TaskProgress::Underway { blocked_reason: Some(cause), since }) if view.has_lasted(*since) => {
            format!("A Job cannot inspect the volume of {name}: {cause}. {by_hand}")
        }
        _ => format!("{name} gets the changed spec as soon as a Job has found its data on its volume"),
    })
}

/// The safety guards count only members that have an ordinal, so no step is safe while there are unknown members.
pub fn report_unknown_members(view: &View<'_>) -> Option<Decision> {
    let unknown_member = view.observed.quorum.as_ref()?.unknown_members.first()?;
    let message =
        format!("somebody else has added the member {unknown_member}; remove it with `etcdctl member remove`");
    Some(Decision::stalled(Phase::Degraded, "UnknownMember", message))
}
