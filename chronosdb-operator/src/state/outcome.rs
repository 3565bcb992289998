//! How a backup or a restore ended. It is kept in an annotation, since tools that recreate objects keep annotations but
//! drop the status.

use chronosdb_api::{ChronosDBRestore, restore::RestoreStatus};
use kube::{Resource, ResourceExt};
use operator_core::{Cache, Failure, Key, Patch, Summary, digest};
use serde::{Deserialize, Serialize, de::DeserializeOwned};
use serde_json::json;

const ANNOTATION: &str = "db.novacraft.com/outcome";

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Outcome<Status> {
    /// A digest of the name and the spec, so that a copy under another name counts as a new request.
    of: String,
    pub status: Status,
    /// The outcome is also in the database's record, or does not need to be.
    pub recorded: bool,
}

impl<Status: Serialize + DeserializeOwned> Outcome<Status> {
    pub fn new(resource: &impl Resource, spec: &impl Serialize, status: Status, recorded: bool) -> Self {
        Self { of: digest(&(resource.name_any(), spec)), status, recorded }
    }

    pub fn read(resource: &impl Resource, spec: &impl Serialize) -> Option<Self> {
        let outcome: Self = serde_json::from_str(resource.annotations().get(ANNOTATION)?).ok()?;
        (outcome.of == digest(&(resource.name_any(), spec))).then_some(outcome)
    }

    pub fn annotation(&self) -> serde_json::Result<(String, String)> {
        Ok((ANNOTATION.into(), serde_json::to_string(self)?))
    }

    pub async fn write<S: Summary>(&self, cache: &Cache<S>, resource: &impl Resource) -> Result<(), Failure> {
        let (name, text) = self.annotation()?;
        let patch = Patch::Merge(json!({"metadata": {"uid": resource.uid(), "annotations": {name: text}}}));
        cache.patch(&Key::of(resource), &patch).await?;
        Ok(())
    }
}

/// What a restore's status and its outcome annotation say together.
pub trait RestoreOutcome {
    /// Whether it has ended, and its outcome has been recorded.
    fn is_settled(&self) -> bool;
    /// Whether it has ended, also if it was created again and lost its status.
    fn has_ended(&self) -> bool;
}

impl RestoreOutcome for ChronosDBRestore {
    fn is_settled(&self) -> bool {
        self.phase().is_final() && Outcome::<RestoreStatus>::read(self, &self.spec).is_some_and(|it| it.recorded)
    }

    fn has_ended(&self) -> bool {
        self.phase().is_final() || Outcome::<RestoreStatus>::read(self, &self.spec).is_some()
    }
}
