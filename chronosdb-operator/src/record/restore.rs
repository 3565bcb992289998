//! A restore's part of the record: its lock, how far it has come, and what its commit does with the data before it.

use operator_core::Time;
use serde::{Deserialize, Serialize};

use super::{
    identity::SeededCluster,
    incarnation::Incarnation,
    ledger::{REMEMBERED, push_within},
    slot::Ordinal,
    state::{Record, StartCause},
};
use crate::seed::build::SeedResult;

/// A volume that was away for more restores than this has its old data set aside.
const REMEMBERED_INCARNATIONS: usize = 20;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct RestoreLock {
    /// The name and UID of the ChronosDBRestore.
    pub name: String,
    pub uid: String,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub since: Option<Time>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub target: Option<RestoreTarget>,
    /// What the seed Job has built there.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub built: Option<SeedResult>,
    /// Why the seed Job failed with the bucket's present settings. The next has those of the backup's status.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub first_failure: Option<String>,
}

/// The volume on which a restore builds its data.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct RestoreTarget {
    #[serde(rename = "slot")]
    pub ordinal: Ordinal,
    /// The UID of its claim.
    pub claim: String,
    /// The directory there that the data comes from, unless that is a backup or a running member.
    pub directory: Option<Incarnation>,
    /// What the volumes that could not be read may have held.
    pub may_be_missing: Option<String>,
}

/// One volume's copy of data that is no longer the database, and that nothing proves spare.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct SetAside {
    pub incarnation: Incarnation,
    #[serde(rename = "slot")]
    pub ordinal: Ordinal,
    /// Both are absent until the volume's agent has looked.
    pub directory: Option<String>,
    pub bytes: Option<u64>,
}

impl Record {
    pub fn note_restored(&mut self, identity: String) {
        push_within(&mut self.restored, identity, REMEMBERED);
    }

    /// Whether the slot's volume may hold the present data. One that is kept for set-aside data still has what its last
    /// member wrote.
    pub fn may_have_data(&self, ordinal: Ordinal) -> bool {
        self.members.contains_key(&ordinal) || self.set_aside.iter().any(|copy| copy.ordinal == ordinal)
    }

    /// Commits a restore. The members' present data is set aside, unless it `is_given_up`.
    ///
    /// The agent moves along, since that of the first release would delete the data either way.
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
                // What the last restore replaced may be all that there is, if its cluster never came to be proven.
                if self.starting.is_some_and(|start| start.cause == StartCause::Restore) {
                    self.replaced.pop();
                }
                // A member may have joined since the record was last written.
                let replicas =
                    Ordinal::all().filter(|ordinal| ordinal.0 < self.replicas || self.may_have_data(*ordinal));
                self.set_aside.extend(replicas.map(copy).collect::<Vec<_>>());
                self.set_aside.sort();
            }
            None => {}
        }
        self.known_claims.extend(self.members.values().filter_map(|recorded| recorded.claim.clone()));
        self.move_agent(agent_image);
        self.commit(ordinal, seeded, StartCause::Restore, now);
    }
}
