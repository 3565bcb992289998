//! Carries retention out. A backup is marked, then a Job removes its data, and then its object goes.

use std::cmp::Reverse;

use chrono::TimeDelta;
use k8s_openapi::api::batch::v1::Job;
use kube::ResourceExt;
use operator_core::Time;

use super::{Observed, Step, Upkeep};
use crate::{
    api::{backup::BackupPhase, time_of},
    backup::{
        brief::Brief,
        jobs::{self, Address},
        retention,
        subject::Subject,
    },
    worker::progress::{Progress, progress},
};

/// The UIDs of the backups that a prune Job removes.
const REMOVES: &str = "db.novacraft.com/removes";
const BATCH: usize = 100;
/// One of the newest backups must be whole before older ones go.
const KEPT_TRIED: usize = 3;
const RETRY_AFTER: TimeDelta = TimeDelta::minutes(10);

pub fn job_name(database: &str) -> String {
    format!("{database}-prune")
}

pub(super) fn plan(upkeep: &mut Upkeep, subject: &Subject, observed: &Observed, now: Time) {
    upkeep.steps.extend(retention::spent_failures(&observed.backups, subject.record.lineage()).into_iter().map(forget));
    match &observed.prune_job {
        Some(job) => follow(upkeep, job, observed, now),
        None if observed.being_read => {}
        None => start(upkeep, subject, observed, now),
    }
}

fn start(upkeep: &mut Upkeep, subject: &Subject, observed: &Observed, now: Time) {
    let retention = subject.site.policy.retention.clone().unwrap_or_default();
    let expiring = retention::expired(&observed.backups, subject.record.lineage(), &retention, now);
    if !expiring.is_empty() {
        let expire = |backup: &Brief| Step::Expire { name: backup.name.clone(), uid: backup.uid.clone() };
        return upkeep.steps.extend(expiring.into_iter().rev().take(BATCH).map(expire));
    }
    let ours = observed
        .backups
        .iter()
        .filter(|it| it.recurs_for(subject.record.lineage()) && it.phase() == BackupPhase::Completed);
    let (mut expired, mut kept): (Vec<&Brief>, Vec<&Brief>) = ours.partition(|backup| backup.expired);
    expired.sort_by_key(|backup| Reverse(backup.time()));
    kept.sort_by_key(|backup| Reverse(backup.time()));
    // One destination at a time, the newest's first: one that is out of use may no longer work.
    let Some(Address { destination, .. }) = expired.iter().copied().find_map(Address::of) else { return };
    let there = expired.into_iter().filter(|backup| backup.status.destination.as_ref() == Some(&destination));
    let batch: Vec<&Brief> = there.rev().take(BATCH).collect();
    let paths = batch.iter().filter_map(|backup| Some(Address::of(backup)?.path)).collect();
    let history = |gone: &&Brief| {
        let beside = |it: &&&Brief| {
            (&it.status.incarnation, &it.status.destination) == (&gone.status.incarnation, &gone.status.destination)
        };
        Some((
            gone.status.incarnation.as_ref()?.parse().ok()?,
            kept.iter().filter(beside).min_by_key(|it| it.time()).and_then(|it| it.status.revision),
        ))
    };
    let name = job_name(&subject.site.database);
    let newer = kept.iter().copied().filter_map(Address::of).filter(|address| address.destination == destination);
    let newer = newer.map(|address| address.path).take(KEPT_TRIED).collect();
    let mut job =
        jobs::prune(&subject.site, &name, &destination, paths, batch.iter().filter_map(history).collect(), newer);
    let uids: Vec<&str> = batch.iter().map(|backup| backup.uid.as_str()).collect();
    job.annotations_mut().insert(REMOVES.into(), uids.join(","));
    upkeep.steps.push(Step::StartPruning(Box::new(job)));
}

fn follow(upkeep: &mut Upkeep, job: &Job, observed: &Observed, now: Time) {
    match progress::<()>(job, &observed.prune_pods) {
        Progress::Done(()) => {
            let removed: Vec<&str> = job.annotations().get(REMOVES).iter().flat_map(|uids| uids.split(',')).collect();
            upkeep.steps.extend(observed.backups.iter().filter(|it| removed.contains(&it.uid.as_str())).map(forget));
            upkeep.steps.push(Step::EndPruning);
        }
        Progress::Lost => upkeep.steps.push(Step::EndPruning),
        Progress::Waiting(_) | Progress::Running { .. } if observed.being_read => upkeep.steps.push(Step::EndPruning),
        Progress::Waiting(_) | Progress::Running { .. } => {}
        Progress::Failed { cause, .. } => {
            upkeep.trouble = Some(("RetentionFailed", format!("expired backups cannot be removed: {cause}")));
            let retry = job.metadata.creation_timestamp.as_ref().map_or(now, time_of) + RETRY_AFTER;
            if now < retry { upkeep.wake_at(retry, now) } else { upkeep.steps.push(Step::EndPruning) }
        }
    }
}

fn forget(backup: &Brief) -> Step {
    Step::Forget { name: backup.name.clone(), uid: backup.uid.clone() }
}
