//! What a restore's commit changes in the record.

use chronosdb_protocol::{Ordinal, jobs::seed::SeededCluster};
use operator_core::Time;

use super::{
    fields::{Record, StartCause},
    ledger::{REMEMBERED, push_within},
    restore::SetAside,
};

/// If a volume was offline for more restores than this, its old data is set aside rather than deleted.
const REMEMBERED_INCARNATIONS: usize = 20;

impl Record {
    pub fn note_restored(&mut self, identity: String) {
        push_within(&mut self.restored, identity, REMEMBERED);
    }

    /// Whether the ordinal's volume may hold the current data. A volume that is kept for its set-aside data still has
    /// what its last member wrote.
    pub fn may_have_data(&self, ordinal: Ordinal) -> bool {
        self.members.contains_key(&ordinal) || self.set_aside.iter().any(|copy| copy.ordinal == ordinal)
    }

    /// Commits a restore. The members' present data is set aside, unless it `is_given_up`.
    ///
    /// The agent is updated too, since the first release's agent would delete the data either way.
    pub fn commit_restore(
        &mut self,
        ordinal: Ordinal,
        seeded: &SeededCluster,
        is_given_up: bool,
        agent_image: &str,
        now: Time,
    ) {
        match self.incarnation().cloned() {
            Some(old) if is_given_up => push_within(&mut self.replaced, old, REMEMBERED_INCARNATIONS),
            Some(old) => {
                let copy = |ordinal| SetAside { incarnation: old.clone(), ordinal, directory: None, bytes: None };
                // If the last restore's cluster never became healthy, the data that it replaced may be the only copy,
                // so keep that.
                if self.starting.is_some_and(|start| start.cause == StartCause::Restore) {
                    self.replaced.pop();
                }
                // A member may have joined since the record was last written.
                let ordinals =
                    Ordinal::all().filter(|ordinal| ordinal.0 < self.replicas || self.may_have_data(*ordinal));
                self.set_aside.extend(ordinals.map(copy).collect::<Vec<_>>());
                self.set_aside.sort();
            }
            None => {}
        }
        self.known_claims.extend(self.members.values().filter_map(|member| member.claim.clone()));
        self.move_agent(agent_image);
        self.commit(ordinal, seeded, StartCause::Restore, now);
    }
}
