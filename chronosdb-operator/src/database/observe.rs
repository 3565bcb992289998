//! One look at a database: its objects in the caches, then its members.

use std::{collections::BTreeMap, net::IpAddr};

use chrono::Utc;
use k8s_openapi::api::{
    batch::v1::Job,
    core::v1::{PersistentVolumeClaim, Secret},
};
use kube::ResourceExt;
use operator_core::{Failure, Key, Kind, Meta, Time};
use serde::de::DeserializeOwned;

use super::{
    Databases, hashing::Occasion, jobs, objects, probe::Subject, relabel, setbacks::Setback, spec, status::AVAILABLE,
};
use crate::{
    agent::{Activity, AgentState},
    api::{
        backup::{BackupPhase, ChronosDBBackup},
        database::ChronosDB,
        database_status::{MemberStatus, UpgradePhase},
        time_of,
    },
    backup,
    engine::{admin::Hash, hashes},
    lifecycle::{self, View, Work, World},
    names::Names,
    pki::{Authority, Files},
    record::{Record, Seeded, Slot, copies::Verdict},
    refusals,
    seed::inspect::Finding,
    worker::{
        progress::{Progress, progress},
        runs::is_collected,
    },
};

/// The annotation of the CA Secret that holds `spec.tls.rotatedAt`, and of the members' that dates a rotation's stage.
pub(super) const ROTATION_ANNOTATION: &str = "db.novacraft.com/rotation";

#[derive(Debug, Default)]
pub(super) struct Observed {
    pub(super) world: World,
    pub(super) authorities: Option<StoredSecret>,
    pub(super) leaves: Option<StoredSecret>,
    pub(super) brought: Option<Result<Authority, String>>,
    /// The StatefulSet's, which cannot be changed.
    pub(super) claim_template: Option<PersistentVolumeClaim>,
    pub(super) labelled: Vec<relabel::Found>,
    pub(super) record_meta: Option<Meta>,
    /// The Jobs that are gone, and whose results are known.
    pub(super) collected_jobs: Vec<String>,
    pub(super) upkeep: Option<(backup::subject::Subject, backup::upkeep::Observed)>,
}

#[derive(Debug)]
pub(super) struct StoredSecret {
    pub(super) meta: Meta,
    pub(super) files: Files,
    pub(super) rotation: Option<String>,
}

impl Databases {
    pub(super) async fn observe(&self, database: &ChronosDB) -> Result<Observed, Failure> {
        let names = Names(Key::of(database));
        let mut observed = Observed {
            brought: self.brought_authority(database, &names).await?,
            authorities: self.secret(&names.ca_secret())?,
            leaves: self.secret(&names.member_secret())?,
            record_meta: self.records.0.get(&names.record()).map(|record| record.meta.clone()),
            labelled: self.labelled_objects(&names)?,
            ..Observed::default()
        };
        let world = &mut observed.world;
        match self.records.judge(&names, &self.claims)? {
            Verdict::Absent => world.rescue_is_waiting = self.sources.has_waiting_rescue(&names.0),
            Verdict::Current(record) => world.record = Some(*record),
            Verdict::Recoverable(recovery) => world.recovery = Some(recovery),
            Verdict::Unusable { reason, message } => return Err(Failure::stalled(reason, message)),
        }
        for (slot, object) in Slot::all().filter_map(|slot| Some((slot, self.claims.get(&names.claim(slot))?))) {
            world.claims.insert(slot, objects::claim(&object)?);
        }
        let addresses = self.read_pods(&names, world)?;
        observed.claim_template = self.read_set(database, world)?;
        read_status(database, &names, world);
        world.growth_refused = self.setbacks.recent(&names.0, Setback::Growth(database.spec.storage.size.bytes()));
        world.defragmentation_failed = self.setbacks.recent(&names.0, Setback::Defragmentation);
        if world.record.as_ref().is_none_or(|record| record.cluster.is_none() || world.claims.is_empty()) {
            world.namespace_assigns_user = self.api.namespace_assigns_user(names.namespace()).await?;
        }

        let Some(record) = world.record.clone() else { return Ok(observed) };
        let leaves = observed.leaves.as_ref().map(|leaves| &leaves.files);
        world.certificates = leaves.filter(|files| files.are_complete(record.incarnation())).map(Files::digests);
        world.upgrade_backup = self.upgrade_backup(&names, &record)?;
        if let Some(Seeded { cluster_id, .. }) = record.cluster {
            let subject = Subject { names: &names, cluster_id, credentials: leaves.and_then(Files::credentials) };
            world.quorum = self.probes.look(&subject, &mut world.pods, &addresses).await;
            // A learner is never ready, and its time begins when it is promoted.
            let learns =
                |slot: &Slot| record.members.get(slot).is_some_and(|it| it.learner) && world.pods.contains_key(slot);
            let unwell = Slot::first(record.pod_count())
                .filter(|slot| !learns(slot))
                .filter(|slot| !world.pods.get(slot).is_some_and(serves));
            world.unwell_since = self.probes.note_unwell(&names.0, unwell);
            let wanted = spec::wanted(&self.config, database, world, Utc::now());
            let view = View { wanted: &wanted, world, record: &record, now: Utc::now() };
            let refusals = (self.pod_refusal(&view).await, self.change_refusal(&view).await);
            world.inspections = self.inspections(database, &view, &mut observed.collected_jobs).await?;
            (world.pod_refusal, world.change_refusal) = refusals;
            world.hashes = self.hash_members(&names, &record, world).await.unwrap_or_default();
            if let Some(quorum) = &world.quorum {
                world.has_auth = self.probes.has_auth(&names.0, quorum.witness).await;
            }
            // Counting reads every record, which a healthy database can do without.
            world.replacements_are_full = may_heal(&record, world) && self.replacements_are_full(&record.owner);
        } else {
            let job = jobs::seed_job(&self.config, database, world);
            world.seed = self.work(&names, job, &mut observed.collected_jobs).await?;
        }
        if let Some(subject) = backup::subject::Subject::new(database, record, &self.config) {
            let upkeep = self.sources.observe_upkeep(&subject).await?;
            world.is_being_backed_up = upkeep.backups.iter().any(|it| it.status.phase == Some(BackupPhase::Running));
            observed.upkeep = Some((subject, upkeep));
        }
        Ok(observed)
    }

    /// Hashing reads all of the data, so it is done only under etcd's alarm, and to verify an upgrade.
    async fn hash_members(&self, names: &Names, record: &Record, world: &World) -> Option<BTreeMap<Slot, Hash>> {
        let verifying = record.active_upgrade().filter(|upgrade| upgrade.phase == UpgradePhase::Verifying);
        let is_alarmed = world.has_corruption_alarm();
        if !is_alarmed && verifying.is_none() {
            self.hashing.forget(&names.0);
            return None;
        }
        let quorum = world.quorum.as_ref()?;
        let current = || {
            world.pods.iter().filter_map(|(slot, pod)| Some((*slot, pod, pod.engine.as_ref().filter(|it| it.current)?)))
        };
        // Without a majority there is nothing to learn, and an upgrade needs all.
        let needed = if is_alarmed { quorum.members.len() / 2 + 1 } else { quorum.members.len() };
        let members: Vec<_> = current().map(|(slot, ..)| self.probes.admin(&names.0, slot)).collect::<Option<_>>()?;
        if members.len() < needed {
            return None;
        }
        let revision = current().map(|(.., report)| report.revision).min().filter(|_| !is_alarmed);
        let occasion = Occasion {
            members: current().map(|(slot, pod, _)| (slot, pod.uid.clone())).collect(),
            verifying_since: verifying.filter(|_| !is_alarmed).map(|upgrade| upgrade.since),
        };
        let hash = move || {
            let members = members.clone();
            async move { hashes::of(&members, revision).await }
        };
        self.hashing.of(&names.0, occasion, hash).await
    }

    pub(super) fn replacements_are_full(&self, except_owner: &str) -> bool {
        let now = Utc::now();
        let others =
            self.records.all().filter(|record| record.owner != except_owner && lifecycle::is_replacing(record, now));
        others.count() >= self.config.max_replacements.get()
    }

    /// Returns the addresses of the pods that are worth asking.
    fn read_pods(&self, names: &Names, world: &mut World) -> Result<BTreeMap<Slot, IpAddr>, Failure> {
        let incarnation = world.record.as_ref().and_then(Record::incarnation);
        let mut addresses = BTreeMap::new();
        for (slot, object) in Slot::all().filter_map(|slot| Some((slot, self.pods.get(&names.member(slot))?))) {
            let Some((pod, address)) = objects::pod(&object)? else { continue };
            let address = address.filter(|_| pod.running && pod.incarnation.as_ref() == incarnation);
            addresses.extend(address.and_then(|address| Some((slot, address.parse::<IpAddr>().ok()?))));
            world.pods.insert(slot, pod);
        }
        Ok(addresses)
    }

    /// Returns its template of claims.
    fn read_set(&self, database: &ChronosDB, world: &mut World) -> Result<Option<PersistentVolumeClaim>, Failure> {
        let Some(object) = self.sets.get(&Key::of(database)) else { return Ok(None) };
        let (set, claim_template) = objects::set(&object, world.record.as_ref(), &database.spec.labels)?;
        world.set = Some(set);
        Ok(claim_template)
    }

    fn secret(&self, key: &Key) -> Result<Option<StoredSecret>, Failure> {
        let Some(object) = self.secrets.get(key) else { return Ok(None) };
        let secret: Secret = object.decode()?;
        let rotation = secret.annotations().get(ROTATION_ANNOTATION).cloned();
        Ok(Some(StoredSecret { meta: object.meta.clone(), files: Files::of(&secret), rotation }))
    }

    /// The user's Secret is not ours to label, so it is read rather than watched.
    async fn brought_authority(
        &self,
        database: &ChronosDB,
        names: &Names,
    ) -> Result<Option<Result<Authority, String>>, Failure> {
        let Some(name) = &database.spec.tls.ca_secret else { return Ok(None) };
        let secret = self.api.get::<Secret>(&Kind::of::<Secret>(), &names.0.sibling(name)).await?;
        let authority =
            secret.ok_or("it does not exist".to_owned()).and_then(|it| Authority::brought(&Files::of(&it), Utc::now()));
        Ok(Some(authority.map_err(|why| format!("Secret {name} cannot serve as tls.caSecret: {why}"))))
    }

    /// How a Job of the database's own stands, if it exists. Notes it if it has been collected.
    async fn work<T: DeserializeOwned>(
        &self,
        names: &Names,
        wanted: Option<Job>,
        collected: &mut Vec<String>,
    ) -> Result<Option<Work<T>>, Failure> {
        let found = wanted.map(|job| self.sources.runs.job(&names.0.sibling(&job.name_any()))).transpose()?;
        let Some(job) = found.flatten() else { return Ok(None) };
        collected.extend(is_collected(&job).then(|| job.name_any()));
        let since = job.metadata.creation_timestamp.as_ref().map(time_of).unwrap_or_default();
        let pods = self.sources.runs.pods(&names.0, |owner| owner == job.name_any())?;
        let refusal = match job.spec.as_ref().filter(|_| pods.is_empty()) {
            Some(spec) => refusals::of_pod(&self.api, &job, &job.name_any(), &spec.template).await,
            None => None,
        };
        Ok(Some(match progress(&job, &pods) {
            Progress::Waiting(obstacle) => {
                let obstacle = refusal.map_or(obstacle, |refusal| format!("its pod is refused: {refusal}"));
                Work::Underway { since, obstacle: Some(obstacle) }
            }
            Progress::Running { .. } => Work::Underway { since, obstacle: None },
            Progress::Done(result) => Work::Done(result),
            Progress::Lost => Work::Lost,
            Progress::Failed { cause, .. } => Work::Failed { since, cause },
        }))
    }

    async fn inspections(
        &self,
        database: &ChronosDB,
        view: &View<'_>,
        collected: &mut Vec<String>,
    ) -> Result<BTreeMap<Slot, Work<bool>>, Failure> {
        let mut found = BTreeMap::new();
        for slot in lifecycle::to_inspect(view) {
            let job = jobs::inspection(&self.config, database, view, slot);
            let work = self.work::<Option<Finding>>(&view.wanted.names, job, collected).await?;
            found.extend(work.map(|work| (slot, work.map(|finding| finding.is_some()))));
        }
        Ok(found)
    }

    fn upgrade_backup(&self, names: &Names, record: &Record) -> Result<Option<Work<()>>, Failure> {
        let name = record.active_upgrade().and_then(|upgrade| upgrade.backup.as_ref());
        let Some(object) = name.and_then(|name| self.backups.get(&names.0.sibling(name))) else { return Ok(None) };
        let (backup, since): (ChronosDBBackup, Time) = (object.decode()?, object.meta.created);
        Ok(Some(match backup.phase() {
            BackupPhase::Completed => Work::Done(()),
            BackupPhase::Failed => {
                Work::Failed { since, cause: backup.status.and_then(|it| it.message).unwrap_or_default() }
            }
            BackupPhase::Pending | BackupPhase::Running | BackupPhase::Verifying => {
                Work::Underway { since, obstacle: None }
            }
        }))
    }
}

/// It is ready, answers, and is not about to stop.
fn serves(pod: &lifecycle::Pod) -> bool {
    let runs =
        |agent: &AgentState| agent.activity == Activity::Running && !agent.stopping && agent.engine_image == pod.image;
    pod.ready && pod.deleted_by.is_none() && pod.agent.iter().any(runs) && pod.engine.iter().any(|it| it.current)
}

fn may_heal(record: &Record, world: &World) -> bool {
    let is_well = |pod: &lifecycle::Pod| pod.agent.as_ref().is_some_and(|agent| agent.has_data) && pod.ready;
    !record.members.keys().all(|slot| world.pods.get(slot).is_some_and(is_well))
        || world.claims.values().any(|claim| claim.deleting)
        || !world.hashes.is_empty()
}

/// The clocks that the last status has started.
fn read_status(database: &ChronosDB, names: &Names, world: &mut World) {
    let Some(status) = &database.status else { return };
    world.phase = status.phase;
    let unavailable = status.conditions.iter().find(|it| it.type_ == AVAILABLE && it.status != "True");
    world.unavailable_since = unavailable.map(|condition| time_of(&condition.last_transition_time));
    for (slot, seat) in world.record.iter().flat_map(|record| &record.members) {
        let is_same = |it: &&MemberStatus| *it.name == *names.member(*slot).name && it.id == seat.id.to_string();
        let since = status.members.iter().flatten().find(is_same).and_then(|member| member.down_since);
        world.down_since.extend(since.map(|since| (*slot, since)));
    }
}
