//! Carries out the steps of a ChronosDBRestore's plan.

use chronosdb_api::ChronosDBRestore;
use operator_core::{Context, Failure, Key};

use super::{context::Restores, plan::Step};
use crate::state::names::Names;

impl Restores {
    pub async fn act(&self, restore: &ChronosDBRestore, step: Step, context: &Context<'_>) -> Result<(), Failure> {
        let names = Names(Key::of(restore).sibling(&restore.spec.database));
        match step {
            Step::Request(backup) => self.caches.request(names.namespace(), &backup).await,
            Step::RunAgain(job) => Ok(self.caches.job_cache.discard(&names.0.sibling(&job)).await?),
            Step::Remember(outcome) => outcome.write(&self.caches.restores, restore).await,
            Step::Record(record) => {
                // Deleting a restore calls it off, up to its commit.
                context.confirm_resource().await?;
                self.caches.records.write(&names, &record).await
            }
        }
    }
}
