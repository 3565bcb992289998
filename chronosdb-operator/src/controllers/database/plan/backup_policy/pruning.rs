//! Carries retention out. A backup is marked, then a Job removes its data, and then its object goes.

use std::cmp::Reverse;

use chrono::{SecondsFormat, TimeDelta};
use chronosdb_api::{backup::BackupPhase, conditions::RETENTION_DELAYED, time_of};
use chronosdb_protocol::jobs::prune::{NotRemoved, PruneArgs};
use k8s_openapi::api::batch::v1::Job;
use kube::ResourceExt;
use operator_core::{Condition, Key, Time};

use super::{
    readers, retention,
    steps::{PolicyPlan, PolicyStep},
};
use crate::{
    controllers::{
        database::observe::backups::ObservedBackups,
        shared::{
            database_info::DatabaseInfo,
            job_progress::{JobProgress, is_stuck},
        },
    },
    render::jobs::backup,
    state::{
        backup_summary::{BackupAddress, BackupSummary},
        job_names::prune_job_name,
    },
};

/// The UIDs of the backups that a prune Job removes.
const REMOVES: &str = "db.novacraft.com/removes";
const BATCH: usize = 100;
/// One of the newest backups must be whole before older ones go.
const KEPT_TRIED: usize = 3;
const RETRY_AFTER: TimeDelta = TimeDelta::minutes(10);
/// For a lock without an end, such as a legal hold.
const ASK_AGAIN_AFTER: TimeDelta = TimeDelta::days(1);

pub fn plan(policy_plan: &mut PolicyPlan, info: &DatabaseInfo, observed: &ObservedBackups, now: Time) {
    let (backups, lineage) = (&observed.backups, info.record.lineage());
    policy_plan.steps.extend(retention::spent_failures(backups, lineage).into_iter().map(forget));

    let retention = info.pod_config.policy.retention.clone().unwrap_or_default();
    let ours = backups.iter().filter(|it| it.recurs_for(lineage) && it.phase() == BackupPhase::Completed);
    let mut due = retention::expired(backups, lineage, &retention, now);
    let kept: Vec<&BackupSummary> =
        ours.clone().filter(|it| !it.expired && due.iter().all(|due| due.uid != it.uid)).collect();
    due.extend(ours.filter(|backup| backup.expired));
    due.sort_by_key(|backup| Reverse(backup.time()));

    let reader =
        |it: &BackupSummary| observed.restores.iter().find(|restore| readers::needs(restore, it, backups, info, now));
    let locked: Vec<_> = due.extract_if(.., |it| it.locked_until.is_some_and(|until| until > now)).collect();
    let read: Vec<_> = due.extract_if(.., |it| reader(it).is_some()).collect();
    if let Some(restore) = read.iter().find_map(|backup| reader(backup)) {
        let message = format!("{} until ChronosDBRestore {} has read its data", stay(&read), Key::of(&**restore));
        policy_plan.conditions.push(Condition::new(RETENTION_DELAYED, true, "BeingRestored", message));
    } else if let Some(next) = locked.iter().filter_map(|backup| backup.locked_until).min() {
        let next = next.to_rfc3339_opts(SecondsFormat::Secs, true);
        let message = format!("{} under Object Lock; retention tries again at {next}", stay(&locked));
        policy_plan.conditions.push(Condition::new(RETENTION_DELAYED, true, "ObjectLock", message));
    }
    match &observed.prune_job {
        Some(job) => follow(policy_plan, job, info, observed, &read, now),
        None => start(policy_plan, info, due, kept),
    }
}

/// `backups` has the newest first.
fn stay(backups: &[&BackupSummary]) -> String {
    match backups {
        [.., _, oldest] => format!("{} expired backups, from {} on, stay", backups.len(), oldest.name),
        _ => format!("the expired backup {} stays", backups.first().map_or("", |it| &it.name)),
    }
}

/// `due` has the newest first.
fn start(policy_plan: &mut PolicyPlan, info: &DatabaseInfo, due: Vec<&BackupSummary>, mut kept: Vec<&BackupSummary>) {
    if due.iter().any(|backup| !backup.expired) {
        let expire = |backup: &BackupSummary| PolicyStep::Expire { name: backup.name.clone(), uid: backup.uid.clone() };
        return policy_plan.steps.extend(due.into_iter().rev().filter(|it| !it.expired).take(BATCH).map(expire));
    }
    kept.sort_by_key(|backup| Reverse(backup.time()));
    // One destination at a time, the newest's first: one that is out of use may no longer work.
    let Some(BackupAddress { destination, .. }) =
        due.iter().find_map(|it| BackupAddress::present(it, &info.destination()))
    else {
        return;
    };
    let there = |backup| {
        let address =
            BackupAddress::present(backup, &info.destination()).filter(|address| address.destination == destination)?;
        Some((backup, address.path))
    };
    let (batch, paths): (Vec<&BackupSummary>, _) = due.into_iter().rev().filter_map(there).take(BATCH).unzip();
    let (kept, mut newer): (Vec<&BackupSummary>, Vec<_>) = kept.into_iter().filter_map(there).unzip();
    newer.truncate(KEPT_TRIED);
    let history = |gone: &&BackupSummary| {
        let oldest = kept.iter().rfind(|it| it.status.incarnation == gone.status.incarnation);
        Some((gone.status.incarnation.as_ref()?.parse().ok()?, oldest.and_then(|it| it.status.revision)))
    };
    let name = prune_job_name(&info.pod_config.database);
    let is_moved =
        |backup: &BackupSummary| backup.status.destination.as_ref().is_some_and(|it| !it.has_server_of(&destination));
    let moved = batch.iter().enumerate().filter(|(_, backup)| is_moved(backup)).map(|(nth, _)| nth).collect();
    let histories = batch.iter().filter_map(history).collect();
    let job = backup::prune(&info.pod_config, &name, &destination, paths, histories, newer, moved);
    let mut job = info.stamp(job, Some(&destination));
    let uids: Vec<&str> = batch.iter().map(|backup| backup.uid.as_str()).collect();
    job.annotations_mut().insert(REMOVES.into(), uids.join(","));
    policy_plan.steps.push(PolicyStep::StartPruning(Box::new(job)));
}

/// `read` are the backups that a restore needs.
fn follow(
    policy_plan: &mut PolicyPlan,
    job: &Job,
    info: &DatabaseInfo,
    observed: &ObservedBackups,
    read: &[&BackupSummary],
    now: Time,
) {
    let uids = || job.annotations().get(REMOVES).into_iter().flat_map(|uids| uids.split(','));
    let find = |(nth, uid)| Some((nth, observed.backups.iter().find(|backup| backup.uid == uid)?));
    let batch = || uids().enumerate().filter_map(find);
    let destination = batch().find_map(|(_, backup)| backup.destination([&info.destination()]));
    let is_outdated = |is_active| info.has_outdated(job, destination.as_ref(), is_active);
    let is_read = read.iter().any(|backup| uids().any(|uid| uid == backup.uid));
    let created = job.metadata.creation_timestamp.as_ref().map_or(now, time_of);
    let failure_reason = |cause| Some(("RetentionFailed", format!("expired backups cannot be removed: {cause}")));
    // The Job of the first release reports nothing.
    match observed.prune_rejections.progress::<PruneArgs>(job, &observed.prune_pods) {
        JobProgress::Done(left) => {
            policy_plan.steps.extend(batch().map(|(nth, backup)| {
                let until = match left.iter().flatten().find(|left| left.position() == nth) {
                    None => return forget(backup),
                    Some(NotRemoved::NotCopied(_)) => {
                        return PolicyStep::MarkNotCopied { name: backup.name.clone(), uid: backup.uid.clone() };
                    }
                    Some(NotRemoved::Locked(_, until)) => until,
                };
                let until = until.and_then(|second| Time::from_timestamp(second, 0)).unwrap_or(now + ASK_AGAIN_AFTER);
                PolicyStep::Postpone {
                    name: backup.name.clone(),
                    uid: backup.uid.clone(),
                    until: until.max(now + RETRY_AFTER),
                }
            }));
            policy_plan.steps.push(PolicyStep::EndPruning);
        }
        JobProgress::Lost => policy_plan.steps.push(PolicyStep::EndPruning),
        JobProgress::Waiting(_) | JobProgress::Running { .. } if is_read => {
            policy_plan.steps.push(PolicyStep::EndPruning)
        }
        JobProgress::Running { .. } if is_outdated(true) => policy_plan.steps.push(PolicyStep::EndPruning),
        JobProgress::Running { .. } => {}
        JobProgress::Waiting(_) | JobProgress::Failed { .. } if is_outdated(false) => {
            policy_plan.steps.push(PolicyStep::EndPruning)
        }
        JobProgress::Waiting(cause) if is_stuck(job, &observed.prune_pods, now - created) => {
            policy_plan.failure_reason = failure_reason(cause)
        }
        JobProgress::Waiting(_) => {}
        JobProgress::Failed { cause, .. } => {
            policy_plan.failure_reason = failure_reason(cause);
            let retry = created + RETRY_AFTER;
            if now < retry { policy_plan.wake_at(retry, now) } else { policy_plan.steps.push(PolicyStep::EndPruning) }
        }
    }
}

fn forget(backup: &BackupSummary) -> PolicyStep {
    PolicyStep::Forget { name: backup.name.clone(), uid: backup.uid.clone() }
}
