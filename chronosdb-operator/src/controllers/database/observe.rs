//! Observes one ChronosDB: first its objects in the caches, then its members.

mod admission;
mod auth;
pub mod backups;
pub mod objects;
pub mod workers;

use std::{collections::BTreeMap, net::IpAddr};

use chrono::Utc;
use chronosdb_api::{ChronosDB, backup::BackupPhase, conditions::AVAILABLE, database_status::MemberStatus, time_of};
use chronosdb_etcd::{admin::KvHash, hashes};
use chronosdb_protocol::{
    Ordinal,
    jobs::{
        inspect::InspectArgs,
        seed::{SeedArgs, SeededCluster},
        task::JobArgs,
    },
    tls_files::TlsFiles,
};
use futures::future::try_join_all;
use k8s_openapi::api::{
    batch::v1::Job,
    core::v1::{PersistentVolumeClaim, Secret},
};
use kube::ResourceExt;
use operator_core::{Failure, Key, Kind, Meta, reasons};

use self::backups::ObservedBackups;
use super::{
    auth::ObservedAuth,
    context::{Databases, probe::ProbeTarget, recent_failures::FailedStep},
    desired, external, jobs, relabel,
};
use crate::{
    controllers::shared::{
        database_info::DatabaseInfo, job_cache::is_collected, job_progress::JobProgress, user_cache::user_of,
    },
    lifecycle::{self, LiveClaims, ObservedState, TaskProgress, View, queries},
    pki::{Authority, secret, users_ca},
    state::{
        names::{Names, ROTATION_ANNOTATION},
        record::{Record, copies::RecordState},
    },
};

#[derive(Debug, Default)]
pub struct Observed {
    pub state: ObservedState,
    pub authorities: Option<StoredSecret>,
    pub leaves: Option<StoredSecret>,
    pub user_ca: Option<Result<Authority, String>>,
    pub auth: ObservedAuth,
    /// The StatefulSet's claim template, which is immutable.
    pub claim_template: Option<PersistentVolumeClaim>,
    pub labelled: Vec<relabel::Found>,
    pub record_meta: Option<Meta>,
    /// The Jobs that are gone, and whose results are known.
    pub collected_jobs: Vec<String>,
    pub backups: Option<(DatabaseInfo, ObservedBackups)>,
}

#[derive(Debug)]
pub struct StoredSecret {
    pub meta: Meta,
    pub files: TlsFiles,
    pub rotation: Option<String>,
}

impl Databases {
    pub async fn observe(&self, database: &ChronosDB) -> Result<Observed, Failure> {
        let names = Names(Key::of(database));
        let mut observed = Observed {
            user_ca: self.user_authority(database, &names).await?,
            authorities: self.secret(&names.ca_secret())?,
            leaves: self.secret(&names.member_secret())?,
            record_meta: self.caches.records.0.get(&names.record()).map(|record| record.meta.clone()),
            labelled: self.labelled_objects(&names)?,
            auth: self.declared_users(database, &names),
            ..Observed::default()
        };
        let none = TlsFiles::default();
        let [authorities, leaves] =
            [&observed.authorities, &observed.leaves].map(|it| it.as_ref().map_or(&none, |it| &it.files));
        observed.state.has_users_ca = users_ca::exists(authorities, leaves);
        let state = &mut observed.state;
        state.has_users = !observed.auth.users.is_empty();
        let stored = self.caches.records.read(&names, &self.caches.claims)?;
        for (ordinal, object) in
            Ordinal::all().filter_map(|ordinal| Some((ordinal, self.caches.claims.get(&names.claim(ordinal))?)))
        {
            state.claims.insert(ordinal, objects::claim(&object, stored.serial_on(ordinal))?);
        }
        match stored.choose(&names) {
            RecordState::Absent => state.rescue_is_waiting = self.caches.has_waiting_rescue(&names.0),
            RecordState::Current(record) => state.record = Some(*record),
            RecordState::Recoverable(recovery) => state.recovery = Some(recovery),
            RecordState::Unusable { reason, message } => return Err(Failure::stalled(reason, message)),
        }
        if queries::needs_live_claims(state, database.metadata.uid.as_deref().unwrap_or_default()) {
            state.live_claims = self.live_claims(&names).await?;
        }
        let addresses = self.read_pods(&names, state)?;
        observed.claim_template = self.read_stateful_set(database, state)?;
        read_status(database, &names, state);
        state.growth_refused =
            self.recent_failures.recent(&names.0, FailedStep::Growth(database.spec.storage.size.bytes()));
        state.defragmentation_failed = self.recent_failures.recent(&names.0, FailedStep::Defragmentation);
        state.refusal = self.refusals.recent(&names.0, Utc::now());
        if state.record.as_ref().is_none_or(|record| record.cluster.is_none() || state.claims.is_empty()) {
            state.namespace_assigns_user = self.caches.api.namespace_assigns_user(names.namespace()).await?;
        }

        let Some(record) = state.record.clone() else { return Ok(observed) };
        let leaves = observed.leaves.as_ref().map(|leaves| &leaves.files);
        state.certificates = leaves.filter(|files| files.are_complete(record.incarnation())).map(TlsFiles::digests);
        state.upgrade_backup = self.upgrade_backup(&names, &record);
        if let Some(spec) = external::probed(database, &record) {
            state.probe = Some(self.caches.probe(&names.0, spec).await?);
        }
        if let Some(SeededCluster { cluster_id, .. }) = record.cluster {
            let target = ProbeTarget { names: &names, cluster_id, credentials: leaves.and_then(TlsFiles::credentials) };
            state.quorum = self.probes.probe(&target, &mut state.pods, &addresses).await;
            state.unhealthy_since = self.probes.note_unhealthy(&names.0, queries::not_serving(&record, state));
            let desired = desired::desired_state(&self.caches.config, database, state, Utc::now());
            let view = View { desired: &desired, observed: state, record: &record, now: Utc::now() };
            let refusals = (self.pod_refusal(&view).await, self.change_refusal(&view).await);
            state.inspections = self.inspections(database, &view, &mut observed.collected_jobs).await?;
            (state.pod_refusal, state.change_refusal) = refusals;
            state.hashes = self.hash_members(&names, &record, state).await.unwrap_or_default();
            self.ask_about_auth(&names, &record, state, &mut observed.auth).await;
            // Counting reads every database's record, so it is skipped while this database is healthy.
            state.replacements_are_full =
                queries::may_heal(&record, state) && self.replacements_are_full(&record.owner);
        } else {
            let job = jobs::first_volume_job(&self.caches.config, database, state);
            let seed = self.job_progress::<SeedArgs>(&names, job, &mut observed.collected_jobs).await?;
            state.seed = seed.map(|progress| progress.map(|result| result.seeded));
        }
        if let Some(info) = DatabaseInfo::new(database, record, &self.caches.config) {
            let backups = self.caches.observe_backups(&info).await?;
            state.is_being_backed_up = backups.backups.iter().any(|it| it.status.phase == Some(BackupPhase::Running));
            observed.backups = Some((info, backups));
        }
        Ok(observed)
    }

    async fn hash_members(
        &self,
        names: &Names,
        record: &Record,
        state: &ObservedState,
    ) -> Option<BTreeMap<Ordinal, KvHash>> {
        if !queries::needs_hashes(record, state) {
            self.hashing.forget(&names.0);
            return None;
        }
        let (key, revision) = queries::to_hash(record, state)?;
        let members: Vec<_> =
            key.members.iter().map(|(ordinal, _)| self.probes.admin(&names.0, *ordinal)).collect::<Option<_>>()?;
        let hash = move || {
            let members = members.clone();
            async move { hashes::of(&members, revision).await }
        };
        self.hashing.of(&names.0, key, hash).await
    }

    async fn live_claims(&self, names: &Names) -> Result<LiveClaims, Failure> {
        let fetch = async |ordinal| {
            self.caches.claims.fetch(&names.claim(ordinal)).await.map(|it| it.map(|claim| (ordinal, claim)))
        };
        let found = try_join_all(Ordinal::all().map(fetch)).await?;
        let Some((ordinal, claim)) = found.into_iter().flatten().next() else { return Ok(LiveClaims::None) };
        let was_ours = objects::was_made_for(&claim.decode()?, names);
        Ok(LiveClaims::Found { ordinal, uid: claim.meta.uid.to_string(), was_ours })
    }

    /// Returns the addresses of the pods that are worth asking.
    fn read_pods(&self, names: &Names, state: &mut ObservedState) -> Result<BTreeMap<Ordinal, IpAddr>, Failure> {
        let incarnation = state.record.as_ref().and_then(Record::incarnation);
        let mut addresses = BTreeMap::new();
        for (ordinal, object) in
            Ordinal::all().filter_map(|ordinal| Some((ordinal, self.caches.pods.get(&names.member(ordinal))?)))
        {
            let Some((pod, address)) = objects::pod(&object)? else { continue };
            let address = address.filter(|_| pod.running && pod.incarnation.as_ref() == incarnation);
            addresses.extend(address.and_then(|address| Some((ordinal, address.parse::<IpAddr>().ok()?))));
            state.pods.insert(ordinal, pod);
        }
        Ok(addresses)
    }

    /// Returns the StatefulSet's claim template.
    fn read_stateful_set(
        &self,
        database: &ChronosDB,
        state: &mut ObservedState,
    ) -> Result<Option<PersistentVolumeClaim>, Failure> {
        let Some(object) = self.sets.get(&Key::of(database)) else { return Ok(None) };
        let (set, claim_template) = objects::set(&object, state.record.as_ref(), &database.spec.labels)?;
        state.stateful_set = Some(set);
        Ok(claim_template)
    }

    fn secret(&self, key: &Key) -> Result<Option<StoredSecret>, Failure> {
        let Some(object) = self.caches.secrets.get(key) else { return Ok(None) };
        let secret: Secret = object.decode()?;
        if let Some(user) = user_of(&secret) {
            let message =
                format!("Secret {} belongs to ChronosDBUser {user}; change that user's secret.name", key.name);
            return Err(Failure::stalled(reasons::NAME_TAKEN, message));
        }
        let rotation = secret.annotations().get(ROTATION_ANNOTATION).cloned();
        Ok(Some(StoredSecret { meta: object.meta.clone(), files: secret::files_of(&secret), rotation }))
    }

    /// The user's Secret is not ours to label, so it is read rather than watched.
    async fn user_authority(
        &self,
        database: &ChronosDB,
        names: &Names,
    ) -> Result<Option<Result<Authority, String>>, Failure> {
        let Some(name) = &database.spec.tls.ca_secret else { return Ok(None) };
        let secret = self.caches.api.get::<Secret>(&Kind::of::<Secret>(), &names.0.sibling(name)).await?;
        let authority = secret
            .ok_or("it does not exist".to_owned())
            .and_then(|it| Authority::from_secret(&secret::files_of(&it), Utc::now()));
        Ok(Some(authority.map_err(|why| format!("Secret {name} cannot serve as tls.caSecret: {why}"))))
    }

    /// The progress of one of the database's own Jobs, if it exists. A Job that is gone is added to `collected`.
    async fn job_progress<A: JobArgs>(
        &self,
        names: &Names,
        desired_job: Option<Job>,
        collected: &mut Vec<String>,
    ) -> Result<Option<TaskProgress<A::Output>>, Failure> {
        let Some(key) = desired_job.map(|job| names.0.sibling(&job.name_any())) else { return Ok(None) };
        let Some(job) = self.caches.job_cache.job(&key).await? else { return Ok(None) };
        collected.extend(is_collected(&job).then(|| job.name_any()));
        let since = job.metadata.creation_timestamp.as_ref().map(time_of).unwrap_or_default();
        let pods = self.caches.job_cache.pods(&names.0, |owner| owner == job.name_any())?;
        Ok(Some(match self.caches.pod_rejections([&job], &pods).await.progress::<A>(&job, &pods) {
            JobProgress::Waiting(reason) => TaskProgress::Underway { since, blocked_reason: Some(reason) },
            JobProgress::Running { .. } => TaskProgress::Underway { since, blocked_reason: None },
            JobProgress::Done(result) => TaskProgress::Done(result),
            JobProgress::Lost => TaskProgress::Lost,
            JobProgress::Failed { cause, .. } => TaskProgress::Failed { since, cause },
        }))
    }

    async fn inspections(
        &self,
        database: &ChronosDB,
        view: &View<'_>,
        collected: &mut Vec<String>,
    ) -> Result<BTreeMap<Ordinal, TaskProgress<bool>>, Failure> {
        let mut found = BTreeMap::new();
        for ordinal in lifecycle::to_inspect(view) {
            let job = jobs::inspection(&self.caches.config, database, view, ordinal);
            let progress = self.job_progress::<InspectArgs>(&view.desired.names, job, collected).await?;
            found.extend(progress.map(|progress| (ordinal, progress.map(|finding| finding.is_some()))));
        }
        Ok(found)
    }

    fn upgrade_backup(&self, names: &Names, record: &Record) -> Option<TaskProgress<()>> {
        let name = record.active_upgrade()?.backup.as_ref()?;
        let backup = self.caches.backup(&names.0.sibling(name))?;
        let since = backup.created;
        Some(match backup.phase() {
            BackupPhase::Completed => TaskProgress::Done(()),
            BackupPhase::Failed => TaskProgress::Failed { since, cause: backup.status.message.unwrap_or_default() },
            BackupPhase::Pending | BackupPhase::Running | BackupPhase::Verifying => {
                TaskProgress::Underway { since, blocked_reason: None }
            }
        })
    }
}

/// Reads from the last status its phase, and since when the database and each member have been down.
fn read_status(database: &ChronosDB, names: &Names, state: &mut ObservedState) {
    let Some(status) = &database.status else { return };
    state.phase = status.phase;
    let unavailable = status.conditions.iter().find(|it| it.type_ == AVAILABLE && it.status != "True");
    state.unavailable_since = unavailable.map(|condition| time_of(&condition.last_transition_time));
    for (ordinal, member_record) in state.record.iter().flat_map(|record| &record.members) {
        let is_same =
            |it: &&MemberStatus| *it.name == *names.member(*ordinal).name && it.id == member_record.id.to_string();
        let since = status.members.iter().flatten().find(is_same).and_then(|member| member.down_since);
        state.down_since.extend(since.map(|since| (*ordinal, since)));
    }
}
