//! Gives space back: defragmentation, and the repair of a database that has hit its quota.

use std::time::Duration;

use operator_core::Event;

use super::{Decision, Quorate, Step};
use crate::{
    api::database_status::Phase,
    engine::admin::{Report, Request},
    record::{Slot, SpaceRepair},
};

/// Less than this is not worth blocking a member for, unless the quota is small too.
const WORTHWHILE_BYTES: u64 = 100 << 20;
/// While clients are deleting keys, there is a new round of repair at most this often.
const ROUND_TIME: Duration = Duration::from_secs(15);

pub(super) fn reclaim(view: &Quorate<'_>) -> Option<Decision> {
    let reports = || view.voters().filter_map(|slot| view.report(slot));
    if reports().any(|report| report.out_of_space) {
        return Some(repair(view, reports().map(|report| report.revision).min()?, reports().map(|it| it.size).max()?));
    }
    let upkeep = |message: String| Decision::busy(Phase::Running, "Defragmenting", message);
    if view.record.space_repair.is_some() {
        return Some(
            upkeep("there is space again".into()).write(view.record.with(|record| record.space_repair = None)),
        );
    }
    let slot = next_to_defragment(view).filter(|_| !view.is_outside_window())?;
    // A member that is sending a snapshot would stay blocked until the transfer has ended.
    let can = view.is_steady() && view.world.defragmentation_failed.is_none() && !view.world.is_being_backed_up;
    can.then(|| view.clear(slot, upkeep(format!("defragmenting {}", view.name(slot))), |it| defragment(view, slot, it)))
}

pub(super) fn next_to_defragment(view: &Quorate<'_>) -> Option<Slot> {
    let is_fragmented = |report: &Report| {
        let free = report.size.saturating_sub(report.size_in_use);
        free > report.size / 2 && free >= WORTHWHILE_BYTES.min(view.record.settings.quota_bytes / 4)
    };
    view.leader_last(view.voters().filter(|slot| view.report(*slot).is_some_and(is_fragmented)))
}

fn defragment(view: &Quorate<'_>, slot: Slot, decision: Decision) -> Decision {
    decision
        .then(Step::Ask(slot, Request::Defragment))
        .tell("Defragmented", format!("Defragmented {}", view.name(slot)))
}

/// Compacts, defragments every member, and lifts the alarm if that has made room. Members are defragmented whatever
/// they report, since pages that compaction has freed count as used until the next write.
fn repair(view: &Quorate<'_>, revision: i64, size: u64) -> Decision {
    let (record, via) = (view.record, view.quorum.witness);
    let quota = record.settings.quota_bytes;
    let repairing =
        Decision::busy(Phase::Degraded, "OutOfSpace", "the quota is used up, so writes are refused; making room");
    let compacts = record.settings.compact_after_seconds.is_some();
    if !view.is_steady() {
        return repairing.watchful();
    }
    if size <= quota / 10 * 9 {
        return repairing
            .then(Step::Ask(via, Request::DisarmSpaceAlarms))
            .tell("SpaceRecovered", "Writes are accepted again");
    }

    let round = record.space_repair.as_ref();
    let left =
        round.and_then(|round| view.leader_last(view.voters().filter(|slot| !round.defragmented.contains(slot))));
    let is_due = round.is_none_or(|round| round.revision != revision && view.age(round.since) >= ROUND_TIME);
    match (left, &view.world.defragmentation_failed) {
        (Some(slot), None) => view.clear(slot, repairing, |decision| {
            let noted =
                record.with(|it| it.space_repair.iter_mut().for_each(|round| round.defragmented.extend([slot])));
            defragment(view, slot, decision).write(noted)
        }),
        (None, _) if is_due => {
            let round = SpaceRepair { since: view.now, revision, defragmented: Default::default() };
            let mut begun = record.with(|it| it.space_repair = Some(round));
            if !compacts {
                return repairing.write(begun);
            }
            begun.history_dropped_at = Some(view.now);
            let note = format!(
                "The quota was hit, so all revisions before {revision} were dropped. Watches that were behind must start anew"
            );
            (repairing.then(Step::Ask(via, Request::Compact { revision })))
                .then(Step::Tell(Event::warning("HistoryDropped", note)))
                .write(begun)
        }
        (_, failure) => {
            let why = match failure {
                Some(failure) => format!("defragmenting failed: {failure}"),
                None if compacts => "compaction has not made enough room".into(),
                None => "engine.compactAfter is Never, so old revisions were kept".into(),
            };
            let message = format!(
                "writes are refused, since the data takes {} of the {} MiB of its quota and {why}; delete keys, or raise \
                 engine.quota",
                size >> 20,
                quota >> 20,
            );
            Decision::stalled(Phase::Degraded, "OutOfSpace", message)
        }
    }
}
