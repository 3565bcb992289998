//! What the members' own answers say about the cluster.

use std::collections::{BTreeMap, BTreeSet};

use crate::history::Revision;

/// A member that lags by more has been away. The clients write about twenty times a second.
const LAG: Revision = 40;

/// The cluster, as its most advanced member sees it.
#[derive(Clone, Debug, Default)]
pub(crate) struct Members {
    pub(crate) voters: usize,
    pub(crate) leader: Option<String>,
    /// The voters that answer, and their revisions.
    pub(crate) answering: BTreeMap<String, Revision>,
}

/// One member's answers.
pub(super) struct Report {
    pub(super) cluster: u64,
    pub(super) id: u64,
    pub(super) leader: u64,
    pub(super) revision: Revision,
    pub(super) voters: BTreeSet<u64>,
}

impl Members {
    /// Whether Raft promises to survive the loss of any one volume now.
    pub(crate) fn can_spare_one(&self) -> bool {
        let lag = self.answering.values().max().zip(self.answering.values().min()).map(|(most, least)| most - least);
        self.voters >= 3 && self.answering.len() == self.voters && lag <= Some(LAG) && self.leader.is_some()
    }

    pub(super) fn new(reports: &[(&String, Report)]) -> Self {
        let Some((_, newest)) = reports.iter().max_by_key(|(_, it)| it.revision) else { return Self::default() };
        let voters = || reports.iter().filter(|(_, it)| it.cluster == newest.cluster && newest.voters.contains(&it.id));
        Self {
            voters: newest.voters.len(),
            leader: voters().find(|(_, it)| it.id == newest.leader).map(|(name, _)| (*name).clone()),
            answering: voters().map(|(name, it)| ((*name).clone(), it.revision)).collect(),
        }
    }
}
