//! A cache of Jobs and their pods, which also remembers for a while those that have ended and were garbage-collected.
//!
//! `ttlSecondsAfterFinished: 0` always deletes both before a reconcile can read them. The watch still shows the pod's
//! final state, which is kept here. Losing that does no harm: every Job can run again, and finds its earlier result.

use std::{
    collections::BTreeMap,
    sync::Arc,
    time::{Duration, Instant},
};

use k8s_openapi::{
    api::{batch::v1::Job, core::v1::Pod},
    apimachinery::pkg::apis::meta::v1::Time,
};
use operator_core::{Api, ApiError, Cache, Key, Kind, Object};
use parking_lot::Mutex;
use serde_json::Value;

use super::job_progress::{has_ended, has_result, has_timed_out};

const REMEMBER_FOR: Duration = Duration::from_mins(15);

#[derive(Clone)]
pub struct JobCache {
    api: Api,
    jobs: Cache,
    pods: Cache,
    seen: Arc<Mutex<BTreeMap<Key, Seen>>>,
}

/// What was last seen under a Job's name.
struct Seen {
    at: Instant,
    job: Option<Object>,
    ended_pod: Option<Object>,
}

impl Seen {
    fn result(&self) -> Option<(&Object, &Object)> {
        let both = self.job.as_ref().zip(self.ended_pod.as_ref());
        both.filter(|(job, pod)| pod.meta.owner.as_ref().is_some_and(|owner| owner.uid == job.meta.uid))
    }
}

impl JobCache {
    pub fn new(api: Api, jobs: Cache, pods: Cache) -> Self {
        let seen: Arc<Mutex<BTreeMap<Key, Seen>>> = Arc::default();
        let (of_jobs, of_pods) = (seen.clone(), seen.clone());
        jobs.on_change(move |job| {
            if !job.meta.deleting {
                note(&of_jobs, job.meta.key.clone(), |seen| seen.job = Some(job.clone()));
            }
        });
        pods.on_change(move |pod| note_result(&of_pods, pod));
        Self { api, jobs, pods, seen }
    }

    /// A Job that is being deleted counts as gone. A Job that is gone is returned only if its result is known.
    /// Call this before [`JobCache::pods`].
    pub async fn job(&self, key: &Key) -> Result<Option<Job>, ApiError> {
        if let Some(cached) = self.jobs.get(key).filter(|job| !job.meta.deleting) {
            let job = cached.decode()?;
            if has_ended(&job) && !has_timed_out(&job) && !self.knows_pod_of(&cached) {
                self.fetch_result(&cached).await?;
            }
            return Ok(Some(job));
        }
        let seen = self.seen.lock();
        let Some((job, _)) = seen.get(key).and_then(Seen::result) else { return Ok(None) };
        let mut job: Job = job.decode()?;
        job.metadata.deletion_timestamp = Some(Time(Default::default()));
        Ok(Some(job))
    }

    fn knows_pod_of(&self, job: &Object) -> bool {
        let is_its = |pod: &Object| pod.meta.owner.as_ref().is_some_and(|owner| owner.uid == job.meta.uid);
        let key = &job.meta.key;
        let is_remembered = self.seen.lock().get(key).and_then(|seen| seen.ended_pod.as_ref()).is_some_and(is_its);
        is_remembered || self.pods.within(&key.namespace).iter().any(|pod| is_its(pod))
    }

    /// The watch of pods may be behind that of Jobs. The result would then count as lost, and the Job run again.
    async fn fetch_result(&self, job: &Object) -> Result<(), ApiError> {
        let selector = format!("batch.kubernetes.io/controller-uid={}", job.meta.uid);
        for pod in self.api.find_labelled::<Value>(&Kind::of::<Pod>(), &job.meta.key.namespace, &selector).await? {
            note_result(&self.seen, &Object::parse(&pod.to_string())?);
        }
        Ok(())
    }

    /// The pods of a database whose owners' names pass `check`.
    pub fn pods(&self, database: &Key, check: impl Fn(&str) -> bool) -> serde_json::Result<Vec<Pod>> {
        let is_selected = |pod: &&Object| {
            pod.meta.instance.as_ref() == Some(&database.name)
                && pod.meta.owner.as_ref().is_some_and(|owner| check(&owner.name))
        };
        let cached = self.pods.of(database);
        let ended: Vec<Object> = {
            let seen = self.seen.lock();
            let near = seen.range(database.sibling("")..).take_while(|(job, _)| job.namespace == database.namespace);
            near.filter_map(|(_, seen)| seen.ended_pod.as_ref()).filter(is_selected).cloned().collect()
        };
        // A pod that is deleted after it has ended must not look as if the deletion had stopped it.
        let others = cached.iter().map(|pod| &**pod).filter(|pod| ended.iter().all(|it| it.meta.uid != pod.meta.uid));
        others.filter(is_selected).chain(&ended).map(Object::decode).collect()
    }

    /// Deletes a Job with what is known of its result, so that it can run again under the same name.
    pub async fn discard(&self, key: &Key) -> Result<(), ApiError> {
        if let Some(job) = self.jobs.get(key) {
            self.jobs.delete(&job.meta).await?;
        }
        self.seen.lock().remove(key);
        Ok(())
    }

    /// Forgets the results of Jobs that are to run again under the same name.
    pub fn forget(&self, is_selected: impl Fn(&Key) -> bool) {
        self.seen.lock().retain(|job, _| !is_selected(job));
    }
}

/// Whether the Job is gone, and [`JobCache::job`] returned it from memory. Listing it as a child would create it again.
pub fn is_collected(job: &Job) -> bool {
    job.metadata.deletion_timestamp.is_some()
}

fn note_result(seen: &Mutex<BTreeMap<Key, Seen>>, pod: &Object) {
    let Some(job) = pod.meta.owner.as_ref().filter(|owner| &*owner.kind == "Job") else { return };
    if !pod.meta.deleting && pod.decode().is_ok_and(|pod| has_result(&pod)) {
        note(seen, pod.meta.key.sibling(&job.name), |seen| seen.ended_pod = Some(pod.clone()));
    }
}

fn note(seen: &Mutex<BTreeMap<Key, Seen>>, job: Key, change: impl FnOnce(&mut Seen)) {
    let mut seen = seen.lock();
    seen.retain(|_, seen| seen.at.elapsed() < REMEMBER_FOR);
    let entry = seen.entry(job).or_insert(Seen { at: Instant::now(), job: None, ended_pod: None });
    entry.at = Instant::now();
    change(entry);
}
