//! Carries out the steps of a ChronosDBBackup's plan.

use chronosdb_api::ChronosDBBackup;
use operator_core::{Failure, Key, Patch};
use serde_json::json;

use super::{
    context::{Backups, entry},
    plan::Step,
};
use crate::state::{backup_summary::NO_HEALTHY_MEMBER_ANNOTATION, names::Names};

impl Backups {
    pub async fn act(&self, backup: &ChronosDBBackup, step: Step) -> Result<(), Failure> {
        let names = Names(Key::of(backup).sibling(&backup.spec.database));
        match step {
            Step::TakeSlot => self.job_slots.take(&entry(backup)),
            Step::ReleaseSlot => self.job_slots.release(&Key::of(backup)),
            Step::CreateClaim(claim) => self.caches.create_claim(names.namespace(), &claim).await?,
            Step::Record(record) => self.caches.records.write(&names, &record).await?,
            Step::MarkNoHealthyMember => {
                let mark = json!({"metadata": {"uid": backup.metadata.uid, "annotations": {NO_HEALTHY_MEMBER_ANNOTATION: "true"}}});
                self.resources.patch(&Key::of(backup), &Patch::Merge(mark)).await?;
            }
            Step::Remember(outcome) => outcome.write(&self.caches.backups, backup).await?,
        }
        Ok(())
    }
}
