//! The database's side of restores: it carries out `spec.restoreFrom`, and takes back a lock that nobody holds.

use chronosdb_api::{
    ChronosDBRestore,
    conditions::RESTORE_FROM_IGNORED,
    restore::{RestorePhase, RestoreSpec},
};
use kube::ResourceExt;
use operator_core::{Child, Condition, Health};

use super::steps::{PolicyPlan, PolicyStep};
use crate::{
    controllers::{
        database::observe::backups::ObservedBackups,
        shared::database_info::{DatabaseInfo, SPEC_ANNOTATION, initial_restore_name},
    },
    state::record::restore::restore_identity,
};

pub fn plan(policy_plan: &mut PolicyPlan, info: &DatabaseInfo, observed: &ObservedBackups) {
    if let Some(lock) = &info.record.restore {
        let holds = |it: &ChronosDBRestore| it.uid().as_ref() == Some(&lock.uid) && !it.phase().is_final();
        if !observed.restores.iter().any(|restore| holds(restore)) {
            policy_plan.steps.push(PolicyStep::Record(info.record.with(|record| record.restore = None).into()));
        }
    }

    let (Some(source), Some(name)) = (&info.restore_from, initial_restore_name(info)) else { return };
    let existing = observed.initial_restore.as_ref();
    let blocked =
        existing.and_then(|restore| restore.status.as_ref()?.blocked.as_ref()).or(observed.initial_refusal.as_ref());
    // What it lacked may be elsewhere in the spec: memory, a proxy, a node. Left out, it is deleted and created again.
    let is_retried = |restore: &ChronosDBRestore| {
        (restore.phase() == RestorePhase::Failed || blocked.is_some())
            && restore.annotations().get(SPEC_ANNOTATION) != Some(&info.revision)
    };
    policy_plan.begins_restore = info.cluster.is_none() && existing.is_none();
    // The lock of the one before keeps the corrected spec out of the record.
    if info.cluster.is_none() && existing.map_or(info.record.restore.is_some(), is_retried) {
        return;
    }
    if info.cluster.is_none() || existing.is_some() {
        let spec =
            RestoreSpec { database: info.pod_config.database.clone(), source: source.clone(), ..Default::default() };
        let mut restore = ChronosDBRestore::new(&name, spec);
        restore.labels_mut().extend(info.pod_config.members.labels.clone());
        restore.annotations_mut().insert(SPEC_ANNOTATION.into(), info.revision.clone());
        policy_plan.children.push(Child::new(&restore).once());
    }
    if let (None, Some(cause)) = (&info.cluster, blocked) {
        policy_plan.stall = Some(Health::stalled("RestoreBlocked", format!("spec.restoreFrom cannot start: {cause}")));
    }
    // Data that was adopted has lived on since it came from there, if it ever did.
    let is_fulfilled =
        info.record.restored.contains(&restore_identity(&name, source)) && info.record.first_owner.is_none();
    if info.cluster.is_some() && !is_fulfilled {
        let message = "the database already had data, so nothing was restored. To replace that data, create a \
                       ChronosDBRestore; otherwise remove spec.restoreFrom";
        policy_plan.conditions.push(Condition::new(RESTORE_FROM_IGNORED, true, "HasData", message));
    }
    if let (None, Some(ended)) = (&info.cluster, existing.filter(|it| it.phase().is_final())) {
        let cause = match ended.status.as_ref().and_then(|status| status.message.as_deref()) {
            Some(cause) if ended.phase() == RestorePhase::Failed => cause,
            _ => "the volumes into which it was restored are gone",
        };
        let message = format!("{cause}. Correct the spec, or delete ChronosDBRestore {name} to try again");
        policy_plan.stall = Some(Health::stalled("RestoreFailed", message));
    }
}
