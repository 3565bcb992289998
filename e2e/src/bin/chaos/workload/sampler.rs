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

use super::{
    members::{Members, Report},
    shared::{Shared, TIMEOUT},
};
use crate::{clock, history::Sample, site::HEAL_WITHIN};

const INTERVAL: Duration = Duration::from_millis(500);

pub(super) async fn sample(shared: Arc<Shared>) {
    let mut connections: Vec<_> = shared.access.member_names().map(|name| (name, None)).collect();
    loop {
        let asked = connections.iter_mut().map(|(name, connection)| ask(&shared, name, connection));
        let (reports, ()) = tokio::join!(join_all(asked), sleep(INTERVAL));
        let members = Members::new(&reports.into_iter().flatten().collect::<Vec<_>>());
        let answering: BTreeSet<_> = members.answering.keys().cloned().collect();
        let is_reachable = shared.access.can_lead_to(&answering) && !shared.access.awaits_login();
        let has_quorum = answering.len() * 2 > members.voters && is_reachable;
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
