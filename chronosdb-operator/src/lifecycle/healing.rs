//! Replaces members that will not come back by themselves.

use std::time::Duration;

use chrono::SecondsFormat;
use chronosdb_api::database_status::{Phase, UpgradePhase};
use chronosdb_protocol::Ordinal;
use operator_core::{Event, Time, digest};

use super::{
    membership,
    observed::Pod,
    quorate::Quorate,
    step::{Decision, Step},
    view::View,
};
use crate::state::record::{Record, Upgrade};

/// A replacement that takes longer gives up its slot, so that stuck replacements cannot block all healing.
const REPLACEMENT_SLOT_TIMEOUT: Duration = Duration::from_secs(600);

/// Whether the database holds one of the `--max-replacements` slots.
pub fn is_replacing(record: &Record, now: Time) -> bool {
    // Someone who can edit a record must not be able to hold a slot for ever by writing a future date.
    record
        .replacing_since
        .is_some_and(|since| (now - since).abs().to_std().is_ok_and(|age| age < REPLACEMENT_SLOT_TIMEOUT))
}

pub fn replace(view: &Quorate<'_>) -> Option<Decision> {
    let has_vacancy = view.voters().count() < view.desired.replicas.into();
    // If the database is already short of a voter, a member that still serves stays until that voter has been replaced.
    let can_go = |ordinal: &Ordinal| view.can_spare(*ordinal) && !(has_vacancy && view.is_current(*ordinal));
    let to_replace =
        view.members().filter(can_go).filter_map(|ordinal| Some((ordinal, replacement_reason(view, ordinal)?)));
    let (ordinal, why) = to_replace.min_by_key(|(ordinal, _)| view.is_current(*ordinal))?;
    replace_member(view, ordinal, &why)
}

pub fn replace_member(view: &Quorate<'_>, ordinal: Ordinal, why: &str) -> Option<Decision> {
    let name = view.name(ordinal);
    let decision = Decision::busy(Phase::Degraded, "Replacing", format!("replacing {name}: {why}"));
    if is_replacing(view.record, view.now) {
        let event = Event::warning("MemberReplaced", format!("Removed {name} so that it rejoins empty: {why}"));
        membership::remove(view, ordinal, decision, event)
    } else if view.observed.replacements_are_full {
        let message = format!("{name} will be replaced when other databases have finished replacing theirs: {why}");
        Some(Decision::busy(Phase::Degraded, "ReplacementQueued", message))
    } else {
        Some(decision.then(Step::BeginReplacement(view.record.with(|it| it.replacing_since = Some(view.now)).into())))
    }
}

/// Why a member should be replaced.
fn replacement_reason(view: &Quorate<'_>, ordinal: Ordinal) -> Option<String> {
    let may_be_our_change = is_broken_by_change(view, ordinal);
    // Settings cannot damage data, but a new etcd version may misread it. The rollback will show whether the data is
    // intact.
    let may_be_misread = may_be_our_change
        && view.pod(ordinal).is_some_and(|pod| {
            pod.image != view.record.engine.image && pod.agent.as_ref().is_some_and(|agent| agent.has_data)
        });
    if let Some(loss) = view.data_loss(ordinal).filter(|_| !may_be_misread) {
        return Some(loss);
    }
    let is_due = replace_at(view, ordinal).is_some_and(|due| due <= view.now);
    (is_due && !may_be_our_change)
        .then(|| format!("it has been down for longer than healing.replaceAfter ({})", view.unhealthy_reason(ordinal)))
}

fn replace_at(view: &Quorate<'_>, ordinal: Ordinal) -> Option<Time> {
    let noticed = *view.observed.down_since.get(&ordinal).filter(|_| view.is_down(ordinal))?;
    // The member may have been up again while the operator was not running.
    let since = view.pod(ordinal).filter(|pod| pod.running).map_or(noticed, |pod| noticed.max(pod.changed));
    since.checked_add_signed(chrono::TimeDelta::from_std(view.desired.replace_after?).ok()?)
}

/// Whether the member has a configuration on which no member is healthy, while others run an earlier one. A replacement
/// would fail in the same way, and have no data either.
fn is_broken_by_change(view: &Quorate<'_>, ordinal: Ordinal) -> bool {
    #[cfg(test)]
    if crate::removable_guards::Guard::OwnChange.is_removed() {
        return false;
    }
    let is_proven = |revision: &str, image: &str| {
        let mut proofs = view.voters().filter(|other| view.is_current(*other)).filter_map(|other| view.pod(other));
        proofs.any(|other| other.revision == revision && other.image == image)
            || view.record.proven == Some(digest(&(revision, image)))
    };
    match view.pod(ordinal) {
        Some(pod) => pod.deleted_by.is_none() && !is_proven(&pod.revision, &pod.image),
        // Admission or a quota may be refusing the new pod.
        None => !is_proven(&view.record.revision, &view.record.engine.image),
    }
}

/// The next value of `Record::proven`. If the window closes halfway through a rollout, one member may be the only one
/// on the new settings for days. The record must remember that they work, or that member would never be replaced.
pub fn proven(view: &View<'_>) -> Option<String> {
    let is_halfway = view.is_outside_window() && view.observed.pods.values().any(|pod| view.is_outdated(pod));
    let proves = |(ordinal, pod): (&Ordinal, &Pod)| {
        view.is_healthy(*ordinal) && !view.is_outdated(pod) && pod.image == view.record.engine.image
    };
    if is_halfway && view.observed.pods.iter().any(proves) {
        return Some(digest(&(&view.record.revision, &view.record.engine.image)));
    }
    view.record.proven.clone()
}

/// Reports a member that the last change broke. It runs before the planners that wait for healthy members, since they
/// would wait for ever.
pub fn report_failed_change(view: &Quorate<'_>) -> Option<Decision> {
    let is_upgrading = |pod: &Pod| {
        let moves_members = |it: &&Upgrade| !matches!(it.phase, UpgradePhase::Validating | UpgradePhase::BackingUp);
        view.record.active_upgrade().filter(moves_members).is_some_and(|upgrade| upgrade.to.image == pod.image)
    };
    let has_failed = |ordinal: &Ordinal| {
        !view.is_restarting(*ordinal)
            && view.pod(*ordinal).is_some_and(|pod| view.has_lasted(pod.created) && !is_upgrading(pod))
    };
    let ordinal = view
        .voters()
        .filter(has_failed)
        .find(|ordinal| view.is_down(*ordinal) && is_broken_by_change(view, *ordinal))?;
    let message = format!(
        "{} does not start with the last change, so the rollout has stopped: {}. Correct the spec or, if the \
         member's node is gone, delete its claim",
        view.name(ordinal),
        view.unhealthy_reason(ordinal),
    );
    Some(Decision::stalled(Phase::Degraded, "ChangeFailed", message))
}

pub fn report_unhealthy(view: &Quorate<'_>) -> Option<Decision> {
    let ordinal = view
        .voters()
        .filter(|ordinal| !view.is_healthy(*ordinal))
        .min_by_key(|ordinal| view.cause(*ordinal).is_none())?;
    if let Some(loss) = view.data_loss(ordinal).filter(|_| !view.can_spare(ordinal)) {
        let message = format!(
            "{}: {loss}, and too few other members are healthy to replace it; take a backup now, then raise \
             spec.replicas or restore",
            view.name(ordinal),
        );
        return Some(Decision::stalled(Phase::Degraded, "DataAtRisk", message));
    }
    let unhealthy = || view.voters().filter(|ordinal| !view.is_healthy(*ordinal));
    let failed = unhealthy().filter(|ordinal| !view.is_restarting(*ordinal) && !view.has_just_missed_probe(*ordinal));
    let Some(ordinal) = failed.min_by_key(|ordinal| view.cause(*ordinal).is_none()) else {
        return Some(match unhealthy().find(|ordinal| view.is_restarting(*ordinal)) {
            Some(ordinal) => {
                view.wait_for(view.restart_phase(), ordinal, "Restarting", "waiting for a member to start")
            }
            None => view.recheck(
                "Checking",
                format!("checking {} again: {}", view.name(ordinal), view.unhealthy_reason(ordinal)),
            ),
        });
    };
    Some(if view.is_unknown(ordinal) {
        view.wait_for(Phase::Degraded, ordinal, "MemberUnhealthy", "a member's pod is ready, and its health is unknown")
    } else {
        let goal = match replace_at(view, ordinal).filter(|_| !is_broken_by_change(view, ordinal)) {
            Some(due) => {
                format!("a member is down, and will be replaced at {}", due.to_rfc3339_opts(SecondsFormat::Secs, true))
            }
            None => "a member is not healthy".into(),
        };
        let phase = if view.record.starting.is_some() { view.phase_or(Phase::Degraded) } else { Phase::Degraded };
        view.wait_for(phase, ordinal, "MemberUnhealthy", &goal)
    })
}
