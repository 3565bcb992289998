//! Reclaims space: defragments members, and repairs a database that has hit its quota.

use std::time::Duration;

use chronosdb_api::database_status::Phase;
use chronosdb_etcd::admin::{AdminCall, EndpointStatus};
use chronosdb_protocol::Ordinal;
use operator_core::Event;

use super::{
    quorate::Quorate,
    step::{Decision, Step},
};
use crate::state::record::SpaceRepair;

/// Less than this is not worth blocking a member for, unless the quota is small too.
const WORTHWHILE_BYTES: u64 = 100 << 20;
/// While clients are deleting keys, there is a new round of repair at most this often.
const ROUND_TIME: Duration = Duration::from_secs(15);

pub fn reclaim(view: &Quorate<'_>) -> Option<Decision> {
    let statuses = || view.voters().filter_map(|ordinal| view.report(ordinal));
    if statuses().any(|status| status.out_of_space) {
        return Some(repair(
            view,
            statuses().map(|status| status.revision).min()?,
            statuses().map(|it| it.size).max()?,
        ));
    }
    let defragmenting = |message: String| Decision::busy(Phase::Running, "Defragmenting", message);
    if view.record.space_repair.is_some() {
        return Some(
            defragmenting("there is space again".into()).write(view.record.with(|record| record.space_repair = None)),
        );
    }
    let ordinal = next_to_defragment(view).filter(|_| !view.is_outside_window())?;
    // A member that is sending a snapshot would stay blocked until the transfer has ended.
    let can = view.all_healthy() && view.observed.defragmentation_failed.is_none() && !view.observed.is_being_backed_up;
    can.then(|| {
        view.drain_then(ordinal, defragmenting(format!("defragmenting {}", view.name(ordinal))), |it| {
            defragment(view, ordinal, it)
        })
    })
}

pub fn next_to_defragment(view: &Quorate<'_>) -> Option<Ordinal> {
    let is_fragmented = |status: &EndpointStatus| {
        let free = status.size.saturating_sub(status.size_in_use);
        free > status.size / 2 && free >= WORTHWHILE_BYTES.min(view.record.settings.quota_bytes / 4)
    };
    view.leader_last(view.voters().filter(|ordinal| view.report(*ordinal).is_some_and(is_fragmented)))
}

fn defragment(view: &Quorate<'_>, ordinal: Ordinal, decision: Decision) -> Decision {
    decision
        .then(Step::EtcdCall(ordinal, AdminCall::Defragment))
        .emit("Defragmented", format!("Defragmented {}", view.name(ordinal)))
}

/// Compacts, defragments every member, and disarms the alarm if that has made room. Members are defragmented whatever
/// size they report, since pages that compaction has freed count as used until the next write.
fn repair(view: &Quorate<'_>, revision: i64, size: u64) -> Decision {
    let (record, via) = (view.record, view.quorum.responding_member);
    let quota = record.settings.quota_bytes;
    let repairing =
        Decision::busy(Phase::Degraded, "OutOfSpace", "the quota is used up, so writes are refused; making room");
    let compacts = record.settings.compact_after_seconds.is_some();
    if !view.all_healthy() {
        return repairing.poll_soon();
    }
    if size <= quota / 10 * 9 {
        return repairing
            .then(Step::EtcdCall(via, AdminCall::DisarmSpaceAlarms))
            .emit("SpaceRecovered", "Writes are accepted again");
    }

    let round = record.space_repair.as_ref();
    let left =
        round.and_then(|round| view.leader_last(view.voters().filter(|ordinal| !round.defragmented.contains(ordinal))));
    let is_due = round.is_none_or(|round| round.revision != revision && view.age(round.since) >= ROUND_TIME);
    match (left, &view.observed.defragmentation_failed) {
        (Some(ordinal), None) => view.drain_then(ordinal, repairing, |decision| {
            let updated =
                record.with(|it| it.space_repair.iter_mut().for_each(|round| round.defragmented.extend([ordinal])));
            defragment(view, ordinal, decision).write(updated)
        }),
        (None, _) if is_due => {
            let round = SpaceRepair { since: view.now, revision, defragmented: Default::default() };
            let mut begun = record.with(|it| it.space_repair = Some(round));
            if !compacts {
                return repairing.write(begun);
            }
            begun.history_dropped_at = Some(view.now);
            let note = format!(
                "The quota was hit, so all revisions before {revision} were dropped. Watches that were behind must \
                 be restarted"
            );
            (repairing.then(Step::EtcdCall(via, AdminCall::Compact { revision })))
                .then(Step::EmitEvent(Event::warning("HistoryDropped", note)))
                .write(begun)
        }
        (_, failure) => {
            let why = match failure {
                Some(failure) => format!("defragmenting failed: {failure}"),
                None if compacts => "compaction has not made enough room".into(),
                None => "engine.compactAfter is Never, so old revisions were kept".into(),
            };
            let message = format!(
                "writes are refused, since the data takes {} MiB of its {} MiB quota and {why}; delete keys, or raise \
                 engine.quota",
                size >> 20,
                quota >> 20,
            );
            Decision::stalled(Phase::Degraded, "OutOfSpace", message)
        }
    }
}
