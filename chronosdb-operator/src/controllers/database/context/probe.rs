//! Asks the members and their agents, over connections that stay open.

use std::{
    collections::{BTreeMap, HashMap},
    net::{IpAddr, SocketAddr},
    time::Duration,
};

use axum::body::Body;
use chrono::Utc;
use chronosdb_etcd::{
    ClusterId,
    admin::{Admin, EndpointStatus},
    auth::AuthSwitch,
    connection::Credentials,
    ports::CLIENT_PORT,
};
use chronosdb_protocol::{Ordinal, agent_state::AgentState, pod::AGENT_PORT};
use futures::future::join_all;
use hyper_util::{
    client::legacy::{Client, connect::HttpConnector},
    rt::{TokioExecutor, TokioTimer},
};
use operator_core::{Key, Time};
use parking_lot::Mutex;

use crate::{
    lifecycle::{Member, Pod, Quorum},
    state::names::Names,
};

const AGENT_ANSWERS_WITHIN: Duration = Duration::from_secs(2);
const LONGEST_STATE: usize = 16 << 10;

pub struct Probes {
    agents: Client<HttpConnector, Body>,
    engines: Mutex<HashMap<(Key, Ordinal), Connection>>,
    auth: Mutex<HashMap<Key, AuthSwitch>>,
    unhealthy: Mutex<HashMap<Key, BTreeMap<Ordinal, Time>>>,
}

struct Connection {
    pod_uid: String,
    credentials: Credentials,
    admin: Admin,
}

/// The cluster that is asked.
pub struct ProbeTarget<'a> {
    pub names: &'a Names,
    pub cluster_id: ClusterId,
    pub credentials: Option<Credentials>,
}

impl Probes {
    pub fn new() -> Self {
        let agents =
            Client::builder(TokioExecutor::new()).pool_timer(TokioTimer::new()).pool_max_idle_per_host(1).build_http();
        Self { agents, engines: Mutex::default(), auth: Mutex::default(), unhealthy: Mutex::default() }
    }

    /// Fills in what the pods at `addresses` say, and then asks for the membership. In that order, a member that
    /// has data and is not listed has really been removed.
    pub async fn look(
        &self,
        target: &ProbeTarget<'_>,
        pods: &mut BTreeMap<Ordinal, Pod>,
        addresses: &BTreeMap<Ordinal, IpAddr>,
    ) -> Option<Quorum> {
        for ordinal in Ordinal::all().filter(|ordinal| !addresses.contains_key(ordinal)) {
            self.engines.lock().remove(&(target.names.0.clone(), ordinal));
        }
        let reachable = pods.iter_mut().filter_map(|(ordinal, pod)| Some((*ordinal, *addresses.get(ordinal)?, pod)));
        join_all(reachable.map(async |(ordinal, address, pod)| {
            let (agent, engine) =
                tokio::join!(self.ask_agent(address), self.ask_engine(target, ordinal, address, &pod.uid));
            pod.agent = agent.filter(|agent| agent.pod_uid == pod.uid);
            // The kubelet tells how the last container ended until the new one is ready. A live agent knows better,
            // unless the last one was killed together with etcd.
            pod.trouble.take_if(|trouble| pod.agent.is_some() && !trouble.is_out_of_memory());
            (pod.engine, pod.engine_error) = (engine.as_ref().ok().cloned(), engine.err());
        }))
        .await;

        let current =
            pods.iter().filter_map(|(ordinal, pod)| Some((*ordinal, pod.engine.as_ref().filter(|it| it.current)?)));
        let mut responders: Vec<_> =
            current.map(|(ordinal, report)| (report.leader != Some(report.id), ordinal, report.leader)).collect();
        responders.sort();
        // The first may have stopped since it answered.
        for (_, responding_member, leader) in responders.into_iter().take(2) {
            let Ok(listed) = self.admin(&target.names.0, responding_member)?.members(target.cluster_id).await else {
                continue;
            };
            let mut quorum =
                Quorum { responding_member, leader: None, members: BTreeMap::new(), unknown_members: Vec::new() };
            for entry in listed {
                match target.names.addresses().ordinal_of_peer(&entry.peer_url) {
                    Some(ordinal) => {
                        quorum.members.insert(ordinal, Member { id: entry.id, learner: entry.learner });
                        quorum.leader = quorum.leader.or((Some(entry.id) == leader).then_some(ordinal));
                    }
                    None => quorum.unknown_members.push(entry.peer_url),
                }
            }
            // An address that has passed from one member's pod to another's would make one member count twice.
            for (ordinal, pod) in pods {
                pod.engine.take_if(|report| quorum.members.get(ordinal).is_none_or(|member| member.id != report.id));
            }
            return Some(quorum);
        }
        None
    }

    /// Since when each of these slots has had no ready pod that answers, by this operator's own looks.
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

    /// The connection to a member that answered the last look.
    pub fn admin(&self, database: &Key, ordinal: Ordinal) -> Option<Admin> {
        self.engines.lock().get(&(database.clone(), ordinal)).map(|connection| connection.admin.clone())
    }

    pub fn forget(&self, database: &Key) {
        self.engines.lock().retain(|(key, _), _| key != database);
        self.auth.lock().remove(database);
        self.unhealthy.lock().remove(database);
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
        target: &ProbeTarget<'_>,
        ordinal: Ordinal,
        address: IpAddr,
        pod_uid: &str,
    ) -> Result<EndpointStatus, String> {
        let credentials = target.credentials.as_ref().ok_or("there is no client certificate")?;
        let key = (target.names.0.clone(), ordinal);
        let known = (self.engines.lock().get(&key))
            .filter(|known| known.pod_uid == pod_uid && known.credentials == *credentials)
            .map(|known| known.admin.clone());
        let ask = async {
            let mut admin = match known {
                Some(admin) => admin,
                None => {
                    let address = SocketAddr::new(address, CLIENT_PORT).to_string();
                    Admin::connect(&address, &target.names.addresses().client_host(), credentials).await?
                }
            };
            admin.report().await.map(|report| (admin, report))
        };
        let answer = match ask.await {
            Ok((_, report)) if report.cluster_id != target.cluster_id => Err("another cluster answers there".into()),
            answer => answer.map_err(|error| error.to_string()),
        };
        let (admin, report) = answer.inspect_err(|_| drop(self.engines.lock().remove(&key)))?;
        self.engines
            .lock()
            .insert(key, Connection { pod_uid: pod_uid.into(), credentials: credentials.clone(), admin });
        Ok(report)
    }
}
