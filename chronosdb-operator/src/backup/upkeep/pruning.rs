//! Carries retention out. A backup is marked, then a Job removes its data, and then its object goes.

use std::cmp::Reverse;

use chrono::{SecondsFormat, TimeDelta};
use k8s_openapi::api::batch::v1::Job;
use kube::ResourceExt;
use operator_core::{Condition, Key, Time};

use super::{Observed, RETENTION_DELAYED, Step, Upkeep, readers};
use crate::{
    api::{backup::BackupPhase, time_of},
    backup::{
        brief::Brief,
        jobs::{self, Address},
        prune::Left,
        retention,
        subject::Subject,
    },
    worker::progress::{Progress, is_stuck},
};

/// The UIDs of the backups that a prune Job removes.
const REMOVES: &str = "db.novacraft.com/removes";
const BATCH: usize = 100;
/// One of the newest backups must be whole before older ones go.
const KEPT_TRIED: usize = 3;
const RETRY_AFTER: TimeDelta = TimeDelta::minutes(10);
/// For a lock without an end, such as a legal hold.
const ASK_AGAIN_AFTER: TimeDelta = TimeDelta::days(1);

pub fn job_name(database: &str) -> String {
    format!("{database}-prune")
}

pub(super) fn plan(upkeep: &mut Upkeep, subject: &Subject, observed: &Observed, now: Time) {
    let (backups, lineage) = (&observed.backups, subject.record.lineage());
    upkeep.steps.extend(retention::spent_failures(backups, lineage).into_iter().map(forget));

    let retention = subject.site.policy.retention.clone().unwrap_or_default();
    let ours = backups.iter().filter(|it| it.recurs_for(lineage) && it.phase() == BackupPhase::Completed);
    let mut due = retention::expired(backups, lineage, &retention, now);
    let kept: Vec<&Brief> = ours.clone().filter(|it| !it.expired && due.iter().all(|due| due.uid != it.uid)).collect();
    due.extend(ours.filter(|backup| backup.expired));
    due.sort_by_key(|backup| Reverse(backup.time()));

    let reader =
        |it: &Brief| observed.restores.iter().find(|restore| readers::needs(restore, it, backups, subject, now));
    let locked: Vec<_> = due.extract_if(.., |it| it.locked_until.is_some_and(|until| until > now)).collect();
    let read: Vec<_> = due.extract_if(.., |it| reader(it).is_some()).collect();
    if let Some(restore) = read.iter().find_map(|backup| reader(backup)) {
        let message = format!("{} until ChronosDBRestore {} has read its data", stay(&read), Key::of(&**restore));
        upkeep.conditions.push(Condition::new(RETENTION_DELAYED, true, "BeingRestored", message));
    } else if let Some(next) = locked.iter().filter_map(|backup| backup.locked_until).min() {
        let next = next.to_rfc3339_opts(SecondsFormat::Secs, true);
        let message = format!("{} under Object Lock; retention tries again at {next}", stay(&locked));
        upkeep.conditions.push(Condition::new(RETENTION_DELAYED, true, "ObjectLock", message));
    }
    match &observed.prune_job {
        Some(job) => follow(upkeep, job, subject, observed, &read, now),
        None => start(upkeep, subject, due, kept),
    }
}

/// `backups` has the newest first.
fn stay(backups: &[&Brief]) -> String {
    match backups {
        [.., _, oldest] => format!("{} expired backups, from {} on, stay", backups.len(), oldest.name),
        _ => format!("the expired backup {} stays", backups.first().map_or("", |it| &it.name)),
    }
}

/// `due` has the newest first.
fn start(upkeep: &mut Upkeep, subject: &Subject, due: Vec<&Brief>, mut kept: Vec<&Brief>) {
    if due.iter().any(|backup| !backup.expired) {
        let expire = |backup: &Brief| Step::Expire { name: backup.name.clone(), uid: backup.uid.clone() };
        return upkeep.steps.extend(due.into_iter().rev().filter(|it| !it.expired).take(BATCH).map(expire));
    }
    kept.sort_by_key(|backup| Reverse(backup.time()));
    // One destination at a time, the newest's first: one that is out of use may no longer work.
    let Some(Address { destination, .. }) = due.iter().find_map(|it| Address::present(it, subject)) else { return };
    let there = |backup| {
        let address = Address::present(backup, subject).filter(|address| address.destination == destination)?;
        Some((backup, address.path))
    };
    let (batch, paths): (Vec<&Brief>, _) = due.into_iter().rev().filter_map(there).take(BATCH).unzip();
    let (kept, mut newer): (Vec<&Brief>, Vec<_>) = kept.into_iter().filter_map(there).unzip();
    newer.truncate(KEPT_TRIED);
    let history = |gone: &&Brief| {
        let oldest = kept.iter().rfind(|it| it.status.incarnation == gone.status.incarnation);
        Some((gone.status.incarnation.as_ref()?.parse().ok()?, oldest.and_then(|it| it.status.revision)))
    };
    let name = job_name(&subject.site.database);
    let is_moved =
        |backup: &Brief| backup.status.destination.as_ref().is_some_and(|it| !it.has_server_of(&destination));
    let moved = batch.iter().enumerate().filter(|(_, backup)| is_moved(backup)).map(|(nth, _)| nth).collect();
    let histories = batch.iter().filter_map(history).collect();
    let job = jobs::prune(&subject.site, &name, &destination, paths, histories, newer, moved);
    let mut job = subject.stamp(job, Some(&destination));
    let uids: Vec<&str> = batch.iter().map(|backup| backup.uid.as_str()).collect();
    job.annotations_mut().insert(REMOVES.into(), uids.join(","));
    upkeep.steps.push(Step::StartPruning(Box::new(job)));
}

/// `read` are the backups that a restore needs.
fn follow(upkeep: &mut Upkeep, job: &Job, subject: &Subject, observed: &Observed, read: &[&Brief], now: Time) {
    let uids = || job.annotations().get(REMOVES).into_iter().flat_map(|uids| uids.split(','));
    let find = |(nth, uid)| Some((nth, observed.backups.iter().find(|backup| backup.uid == uid)?));
    let batch = || uids().enumerate().filter_map(find);
    let destination = batch().find_map(|(_, backup)| backup.destination([&subject.destination()]));
    let is_outdated = |is_at_work| subject.has_outdated(job, destination.as_ref(), is_at_work);
    let is_read = read.iter().any(|backup| uids().any(|uid| uid == backup.uid));
    let created = job.metadata.creation_timestamp.as_ref().map_or(now, time_of);
    let trouble = |cause| Some(("RetentionFailed", format!("expired backups cannot be removed: {cause}")));
    // The Job of the first release reports nothing.
    match observed.prune_refusals.progress::<Option<Vec<Left>>>(job, &observed.prune_pods) {
        Progress::Done(left) => {
            upkeep.steps.extend(batch().map(|(nth, backup)| {
                let until = match left.iter().flatten().find(|left| left.position() == nth) {
                    None => return forget(backup),
                    Some(Left::NotCopied(_)) => {
                        return Step::MarkNotCopied { name: backup.name.clone(), uid: backup.uid.clone() };
                    }
                    Some(Left::Locked(_, until)) => until,
                };
                let until = until.and_then(|second| Time::from_timestamp(second, 0)).unwrap_or(now + ASK_AGAIN_AFTER);
                Step::Postpone {
                    name: backup.name.clone(),
                    uid: backup.uid.clone(),
                    until: until.max(now + RETRY_AFTER),
                }
            }));
            upkeep.steps.push(Step::EndPruning);
        }
        Progress::Lost => upkeep.steps.push(Step::EndPruning),
        Progress::Waiting(_) | Progress::Running { .. } if is_read => upkeep.steps.push(Step::EndPruning),
        Progress::Running { .. } if is_outdated(true) => upkeep.steps.push(Step::EndPruning),
        Progress::Running { .. } => {}
        Progress::Waiting(_) | Progress::Failed { .. } if is_outdated(false) => upkeep.steps.push(Step::EndPruning),
        Progress::Waiting(cause) if is_stuck(job, &observed.prune_pods, now - created) => {
            upkeep.trouble = trouble(cause)
        }
        Progress::Waiting(_) => {}
        Progress::Failed { cause, .. } => {
            upkeep.trouble = trouble(cause);
            let retry = created + RETRY_AFTER;
            if now < retry { upkeep.wake_at(retry, now) } else { upkeep.steps.push(Step::EndPruning) }
        }
    }
}

fn forget(backup: &Brief) -> Step {
    Step::Forget { name: backup.name.clone(), uid: backup.uid.clone() }
}
