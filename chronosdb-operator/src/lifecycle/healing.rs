//! Replaces members that will not come back by themselves.

use std::time::Duration;

use chrono::SecondsFormat;
use operator_core::{Event, Time, digest};

use super::{Decision, Pod, Quorate, Step, View, membership};
use crate::{
    api::database_status::{Phase, UpgradePhase},
    record::{Record, Slot, Upgrade},
};

/// A replacement that takes longer gives up its place, so that stuck ones cannot block all healing.
const PLACE_TIME: Duration = Duration::from_secs(600);

/// Whether a database holds one of the operator's places for replacing a member.
pub fn is_replacing(record: &Record, now: Time) -> bool {
    // Whoever may edit a record must not be able to hold a place for ever with a date in the future.
    record.replacing_since.is_some_and(|since| (now - since).abs().to_std().is_ok_and(|age| age < PLACE_TIME))
}

pub(super) fn replace(view: &Quorate<'_>) -> Option<Decision> {
    let has_vacancy = view.voters().count() < view.wanted.replicas.into();
    // One that still serves keeps its vote until the member that is missing already has been made up for.
    let can_go = |slot: &Slot| view.can_spare(*slot) && !(has_vacancy && view.is_current(*slot));
    let hopeless = view.members().filter(can_go).filter_map(|slot| Some((slot, verdict(view, slot)?)));
    let (slot, why) = hopeless.min_by_key(|(slot, _)| view.is_current(*slot))?;
    replace_member(view, slot, &why)
}

pub(super) fn replace_member(view: &Quorate<'_>, slot: Slot, why: &str) -> Option<Decision> {
    let name = view.name(slot);
    let decision = Decision::busy(Phase::Degraded, "Replacing", format!("replacing {name}: {why}"));
    if is_replacing(view.record, view.now) {
        let event = Event::warning("MemberReplaced", format!("Removed {name} so that it rejoins empty: {why}"));
        membership::remove(view, slot, decision, event)
    } else if view.world.replacements_are_full {
        let message = format!("{name} will be replaced when other databases have finished replacing theirs: {why}");
        Some(Decision::busy(Phase::Degraded, "ReplacementQueued", message))
    } else {
        Some(decision.then(Step::BeginReplacement(view.record.with(|it| it.replacing_since = Some(view.now)).into())))
    }
}

/// Why a member should be replaced.
fn verdict(view: &Quorate<'_>, slot: Slot) -> Option<String> {
    let blames_us = is_broken_by_change(view, slot);
    // No setting damages data, but a new engine may misread it. The rollback will tell.
    let is_on_trial = blames_us
        && view.pod(slot).is_some_and(|pod| {
            pod.image != view.record.engine.image && pod.agent.as_ref().is_some_and(|agent| agent.has_data)
        });
    if let Some(loss) = view.loss(slot).filter(|_| !is_on_trial) {
        return Some(loss);
    }
    let is_due = replace_at(view, slot).is_some_and(|due| due <= view.now);
    (is_due && !blames_us)
        .then(|| format!("it has been down for longer than healing.replaceAfter ({})", view.ailment(slot)))
}

fn replace_at(view: &Quorate<'_>, slot: Slot) -> Option<Time> {
    let noticed = *view.world.down_since.get(&slot).filter(|_| view.is_down(slot))?;
    // It may have been up again while the operator was away.
    let since = view.pod(slot).filter(|pod| pod.running).map_or(noticed, |pod| noticed.max(pod.changed));
    since.checked_add_signed(chrono::TimeDelta::from_std(view.wanted.replace_after?).ok()?)
}

/// It has a configuration on which no member is healthy, while others run on an earlier one. A new member would
/// break in the same way, and have no data either.
fn is_broken_by_change(view: &Quorate<'_>, slot: Slot) -> bool {
    #[cfg(test)]
    if super::simulation::Guard::OwnChange.is_removed() {
        return false;
    }
    let is_proven = |revision: &str, image: &str| {
        let mut proofs = view.voters().filter(|other| view.is_current(*other)).filter_map(|other| view.pod(other));
        proofs.any(|other| other.revision == revision && other.image == image)
            || view.record.proven == Some(digest(&(revision, image)))
    };
    match view.pod(slot) {
        Some(pod) => pod.deleted_by.is_none() && !is_proven(&pod.revision, &pod.image),
        // Admission or a quota may be refusing the new pod.
        None => !is_proven(&view.record.revision, &view.record.engine.image),
    }
}

/// A restart that the window has stopped halfway can leave one member alone on the new settings for days. That they
/// work must outlast that member, or it would never be replaced.
pub(super) fn proven(view: &View<'_>) -> Option<String> {
    let is_halfway = view.is_outside_window() && view.world.pods.values().any(|pod| view.is_outdated(pod));
    let proves = |(slot, pod): (&Slot, &Pod)| {
        view.is_sound(*slot) && !view.is_outdated(pod) && pod.image == view.record.engine.image
    };
    if is_halfway && view.world.pods.iter().any(proves) {
        return Some(digest(&(&view.record.revision, &view.record.engine.image)));
    }
    view.record.proven.clone()
}

/// Comes before all that waits for healthy members, as that would wait for ever.
pub(super) fn report_failed_change(view: &Quorate<'_>) -> Option<Decision> {
    let is_upgrading = |pod: &Pod| {
        let moves_members = |it: &&Upgrade| !matches!(it.phase, UpgradePhase::Validating | UpgradePhase::BackingUp);
        view.record.active_upgrade().filter(moves_members).is_some_and(|upgrade| upgrade.to.image == pod.image)
    };
    let has_failed = |slot: &Slot| {
        !view.is_restarting(*slot)
            && view.pod(*slot).is_some_and(|pod| view.has_lasted(pod.created) && !is_upgrading(pod))
    };
    let slot = view.voters().filter(has_failed).find(|slot| view.is_down(*slot) && is_broken_by_change(view, *slot))?;
    let message = format!(
        "{} does not start with the last change, which goes no further: {}. Correct the spec, or if the member's node is \
         gone delete its claim",
        view.name(slot),
        view.ailment(slot),
    );
    Some(Decision::stalled(Phase::Degraded, "ChangeFailed", message))
}

pub(super) fn report_unwell(view: &Quorate<'_>) -> Option<Decision> {
    let slot = view.voters().filter(|slot| !view.is_sound(*slot)).min_by_key(|slot| view.cause(*slot).is_none())?;
    if let Some(loss) = view.loss(slot).filter(|_| !view.can_spare(slot)) {
        let message = format!(
            "{}: {loss}, and the others cannot do without it; take a backup now, then raise spec.replicas or restore",
            view.name(slot),
        );
        return Some(Decision::stalled(Phase::Degraded, "DataAtRisk", message));
    }
    let unwell = || view.voters().filter(|slot| !view.is_sound(*slot));
    let failed = unwell().filter(|slot| !view.is_restarting(*slot) && !view.has_hiccup(*slot));
    let Some(slot) = failed.min_by_key(|slot| view.cause(*slot).is_none()) else {
        return Some(match unwell().find(|slot| view.is_restarting(*slot)) {
            Some(slot) => view.wait_for(view.restart_phase(), slot, "Restarting", "waiting for a member to start"),
            None => view.look_again("Checking", format!("asking {} again: {}", view.name(slot), view.ailment(slot))),
        });
    };
    Some(if view.is_unknown(slot) {
        view.wait_for(Phase::Degraded, slot, "MemberUnhealthy", "a member's pod is ready, and its health is unknown")
    } else {
        let goal = match replace_at(view, slot) {
            Some(due) => {
                format!("a member is down, and is replaced at {}", due.to_rfc3339_opts(SecondsFormat::Secs, true))
            }
            None => "a member is not healthy".into(),
        };
        let phase = if view.record.starting.is_some() { view.phase_or(Phase::Degraded) } else { Phase::Degraded };
        view.wait_for(phase, slot, "MemberUnhealthy", &goal)
    })
}
