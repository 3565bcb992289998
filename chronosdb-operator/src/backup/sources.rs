//! The caches that backups, restores and a database's upkeep observe.

use std::{net::SocketAddr, sync::Arc, time::Duration};

use axum::body::Body;
use hyper_util::{
    client::legacy::{Client, connect::HttpConnector},
    rt::TokioExecutor,
};
use k8s_openapi::api::{
    apps::v1::Deployment,
    batch::v1::Job,
    core::v1::{ConfigMap, PersistentVolumeClaim, Pod},
};
use operator_core::{Cache, Failure, Key, Kind, Meta, Object, Operator, Summary, Watch};
use serde::de::DeserializeOwned;

use super::{
    brief::Brief,
    subject::{ClaimState, Subject},
};
use crate::{
    api::{backup::ChronosDBBackup, database::ChronosDB, destination::Destination, restore::ChronosDBRestore},
    config::Config,
    names::{AGENT_PORT, DATABASE_LABEL, Names},
    record::{Records, copies::Verdict},
    unowned::shielded,
    worker::runs::Runs,
};

const ANSWER_WITHIN: Duration = Duration::from_secs(2);
const LONGEST_STATE: usize = 64 << 10;

#[derive(Clone)]
pub struct Sources {
    pub config: Arc<Config>,
    pub databases: Cache,
    pub records: Records,
    pub backups: Cache<Brief>,
    pub restores: Cache,
    pub claims: Cache,
    pub deployments: Cache,
    pub jobs: Cache,
    pub pods: Cache,
    pub runs: Runs,
    http: Client<HttpConnector, Body>,
}

impl Sources {
    pub fn new(operator: &mut Operator, config: &Config) -> Self {
        let (jobs, pods) = (operator.children::<Job>(), operator.children::<Pod>());
        Self {
            runs: Runs::new(jobs.clone(), pods.clone()),
            config: Arc::new(config.clone()),
            databases: operator.resources::<ChronosDB>(),
            records: Records(operator.children::<ConfigMap>()),
            backups: operator.summaries(Watch::all(Kind::of::<ChronosDBBackup>())),
            restores: operator.resources::<ChronosDBRestore>(),
            claims: operator.children::<PersistentVolumeClaim>(),
            deployments: operator.children::<Deployment>(),
            jobs,
            pods,
            http: Client::builder(TokioExecutor::new()).pool_max_idle_per_host(0).build_http(),
        }
    }

    /// None if there is no such database, or it has no record of its own that can be relied on.
    pub fn subject(&self, database: &Key) -> Result<Option<Subject>, Failure> {
        let Some(found) = self.databases.get(database).filter(|found| !found.meta.deleting) else { return Ok(None) };
        let Verdict::Current(record) = self.records.judge(&Names(database.clone()), &self.claims)? else {
            return Ok(None);
        };
        Ok(Subject::new(&found.decode()?, *record, &self.config))
    }

    /// Whether a ChronosDBRestore waits to rebuild the database from its volumes.
    pub fn has_waiting_rescue(&self, database: &Key) -> bool {
        let mut restores = self.restores.within(&database.namespace).into_iter().filter_map(|it| it.decode().ok());
        restores.any(|restore: ChronosDBRestore| {
            *restore.spec.database == *database.name
                && restore.spec.source.survivor == Some(true)
                && !restore.has_ended()
        })
    }

    pub fn backup(&self, key: &Key) -> Option<Brief> {
        self.backups.get(key).map(|found| found.summary.clone())
    }

    /// See [`Runs::job`].
    pub fn job(&self, key: &Key) -> Result<Option<Job>, Failure> {
        Ok(self.runs.job(key)?)
    }

    /// The pods of a database whose owners' names pass `check`.
    pub fn pods(&self, database: &Key, check: impl Fn(&str) -> bool) -> Result<Vec<Pod>, Failure> {
        Ok(self.runs.pods(database, check)?)
    }

    /// What the archiver or a member's agent says of itself, if it answers.
    pub async fn state_of<T: DeserializeOwned>(&self, pod: &Pod) -> Option<T> {
        let status = pod.status.as_ref().filter(|status| status.phase.as_deref() == Some("Running"))?;
        let address = SocketAddr::new(status.pod_ip.as_ref()?.parse().ok()?, AGENT_PORT);
        let ask = async {
            let answer = self.http.get(format!("http://{address}/state").parse().ok()?).await.ok()?;
            serde_json::from_slice(&axum::body::to_bytes(Body::new(answer.into_body()), LONGEST_STATE).await.ok()?).ok()
        };
        tokio::time::timeout(ANSWER_WITHIN, ask).await.ok()?
    }

    /// None for a bucket. A user's claim is not cached, so this may ask the API server.
    pub async fn claim(&self, database: &Key, destination: &Destination) -> Result<Option<ClaimState>, Failure> {
        let key = database.sibling(&destination.claim(&database.name));
        let found = match self.claims.get(&key) {
            _ if destination.s3.is_some() => return Ok(None),
            Some(cached) => Some(cached.decode::<PersistentVolumeClaim>()?),
            None => self.claims.fetch(&key).await?.map(|live| live.decode()).transpose()?,
        };
        Ok(Some(match found.map(|claim| claim.metadata.labels.unwrap_or_default()) {
            None => ClaimState::Absent,
            Some(labels) if labels.get(DATABASE_LABEL).is_some_and(|name| **name == *database.name) => ClaimState::Ours,
            Some(_) => ClaimState::Foreign,
        }))
    }

    /// Another backup may just have created it.
    pub async fn create_claim(&self, namespace: &str, claim: &PersistentVolumeClaim) -> Result<(), Failure> {
        match self.claims.create(namespace, &shielded(claim)?).await {
            Err(error) if error.code() != Some(409) => Err(Failure::from(error).during("create the backup volume")),
            _ => Ok(()),
        }
    }

    pub async fn request(&self, namespace: &str, backup: &ChronosDBBackup) -> Result<(), Failure> {
        let created = self.backups.create(namespace, &shielded(backup)?).await;
        created.map(drop).map_err(|error| Failure::from(error).during("create a ChronosDBBackup"))
    }
}

/// The resources whose Job runs this pod. See [`crate::worker::pod::child_name`].
pub fn owners_of<S: Summary>(resources: &Cache<S>, pod: &Meta) -> Vec<Key> {
    let suffix = pod.owner.as_ref().and_then(|job| job.name.rsplit('-').next()).filter(|suffix| suffix.len() == 8);
    let owns = |resource: &Arc<Object<S>>| suffix.is_some_and(|suffix| resource.meta.uid.starts_with(suffix));
    resources.within(&pod.key.namespace).into_iter().filter(owns).map(|it| it.meta.key.clone()).collect()
}
