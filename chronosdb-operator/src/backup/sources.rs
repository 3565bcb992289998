//! The caches that backups, restores and a database's upkeep observe.

use std::sync::Arc;

use k8s_openapi::api::{
    batch::v1::Job,
    core::v1::{ConfigMap, PersistentVolumeClaim, Pod},
};
use operator_core::{Cache, Failure, Key, Kind, MANAGED_BY, Meta, Object, Operator, Summary, Watch};
use serde::de::DeserializeOwned;

use super::{
    brief::Brief,
    subject::{ClaimState, Subject},
};
use crate::{
    api::{backup::ChronosDBBackup, database::ChronosDB, destination::Destination, restore::ChronosDBRestore},
    config::Config,
    names::{COMPONENT_LABEL, DATABASE_LABEL, MEMBER_COMPONENT, Names, OPERATOR},
    record::Records,
};

#[derive(Clone)]
pub struct Sources {
    pub config: Arc<Config>,
    pub databases: Cache,
    pub records: Records,
    pub backups: Cache<Brief>,
    pub restores: Cache,
    pub claims: Cache,
    pub jobs: Cache,
    /// All but the members'.
    pub pods: Cache,
    /// For asking pods about their state.
    pub http: reqwest::Client,
}

impl Sources {
    pub fn new(operator: &mut Operator, config: &Config, http: reqwest::Client) -> Self {
        let workers = format!("{MANAGED_BY}={OPERATOR},{COMPONENT_LABEL}!={MEMBER_COMPONENT}");
        Self {
            config: Arc::new(config.clone()),
            databases: operator.resources::<ChronosDB>(),
            records: Records(operator.children::<ConfigMap>()),
            backups: operator.summaries(Watch::all(Kind::of::<ChronosDBBackup>())),
            restores: operator.resources::<ChronosDBRestore>(),
            claims: operator.children::<PersistentVolumeClaim>(),
            jobs: operator.children::<Job>(),
            pods: operator.cache(Watch::all(Kind::of::<Pod>()).labelled(workers)),
            http,
        }
    }

    /// None if there is no such database, or it has no record of its own yet.
    pub fn subject(&self, database: &Key) -> Result<Option<Subject>, Failure> {
        let Some(found) = self.databases.get(database).filter(|found| !found.meta.deleting) else { return Ok(None) };
        let Some(record) = self.records.get(&Names(database.clone()))? else { return Ok(None) };
        Ok(Subject::new(&found.decode()?, record, &self.config))
    }

    pub fn backup(&self, key: &Key) -> Option<Brief> {
        self.backups.get(key).map(|found| found.summary.clone())
    }

    /// One that is being deleted counts as gone.
    pub fn job(&self, key: &Key) -> Result<Option<Job>, Failure> {
        Ok(self.jobs.get(key).filter(|job| !job.meta.deleting).map(|job| job.decode()).transpose()?)
    }

    /// The pods of a database whose owners' names pass `check`.
    pub fn pods(&self, database: &Key, check: impl Fn(&str) -> bool) -> Result<Vec<Pod>, Failure> {
        let owned = |pod: &Arc<Object>| pod.meta.owner.as_ref().is_some_and(|owner| check(&owner.name));
        decode_all(self.pods.of(database).into_iter().filter(owned))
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
        match self.claims.create(namespace, claim).await {
            Err(error) if error.code() != Some(409) => Err(Failure::from(error).during("create the backup volume")),
            _ => Ok(()),
        }
    }

    pub async fn request(&self, namespace: &str, backup: &ChronosDBBackup) -> Result<(), Failure> {
        let created = self.backups.create(namespace, backup).await;
        created.map(drop).map_err(|error| Failure::from(error).during("create a ChronosDBBackup"))
    }
}

/// The resources whose Job runs this pod. See [`crate::worker::pod::child_name`].
pub fn owners_of<S: Summary>(resources: &Cache<S>, pod: &Meta) -> Vec<Key> {
    let suffix = pod.owner.as_ref().and_then(|job| job.name.rsplit('-').next()).filter(|suffix| suffix.len() == 8);
    let owns = |resource: &Arc<Object<S>>| suffix.is_some_and(|suffix| resource.meta.uid.starts_with(suffix));
    resources.within(&pod.key.namespace).into_iter().filter(owns).map(|it| it.meta.key.clone()).collect()
}

fn decode_all<T: DeserializeOwned>(objects: impl Iterator<Item = Arc<Object>>) -> Result<Vec<T>, Failure> {
    Ok(objects.map(|object| object.decode()).collect::<Result<_, _>>()?)
}
