//! A restore that holds the lock chooses a volume, and has the data built there. The database is as it was.

use k8s_openapi::api::core::v1::Pod;
use kube::ResourceExt;

use super::{Plan, RUN_AGAIN, Run};
use crate::{
    api::restore::{RestorePhase, RestoreStatus},
    backup::subject::Subject,
    record::{RestoreLock, SeedTarget},
    restore::{
        jobs,
        source::{Located, locate},
        target::{Search, Searcher},
    },
    seed::{Placing, build::Report},
    worker::progress::{Progress, is_at_work, obstacle, progress},
};

const PREPARING: &str = "fetching and checking the data";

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

    /// A Job that is lost runs again, and finds what it has built.
    fn build(&self, subject: &Subject, lock: &RestoreLock, target: &SeedTarget, placing: &Placing) -> Plan {
        let children = |source| {
            let mut all = jobs::children(self.restore, subject, source, target, placing, self.deadline.for_job());
            // Left out, it is deleted, and then created again.
            all.retain(|child| !self.observed.server_has_ended || child.name() != jobs::name(self.restore, "serve"));
            all
        };
        let Some(job) = &self.observed.seed else {
            let seed = jobs::name(self.restore, "seed");
            let is_seeding = |pod: &&Pod| is_at_work(pod) && pod.owner_references().iter().any(|job| job.name == seed);
            return match (self.observed.pods.iter().find(is_seeding), self.located(subject)) {
                (Some(pod), _) => self.stay(format!("waiting for the earlier pod {} to end", pod.name_any())),
                (None, Err(plan)) => *plan,
                (None, Ok(source)) => self.stay(PREPARING.into()).with_children(children(source)),
            };
        };
        let mut plan = match progress::<Report>(job, &self.observed.pods) {
            Progress::Done(report) => {
                return self.note(subject, RestoreLock { built: Some(report), ..lock.clone() }, PREPARING);
            }
            Progress::Failed { cause, .. } => return self.fail(&cause),
            Progress::Lost => return self.stay("its pod was deleted".into()).with_children(Vec::new()),
            Progress::Waiting(cause) => self.stay(cause),
            Progress::Running { .. } => {
                self.stay(self.observed.pods.iter().find_map(obstacle).unwrap_or(PREPARING.into()))
            }
        };
        // The seed may have been created although its volume's server was not.
        let source = locate(&self.restore.spec.source, subject, self.observed.backup.as_ref());
        plan.children = source.ok().filter(Located::is_on_volume).map(children);
        plan
    }
}
