//! Probes each member's etcd and agent, over connections that stay open.

use std::{
    collections::{BTreeMap, HashMap},
    net::IpAddr,
    sync::Arc,
};

use chrono::Utc;
use chronosdb_etcd::{
    ClusterId,
    admin::{Admin, AdminError, EndpointStatus},
    auth::{
        AuthSwitch, Reading,
        accounts::{Accounts, AuthChange},
    },
    connection::Credentials,
};
use chronosdb_protocol::Ordinal;
use futures::future::join_all;
use operator_core::{Key, Time};
use parking_lot::Mutex;

use super::connections::Connections;
use crate::{
    controllers::shared::state_client::StateClient,
    lifecycle::{
        Pod, Quorum,
        answers::{self, Answers},
    },
    state::names::Names,
};

pub struct Probes {
    agents: StateClient,
    connections: Connections,
    auth: Mutex<HashMap<Key, AuthSwitch>>,
    accounts: Mutex<HashMap<Key, (ClusterId, Reading)>>,
    unhealthy: Mutex<HashMap<Key, BTreeMap<Ordinal, Time>>>,
}

/// The etcd cluster to probe.
pub struct ProbeTarget<'a> {
    pub names: &'a Names,
    pub cluster_id: ClusterId,
    pub credentials: Option<Credentials>,
}

impl Probes {
    pub fn new(agents: StateClient) -> Self {
        let (connections, auth, accounts, unhealthy) = Default::default();
        Self { agents, connections, auth, accounts, unhealthy }
    }

    /// Fills in the answers of the pods at `addresses`, and then asks for the member list. Because of that order, a
    /// member that has data and is not listed has really been removed.
    pub async fn probe(
        &self,
        target: &ProbeTarget<'_>,
        pods: &mut BTreeMap<Ordinal, Pod>,
        addresses: &BTreeMap<Ordinal, IpAddr>,
    ) -> Option<Quorum> {
        for ordinal in Ordinal::all().filter(|ordinal| !addresses.contains_key(ordinal)) {
            self.connections.close(&target.names.0, ordinal);
        }
        let reachable = pods.iter_mut().filter_map(|(ordinal, pod)| Some((*ordinal, *addresses.get(ordinal)?, pod)));
        join_all(reachable.map(async |(ordinal, address, pod)| {
            let (agent, etcd) =
                tokio::join!(self.agents.at(address), self.endpoint_status(target, ordinal, address, &pod.uid));
            answers::accept(pod, target.cluster_id, Answers { agent, etcd });
            if pod.engine.is_none() {
                self.connections.close(&target.names.0, ordinal);
            }
        }))
        .await;

        // The first responding member may have stopped since it answered.
        for responder in answers::responders(pods).into_iter().take(2) {
            if let Ok(list) = self.admin(&target.names.0, responder.0)?.members(target.cluster_id).await {
                return Some(answers::confirm(target.names.addresses(), pods, responder, list));
            }
        }
        None
    }

    /// Since when each of these ordinals has had no ready pod that answers, as observed by this operator process.
    pub fn note_unhealthy(&self, database: &Key, ordinals: impl Iterator<Item = Ordinal>) -> BTreeMap<Ordinal, Time> {
        let mut all = self.unhealthy.lock();
        let before = all.remove(database).unwrap_or_default();
        let since: BTreeMap<_, _> =
            ordinals.map(|ordinal| (ordinal, before.get(&ordinal).copied().unwrap_or_else(Utc::now))).collect();
        all.extend((!since.is_empty()).then(|| (database.clone(), since.clone())));
        since
    }

    pub async fn has_auth(&self, database: &Key, ordinal: Ordinal) -> Option<bool> {
        let mut switch = self.auth.lock().get(database).copied().unwrap_or_default();
        let is_on = self.admin(database, ordinal)?.has_auth(&mut switch).await.ok()?;
        self.auth.lock().insert(database.clone(), switch);
        Some(is_on)
    }

    /// Root and the managed users, as etcd has them now.
    pub async fn accounts(
        &self,
        database: &Key,
        cluster_id: ClusterId,
        admin: &Admin,
    ) -> Result<Arc<Accounts>, AdminError> {
        self.auth.lock().remove(database);
        let known = self.accounts.lock().get(database).filter(|(id, _)| *id == cluster_id).map(|(_, it)| it.clone());
        let reading = admin.accounts(known).await?;
        self.accounts.lock().insert(database.clone(), (cluster_id, reading.clone()));
        Ok(reading.accounts)
    }

    /// Makes a change in etcd, and in what is known of it. A change that failed may have been made all the same.
    pub async fn change_auth(&self, database: &Key, admin: &Admin, change: &AuthChange) -> Result<(), AdminError> {
        let outcome = admin.change_auth(change.clone()).await;
        self.auth.lock().remove(database);
        let mut accounts = self.accounts.lock();
        match (&outcome, accounts.get_mut(database)) {
            (Ok(()), Some((_, reading))) => reading.apply(change),
            _ => drop(accounts.remove(database)),
        }
        outcome
    }

    /// The connection to a member that answered the last probe.
    pub fn admin(&self, database: &Key, ordinal: Ordinal) -> Option<Admin> {
        self.connections.get(database, ordinal)
    }

    pub fn forget(&self, database: &Key) {
        self.connections.forget(database);
        self.auth.lock().remove(database);
        self.accounts.lock().remove(database);
        self.unhealthy.lock().remove(database);
    }

    async fn endpoint_status(
        &self,
        target: &ProbeTarget<'_>,
        ordinal: Ordinal,
        address: IpAddr,
        pod_uid: &str,
    ) -> Result<EndpointStatus, String> {
        let credentials = target.credentials.as_ref().ok_or("there is no client certificate")?;
        let ask =
            async { self.connections.open(target.names, credentials, ordinal, (pod_uid, address))?.report().await };
        ask.await.map_err(|error| error.to_string())
    }
}
