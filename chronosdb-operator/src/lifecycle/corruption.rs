//! Handles etcd's corruption alarm. A member whose data differs from an agreeing majority is replaced. Without such a
//! majority, the user must decide which data is right.

use chronosdb_api::database_status::Phase;
use chronosdb_etcd::admin::AdminCall;

use super::{
    healing, membership,
    quorate::Quorate,
    step::{Decision, Step},
    view::View,
};

/// Reads still work under this alarm, so the members look healthy.
pub fn handle_alarm(view: &View<'_>) -> Option<Decision> {
    view.observed
        .has_corruption_alarm()
        .then(|| view.quorate().and_then(|it| repair(&it)).unwrap_or_else(|| stop(view)))
}

fn repair(view: &Quorate<'_>) -> Option<Decision> {
    if let Some(recording) = membership::record_members(view) {
        return Some(recording);
    }
    if let Some(ordinal) = view.voters().find(|ordinal| view.differs_from_majority(*ordinal)) {
        return healing::replace_member(view, ordinal, &view.data_loss(ordinal)?);
    }
    (view.record.replacing_since.is_some() && view.hashes_agree() == Some(true)).then(|| {
        Decision::busy(Phase::Degraded, "Replacing", "the members that are left hold the same data")
            .then(Step::EtcdCall(view.quorum.responding_member, AdminCall::DisarmCorruptionAlarms))
            .emit("CorruptionCleared", "The members that are left hold the same data, so writes are accepted again")
    })
}

fn stop(view: &View<'_>) -> Decision {
    let remedy = match view.hashes_agree() {
        Some(true) => "Their hashes agree now: if you know why, run `etcdctl alarm disarm`",
        Some(false) => {
            "No majority agrees, so the operator changes nothing. Compare `etcdctl endpoint hashkv --cluster`, remove \
             the wrong members with `etcdctl member remove` and run `etcdctl alarm disarm`; or restore a backup"
        }
        None => "Some members have not reported a hash, so the operator changes nothing; bring them back",
    };
    let message = format!("etcd has found that the members' data differs, and refuses writes. {remedy}");
    Decision::stalled(Phase::Failed, "Corrupt", message)
}
