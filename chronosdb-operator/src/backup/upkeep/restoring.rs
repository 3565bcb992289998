//! The database's side of restores: it carries out `spec.restoreFrom`, and takes back a lock that nobody holds.

use kube::ResourceExt;
use operator_core::{Child, Condition, Health, digest};

use super::{Observed, RESTORE_FROM_IGNORED, Step, Upkeep};
use crate::{
    api::restore::{ChronosDBRestore, RestorePhase, RestoreSpec},
    backup::subject::Subject,
    restore::identity,
};

pub(super) fn plan(upkeep: &mut Upkeep, subject: &Subject, observed: &Observed) {
    if let Some(lock) = &subject.record.restore {
        let holds =
            |restore: &ChronosDBRestore| restore.uid().as_ref() == Some(&lock.uid) && !restore.phase().is_final();
        if !observed.restores.iter().any(holds) {
            upkeep.steps.push(Step::Unlock { holder: lock.uid.clone() });
        }
    }

    let Some(source) = &subject.restore_from else { return };
    // A corrected source is another restore, and the one that failed is pruned.
    let name = format!("{}-initial-{:.6}", subject.site.database, digest(source));
    let existing = observed.restores.iter().find(|restore| restore.name_any() == name);
    if subject.cluster.is_none() || existing.is_some() {
        let spec =
            RestoreSpec { database: subject.site.database.clone(), source: source.clone(), ..Default::default() };
        let mut restore = ChronosDBRestore::new(&name, spec);
        restore.labels_mut().extend(subject.site.members.labels.clone());
        upkeep.children.push(Child::new(&restore).once());
    }
    // Data that was adopted has lived on since it came from there, if it ever did.
    let is_fulfilled =
        subject.record.restored.contains(&identity(&name, source)) && subject.record.first_owner.is_none();
    if subject.cluster.is_some() && !is_fulfilled {
        let message = "the database already had data, so nothing was restored. To replace that data, create a \
                       ChronosDBRestore; otherwise remove spec.restoreFrom";
        upkeep.conditions.push(Condition::new(RESTORE_FROM_IGNORED, true, "HasData", message));
    }
    if let (None, Some(ended)) = (&subject.cluster, existing.filter(|it| it.phase().is_final())) {
        let cause = match ended.status.as_ref().and_then(|status| status.message.as_deref()) {
            Some(cause) if ended.phase() == RestorePhase::Failed => cause,
            _ => "the volumes into which it was restored are gone",
        };
        let message = format!("{cause}. Correct spec.restoreFrom, or delete ChronosDBRestore {name} to try again");
        upkeep.stall = Some(Health::stalled("RestoreFailed", message));
    }
}
