//! Asks each member on its own, to know whether a quorum exists without believing the operator or the client Service.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
    time::Duration,
};

use e2e::eventually;
use etcd_client::Client;
use futures::future::join_all;
use tokio::time::{sleep, timeout};

use super::{Shared, TIMEOUT};
use crate::{
    clock,
    history::{Revision, Sample},
    site::HEAL_WITHIN,
};

const INTERVAL: Duration = Duration::from_millis(500);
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

struct Report {
    cluster: u64,
    id: u64,
    leader: u64,
    revision: Revision,
    voters: BTreeSet<u64>,
}

impl Members {
    /// Whether Raft promises to survive the loss of any one volume now.
    pub(crate) fn can_spare_one(&self) -> bool {
        let lag = self.answering.values().max().zip(self.answering.values().min()).map(|(most, least)| most - least);
        self.voters >= 3 && self.answering.len() == self.voters && lag <= Some(LAG) && self.leader.is_some()
    }

    fn new(reports: &[(&String, Report)]) -> Self {
        let Some((_, newest)) = reports.iter().max_by_key(|(_, it)| it.revision) else { return Self::default() };
        let voters = || reports.iter().filter(|(_, it)| it.cluster == newest.cluster && newest.voters.contains(&it.id));
        Self {
            voters: newest.voters.len(),
            leader: voters().find(|(_, it)| it.id == newest.leader).map(|(name, _)| (*name).clone()),
            answering: voters().map(|(name, it)| ((*name).clone(), it.revision)).collect(),
        }
    }
}

pub(super) async fn sample(shared: Arc<Shared>) {
    let mut connections: Vec<_> = shared.access.member_names().map(|name| (name, None)).collect();
    loop {
        let asked = connections.iter_mut().map(|(name, connection)| ask(&shared, name, connection));
        let (reports, ()) = tokio::join!(join_all(asked), sleep(INTERVAL));
        let members = Members::new(&reports.into_iter().flatten().collect::<Vec<_>>());
        let answering: BTreeSet<_> = members.answering.keys().cloned().collect();
        let has_quorum = answering.len() * 2 > members.voters && shared.access.can_lead_to(&answering);
        shared.round.lock().samples.push(Sample { at: clock::now(), answering, has_quorum });
        *shared.members.lock() = members;
    }
}

async fn ask<'a>(shared: &Shared, name: &'a String, connection: &mut Option<Client>) -> Option<(&'a String, Report)> {
    let mut client = match connection.take() {
        Some(client) => client,
        None => shared.access.as_root(name).await,
    };
    let status = timeout(TIMEOUT, client.status()).await.ok()?.ok()?;
    let list = timeout(TIMEOUT, client.member_list()).await.ok()?.ok()?;
    *connection = Some(client);
    let header = status.header()?;
    let voters = list.members().iter().filter(|member| !member.is_learner()).map(|member| member.id()).collect();
    let (cluster, id, revision) = (header.cluster_id(), header.member_id(), header.revision());
    Some((name, Report { cluster, id, leader: status.leader(), revision, voters }))
}

/// Waits until all voters answer, and fails if their data differs.
pub(super) async fn compare_hashes(shared: &Shared) {
    let hashes = eventually("every member to give its hash", HEAL_WITHIN, async || {
        let members = Some(shared.members.lock().clone()).filter(Members::can_spare_one)?;
        let (revision, mut hashes) = (*members.answering.values().min()?, BTreeMap::new());
        for name in members.answering.into_keys() {
            let answer =
                timeout(TIMEOUT * 10, shared.access.as_root(&name).await.hash_kv(revision)).await.ok()?.ok()?;
            hashes.insert(name, (answer.compact_version(), answer.hash()));
        }
        Some(hashes)
    })
    .await;
    assert_eq!(hashes.values().collect::<BTreeSet<_>>().len(), 1, "the members' data differs: {hashes:x?}");
}
