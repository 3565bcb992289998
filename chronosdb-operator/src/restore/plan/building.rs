//! A restore that holds the lock chooses a volume, and has the data built there. The database is as it was.

use k8s_openapi::api::{batch::v1::Job, core::v1::Pod};
use kube::ResourceExt;

use super::{Plan, RUN_AGAIN, Run, Step, with_step};
use crate::{
    api::{
        restore::{RestorePhase, RestoreStatus},
        time_of,
    },
    backup::subject::Subject,
    record::{RestoreLock, SeedTarget},
    restore::{
        jobs,
        source::Located,
        target::{Search, Searcher},
    },
    seed::{Placing, build::Report},
    store::served::UNREACHABLE,
    worker::progress::{Progress, has_ended, is_at_work, is_stuck},
};

const PREPARING: &str = "fetching and checking the data";
const CHANGED: &str = "starting again with the database's changed spec";
const AS_STORED: &str = "trying the destination in the backup's status";

impl Run<'_> {
    pub(super) fn under_lock(&self, subject: &Subject, lock: &RestoreLock) -> Plan {
        if self.restore.phase() == RestorePhase::Pending {
            let status = RestoreStatus { start_time: Some(self.now), ..self.status.clone() };
            return self.enter(RestorePhase::Preparing, PREPARING, status);
        }
        if lock.since.is_none() && self.is_rescue() {
            return self.fail(&format!("the operator was upgraded meanwhile, and now rescues from files; {RUN_AGAIN}"));
        }
        let Some(target) = &lock.target else { return self.choose_volume(subject, lock) };
        let Some(volume) = self.observed.volumes.get(&target.slot).filter(|volume| volume.claim == target.claim) else {
            return self.fail("the member's volume was deleted");
        };
        let mut plan = match &lock.built {
            Some(report) => self.finish(subject, lock, target, report),
            None => self.build(subject, lock, target, &volume.placing),
        };
        plan.status.member = Some(subject.site.names().member(target.slot).name.to_string());
        plan
    }

    fn choose_volume(&self, subject: &Subject, lock: &RestoreLock) -> Plan {
        let source = match self.located(subject) {
            Ok(source) => source,
            Err(plan) => return *plan,
        };
        let (restore, observed, now, deadline) = (self.restore, self.observed, self.now, self.deadline.for_job());
        match (Searcher { restore, subject, observed, since: lock.since.unwrap_or(now), now, deadline }).search(&source)
        {
            Search::Found(target) => {
                self.note(subject, RestoreLock { target: Some(target), ..lock.clone() }, PREPARING)
            }
            Search::Underway { message, children } => self.wait(&message).with_children(children),
            Search::Failed(cause) => self.fail(&cause),
        }
    }

    /// Whether the backup is read with another endpoint or Secret than it was written with.
    fn differs_from_stored(&self, source: &Located) -> bool {
        let stored = self.observed.backup.as_ref().and_then(|backup| backup.status.destination.as_ref());
        stored.zip(source.destination()).is_some_and(|(stored, used)| stored.s3 != used.s3)
    }

    /// A Job that is lost runs again, and finds what it has built.
    fn build(&self, subject: &Subject, lock: &RestoreLock, target: &SeedTarget, placing: &Placing) -> Plan {
        let (seed, server) = (jobs::name(self.restore, "seed"), jobs::name(self.restore, "serve"));
        let pods = &self.observed.pods;
        let unserved =
            self.observed.server.as_ref().and_then(|job| match self.observed.pod_refusals.progress::<()>(job, pods) {
                Progress::Waiting(cause) => Some((job, cause)),
                _ => None,
            });
        let server_is_spent = |job: &Job| has_ended(job) || subject.has_outdated(job, None, unserved.is_none());
        let children = |source| {
            let mut all = jobs::children(self.restore, subject, source, target, placing, self.deadline.for_job());
            // Left out, it is deleted, and then created again.
            all.retain(|child| child.name() != server || !self.observed.server.as_ref().is_some_and(server_is_spent));
            all
        };
        let Some(job) = &self.observed.seed else {
            let is_seeding = |pod: &&Pod| is_at_work(pod) && pod.owner_references().iter().any(|job| job.name == seed);
            return match (self.observed.pods.iter().find(is_seeding), self.located(subject)) {
                (Some(pod), _) => self.stay(format!("waiting for the earlier pod {} to end", pod.name_any())),
                (None, Err(plan)) => *plan,
                (None, Ok(source)) => self.stay(PREPARING.into()).with_children(children(source)),
            };
        };
        let source = self.locate(subject).ok();
        let is_outdated = |is_at_work| {
            source.as_ref().is_some_and(|source| subject.has_outdated(job, source.destination(), is_at_work))
        };
        let again = |message: &str| with_step(self.stay(message.into()), Step::RunAgain(seed.clone()));
        let waiting = match self.observed.pod_refusals.progress::<Report>(job, pods) {
            Progress::Done(report) => {
                return self.note(subject, RestoreLock { built: Some(report), ..lock.clone() }, PREPARING);
            }
            // The server may be waiting for a node that was drained, or for a corrected spec.
            Progress::Failed { cause, .. } if cause.contains(UNREACHABLE) && unserved.is_some() => {
                return again(PREPARING);
            }
            Progress::Failed { cause, .. } => {
                return match &lock.first_failure {
                    None if source.as_ref().is_some_and(|source| self.differs_from_stored(source)) => {
                        self.note(subject, RestoreLock { first_failure: Some(cause), ..lock.clone() }, AS_STORED)
                    }
                    None => self.fail(&cause),
                    Some(_) if is_outdated(true) => again(AS_STORED),
                    Some(first) if *first == cause => self.fail(&cause),
                    Some(first) => self.fail(&format!(
                        "with the bucket's present settings: {first}; with the backup's status.destination: {cause}"
                    )),
                };
            }
            Progress::Lost => return self.stay("its pod was deleted".into()).with_children(Vec::new()),
            Progress::Waiting(_) if is_outdated(false) => return again(CHANGED),
            Progress::Running { .. } if is_outdated(true) => return again(CHANGED),
            Progress::Waiting(cause) => Some((job, cause)),
            Progress::Running { .. } => unserved.clone(),
        };
        let mut plan = waiting.as_ref().map_or_else(|| self.stay(PREPARING.into()), |(_, cause)| self.wait(cause));
        let age =
            |job: &Job| job.metadata.creation_timestamp.as_ref().map(|it| self.now - time_of(it)).unwrap_or_default();
        plan.status.blocked = waiting.filter(|(job, _)| is_stuck(job, pods, age(job))).map(|(_, cause)| cause);
        // The seed may have been created although its volume's server was not.
        plan.children = source.filter(Located::is_on_volume).map(children);
        plan
    }
}
