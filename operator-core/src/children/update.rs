//! Changes a child of ours with a server-side apply, also where a plain one would fail or leave fields behind.

use serde_json::{Value, json};

use super::{
    duplicates,
    managers::{self, Takeover},
    repair,
};
use crate::{Api, ApiError, Cache, Failure, Key, Object, Patch};

/// Holds the hash of what was applied last. Comparing fields alone would miss those that a plan no longer names.
pub(super) const APPLIED: &str = "novacraft.com/applied";
/// Marks a child that has fields written by [`direct_writer`]. The next apply removes the mark.
pub(super) const WRITTEN_DIRECTLY: &str = "novacraft.com/written-directly";
/// Marks a child that was adopted, and whose former managers still hold their fields. The next apply removes the mark.
pub(super) const ADOPTED: &str = "novacraft.com/adopted";

pub(super) struct Update<'a> {
    pub(super) api: &'a Api,
    pub(super) cache: &'a Cache,
    pub(super) live: &'a Object,
    /// `live`, decoded.
    pub(super) found: &'a Value,
    /// Whether the child is known to have matched an earlier plan.
    pub(super) existed: bool,
}

pub(super) struct Written {
    pub(super) object: Object,
    /// Whether somebody else had caused the difference, and not a new plan.
    pub(super) was_drift: bool,
}

impl Update<'_> {
    pub(super) async fn write(&self, desired: Value) -> Result<Written, Failure> {
        let mut was_drift = applied(self.found) == applied(&desired);
        let marks = &self.found["metadata"]["annotations"];
        if marks[ADOPTED].is_string() {
            self.merge_field_managers(Takeover::FormerManagers).await?;
        } else if marks[WRITTEN_DIRECTLY].is_string() {
            self.merge_field_managers(Takeover::OwnWrites).await?;
        }
        let mut distinct = desired.clone();
        // `kubectl rollout undo` puts an earlier hash back too, which looks like a new plan. Only its writer tells.
        let may_be_undone = self.existed && !was_drift;
        if duplicates::remove(&mut distinct["spec"]) {
            if may_be_undone {
                let unforced = self.api.try_apply(self.cache.kind(), self.key(), &distinct, false).await;
                was_drift = unforced.is_err_and(|error| is_undone(&error));
            }
            return Ok(Written { object: self.write_with_duplicates(&desired, distinct).await?, was_drift });
        }
        if may_be_undone {
            match self.api.apply_unforced(self.cache.kind(), self.key(), &distinct).await {
                Ok(object) => return Ok(Written { object: self.cache.record_write(&object)?, was_drift }),
                Err(error) if matches!(error.code(), Some(409 | 422)) => was_drift = is_undone(&error),
                Err(error) => return Err(error.into()),
            }
        }
        Ok(Written { object: self.apply(desired).await?, was_drift })
    }

    async fn apply(&self, desired: Value) -> Result<Object, Failure> {
        let apply = Patch::Apply(desired.clone());
        match self.cache.patch(self.key(), &apply).await {
            // An apply is merged with what others wrote. The result can be invalid although the plan is valid: two
            // ports with one name, or a probe with two handlers.
            Err(error) if error.code() == Some(422) => {
                let is_new = applied(self.found) != applied(&desired);
                if is_new && self.api.is_invalid(self.cache.kind(), &self.key().namespace, &desired).await? {
                    return Err(error.into());
                }
                let latest = self.cache.get(self.key()).filter(|latest| latest.meta.uid == self.live.meta.uid);
                let found: Value = latest.as_deref().unwrap_or(self.live).decode()?;
                let spec = repair::overwrite(&desired["spec"], &found["spec"]).ok_or(error)?;
                let version = &found["metadata"]["resourceVersion"];
                let metadata = json!({"resourceVersion": version, "annotations": {WRITTEN_DIRECTLY: ""}});
                self.write_directly(&Patch::Merge(json!({"metadata": metadata, "spec": spec}))).await?;
                self.merge_field_managers(Takeover::OwnWrites).await?;
                Ok(self.cache.patch(self.key(), &apply).await?)
            }
            other => Ok(other?),
        }
    }

    /// Has the API server merge in a dry run, and stores the result with the duplicates in it.
    async fn write_with_duplicates(&self, desired: &Value, mut distinct: Value) -> Result<Object, Failure> {
        distinct["metadata"]["annotations"][WRITTEN_DIRECTLY] = "".into();
        let mut merged = self.api.try_apply(self.cache.kind(), self.key(), &distinct, true).await?;
        duplicates::restore(&mut merged["spec"], &desired["spec"]);
        // The metadata holds the resource version that was merged with.
        let replace = |part| json!({"op": "replace", "path": format!("/{part}"), "value": merged[part]});
        self.write_directly(&Patch::Json(["metadata", "spec"].map(replace).into())).await
    }

    async fn write_directly(&self, patch: &Patch) -> Result<Object, Failure> {
        Ok(self.cache.record_write(&direct_writer(self.api).patch(self.cache.kind(), self.key(), "", patch).await?)?)
    }

    /// Lets the next apply remove fields that were written otherwise. The cache has no `managedFields`, so this reads.
    async fn merge_field_managers(&self, takeover: Takeover) -> Result<(), Failure> {
        let live: Value = self.api.get(self.cache.kind(), self.key()).await?.unwrap_or_default();
        if let Some(entries) = managers::merge_into_applied(self.api.operator(), &live, takeover) {
            let metadata = json!({"resourceVersion": live["metadata"]["resourceVersion"], "managedFields": entries});
            self.cache.patch(self.key(), &Patch::Merge(json!({"metadata": metadata}))).await?;
        }
        Ok(())
    }

    fn key(&self) -> &Key {
        &self.live.meta.key
    }
}

/// Whether an unforced apply has failed because somebody else wrote the hash.
fn is_undone(error: &ApiError) -> bool {
    error.code() == Some(409) && error.to_string().contains(APPLIED)
}

pub(super) fn direct_writer(api: &Api) -> Api {
    api.writing_as(&managers::direct_writer(api.operator()))
}

pub(super) fn applied(object: &Value) -> &Value {
    &object["metadata"]["annotations"][APPLIED]
}
