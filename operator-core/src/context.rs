//! What a controller can do to its own resource while it acts.

use crate::{Api, ApiError, Event, Failure, Kind, Meta, Patch};

/// What a step can use in addition to the caches.
pub struct Context<'a> {
    pub(crate) api: &'a Api,
    pub(crate) kind: &'a Kind,
    pub(crate) resource: &'a Meta,
}

impl Context<'_> {
    /// Records an Event on the resource.
    pub async fn publish(&self, event: Event) {
        event.publish(self.api, self.kind, self.resource).await;
    }

    /// Checks with the API server that the resource still exists and is not being deleted. Do so before adopting:
    /// an orphan that is given to a deleted owner is deleted too.
    pub async fn confirm_resource(&self) -> Result<(), Failure> {
        let text = self.api.get_text(self.kind, &self.resource.key).await?;
        match text.map(|text| Meta::parse(&text, "")).transpose()? {
            Some(live) if live.uid == self.resource.uid && !live.deleting => Ok(()),
            _ => Err(Failure::stale("the resource is being deleted")),
        }
    }

    /// Fails unless this replica is sure that it leads. Writes to the API server check that themselves; call this
    /// right before each change to anything else.
    pub fn confirm_leadership(&self) -> Result<(), ApiError> {
        self.api.write_deadline().map(drop)
    }

    /// Sets the resource's own replica count through `/scale`, unless the resource has changed since it was read.
    pub async fn scale(&self, replicas: u32) -> Result<(), Failure> {
        let metadata = serde_json::json!({"resourceVersion": self.resource.resource_version.to_string()});
        let patch = Patch::Merge(serde_json::json!({"metadata": metadata, "spec": {"replicas": replicas}}));
        self.api.patch(self.kind, &self.resource.key, "/scale", &patch).await?;
        Ok(())
    }

    /// The owner reference that makes the resource an object's controller.
    pub fn owner_reference(&self) -> serde_json::Value {
        serde_json::json!({
            "apiVersion": self.kind.api_version,
            "kind": self.kind.name,
            "name": &*self.resource.key.name,
            "uid": self.resource.uid,
            "controller": true,
            "blockOwnerDeletion": true,
        })
    }
}
