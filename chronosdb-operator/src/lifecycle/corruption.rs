//! Members whose data differs. One that differs from a majority that agrees is replaced; no step chooses otherwise.

use super::{
    guards::Quorate,
    healing, membership,
    step::{Decision, Step},
    view::View,
};
use crate::{api::database_status::Phase, engine::admin::AdminCall, record::Ordinal};

impl View<'_> {
    fn voter_count(&self) -> usize {
        self.quorate().map_or(0, |view| view.voters().count())
    }

    /// How many voters have the same hash as this one, itself included.
    fn agreeing_with(&self, ordinal: Ordinal) -> usize {
        let hashes = &self.observed.hashes;
        hashes.values().filter(|hash| hashes.get(&ordinal) == Some(hash)).count()
    }

    pub fn differs_from_majority(&self, ordinal: Ordinal) -> bool {
        let is_of_majority = |ordinal: &Ordinal| self.agreeing_with(*ordinal) > self.voter_count() / 2;
        self.observed.hashes.contains_key(&ordinal)
            && !is_of_majority(&ordinal)
            && self.observed.hashes.keys().any(is_of_majority)
    }

    /// `None` until every voter has given its hash.
    pub fn hashes_agree(&self) -> Option<bool> {
        let first = self.observed.hashes.keys().next().filter(|_| self.observed.hashes.len() == self.voter_count())?;
        Some(self.agreeing_with(*first) == self.voter_count())
    }
}

/// Reads still work under this alarm, so the members look healthy.
pub fn handle_alarm(view: &View<'_>) -> Option<Decision> {
    view.observed
        .has_corruption_alarm()
        .then(|| view.quorate().and_then(|it| repair(&it)).unwrap_or_else(|| stop(view)))
}

fn repair(view: &Quorate<'_>) -> Option<Decision> {
    if let Some(noting) = membership::record_members(view) {
        return Some(noting);
    }
    if let Some(ordinal) = view.voters().find(|ordinal| view.differs_from_majority(*ordinal)) {
        return healing::replace_member(view, ordinal, &view.loss(ordinal)?);
    }
    (view.record.replacing_since.is_some() && view.hashes_agree() == Some(true)).then(|| {
        Decision::busy(Phase::Degraded, "Replacing", "the members that are left hold the same data")
            .then(Step::EtcdCall(view.quorum.responding_member, AdminCall::DisarmCorruptionAlarms))
            .emit("CorruptionCleared", "The members that are left hold the same data, so writes are accepted again")
    })
}

fn stop(view: &View<'_>) -> Decision {
    let cure = match view.hashes_agree() {
        Some(true) => "Their hashes agree now: if you know why, run `etcdctl alarm disarm`",
        Some(false) => {
            "No majority agrees, so the operator changes nothing. Compare `etcdctl endpoint hashkv --cluster`, remove \
             the wrong members with `etcdctl member remove` and run `etcdctl alarm disarm`; or restore a backup"
        }
        None => "Not all of them give their hashes, so the operator changes nothing; bring the missing ones back",
    };
    let message = format!("etcd has found that the members' data differs, and refuses writes. {cure}");
    Decision::stalled(Phase::Failed, "Corrupt", message)
}
