//! Asks the members and their agents, over connections that stay open.

use std::{
    collections::{BTreeMap, HashMap},
    net::{IpAddr, SocketAddr},
    time::Duration,
};

use axum::body::Body;
use chrono::Utc;
use futures::future::join_all;
use hyper_util::{
    client::legacy::{Client, connect::HttpConnector},
    rt::{TokioExecutor, TokioTimer},
};
use operator_core::{Key, Time};
use parking_lot::Mutex;

use crate::{
    agent::AgentState,
    engine::{
        admin::{Admin, Report},
        auth::AuthSwitch,
        client::Credentials,
    },
    lifecycle::{Member, Pod, Quorum},
    names::{AGENT_PORT, CLIENT_PORT, Names},
    record::{ClusterId, Slot},
};

const AGENT_ANSWERS_WITHIN: Duration = Duration::from_secs(2);
const LONGEST_STATE: usize = 16 << 10;

pub(super) struct Probes {
    agents: Client<HttpConnector, Body>,
    engines: Mutex<HashMap<(Key, Slot), Connection>>,
    auth: Mutex<HashMap<Key, AuthSwitch>>,
    unwell: Mutex<HashMap<Key, BTreeMap<Slot, Time>>>,
}

struct Connection {
    pod_uid: String,
    credentials: Credentials,
    admin: Admin,
}

/// The cluster that is asked.
pub(super) struct Subject<'a> {
    pub(super) names: &'a Names,
    pub(super) cluster_id: ClusterId,
    pub(super) credentials: Option<Credentials>,
}

impl Probes {
    pub(super) fn new() -> Self {
        let agents =
            Client::builder(TokioExecutor::new()).pool_timer(TokioTimer::new()).pool_max_idle_per_host(1).build_http();
        Self { agents, engines: Mutex::default(), auth: Mutex::default(), unwell: Mutex::default() }
    }

    /// Fills in what the pods at `addresses` say, and then asks for the membership. In that order, a member that
    /// has data and is not listed has really been removed.
    pub(super) async fn look(
        &self,
        subject: &Subject<'_>,
        pods: &mut BTreeMap<Slot, Pod>,
        addresses: &BTreeMap<Slot, IpAddr>,
    ) -> Option<Quorum> {
        for slot in Slot::all().filter(|slot| !addresses.contains_key(slot)) {
            self.engines.lock().remove(&(subject.names.0.clone(), slot));
        }
        let reachable = pods.iter_mut().filter_map(|(slot, pod)| Some((*slot, *addresses.get(slot)?, pod)));
        join_all(reachable.map(async |(slot, address, pod)| {
            let (agent, engine) =
                tokio::join!(self.ask_agent(address), self.ask_engine(subject, slot, address, &pod.uid));
            pod.agent = agent.filter(|agent| agent.pod_uid == pod.uid);
            // The kubelet tells how the last container ended until the new one is ready. A live agent knows better,
            // unless the last one was killed together with etcd.
            pod.trouble.take_if(|trouble| pod.agent.is_some() && !trouble.is_out_of_memory());
            (pod.engine, pod.silence) = (engine.as_ref().ok().cloned(), engine.err());
        }))
        .await;

        let current = pods.iter().filter_map(|(slot, pod)| Some((*slot, pod.engine.as_ref().filter(|it| it.current)?)));
        let mut witnesses: Vec<_> =
            current.map(|(slot, report)| (report.leader != Some(report.id), slot, report.leader)).collect();
        witnesses.sort();
        // The first may have stopped since it answered.
        for (_, witness, leader) in witnesses.into_iter().take(2) {
            let Ok(listed) = self.admin(&subject.names.0, witness)?.members(subject.cluster_id).await else { continue };
            let mut quorum = Quorum { witness, leader: None, members: BTreeMap::new(), strangers: Vec::new() };
            for entry in listed {
                match subject.names.slot_at(&entry.peer_url) {
                    Some(slot) => {
                        quorum.members.insert(slot, Member { id: entry.id, learner: entry.learner });
                        quorum.leader = quorum.leader.or((Some(entry.id) == leader).then_some(slot));
                    }
                    None => quorum.strangers.push(entry.peer_url),
                }
            }
            // An address that has passed from one member's pod to another's would make one member count twice.
            for (slot, pod) in pods {
                pod.engine.take_if(|report| quorum.members.get(slot).is_none_or(|member| member.id != report.id));
            }
            return Some(quorum);
        }
        None
    }

    /// Since when each of these slots has had no ready pod that answers, by this operator's own looks.
    pub(super) fn note_unwell(&self, database: &Key, slots: impl Iterator<Item = Slot>) -> BTreeMap<Slot, Time> {
        let mut all = self.unwell.lock();
        let before = all.remove(database).unwrap_or_default();
        let since: BTreeMap<_, _> =
            slots.map(|slot| (slot, before.get(&slot).copied().unwrap_or_else(Utc::now))).collect();
        all.extend((!since.is_empty()).then(|| (database.clone(), since.clone())));
        since
    }

    pub(super) async fn has_auth(&self, database: &Key, slot: Slot) -> Option<bool> {
        let mut switch = self.auth.lock().get(database).copied().unwrap_or_default();
        let is_on = self.admin(database, slot)?.has_auth(&mut switch).await.ok()?;
        self.auth.lock().insert(database.clone(), switch);
        Some(is_on)
    }

    /// The connection to a member that answered the last look.
    pub(super) fn admin(&self, database: &Key, slot: Slot) -> Option<Admin> {
        self.engines.lock().get(&(database.clone(), slot)).map(|connection| connection.admin.clone())
    }

    pub(super) fn forget(&self, database: &Key) {
        self.engines.lock().retain(|(key, _), _| key != database);
        self.auth.lock().remove(database);
        self.unwell.lock().remove(database);
    }

    async fn ask_agent(&self, address: IpAddr) -> Option<AgentState> {
        let ask = async {
            let uri = format!("http://{}/state", SocketAddr::new(address, AGENT_PORT)).parse().ok()?;
            let body = Body::new(self.agents.get(uri).await.ok()?.into_body());
            serde_json::from_slice(&axum::body::to_bytes(body, LONGEST_STATE).await.ok()?).ok()
        };
        tokio::time::timeout(AGENT_ANSWERS_WITHIN, ask).await.ok()?
    }

    async fn ask_engine(
        &self,
        subject: &Subject<'_>,
        slot: Slot,
        address: IpAddr,
        pod_uid: &str,
    ) -> Result<Report, String> {
        let credentials = subject.credentials.as_ref().ok_or("there is no client certificate")?;
        let key = (subject.names.0.clone(), slot);
        let known = (self.engines.lock().get(&key))
            .filter(|known| known.pod_uid == pod_uid && known.credentials == *credentials)
            .map(|known| known.admin.clone());
        let ask = async {
            let mut admin = match known {
                Some(admin) => admin,
                None => {
                    let address = SocketAddr::new(address, CLIENT_PORT).to_string();
                    Admin::connect(&address, &subject.names.client_host(), credentials).await?
                }
            };
            admin.report().await.map(|report| (admin, report))
        };
        let answer = match ask.await {
            Ok((_, report)) if report.cluster_id != subject.cluster_id => Err("another cluster answers there".into()),
            answer => answer.map_err(|error| error.to_string()),
        };
        let (admin, report) = answer.inspect_err(|_| drop(self.engines.lock().remove(&key)))?;
        self.engines
            .lock()
            .insert(key, Connection { pod_uid: pod_uid.into(), credentials: credentials.clone(), admin });
        Ok(report)
    }
}
