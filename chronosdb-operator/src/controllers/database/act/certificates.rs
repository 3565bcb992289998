//! Generates keys and certificates, and writes their Secrets.

use chrono::Utc;
use operator_core::{Event, Failure, Meta, Patch};
use serde_json::{Value, json};

use super::Actor;
use crate::{
    pki::{SecretUpdate, TargetSecret, secret},
    state::{labels, names::ROTATION_ANNOTATION, record::store::create_or_reclaim},
};

impl Actor<'_> {
    pub async fn write_certificates(&self, update: SecretUpdate, over: Option<Meta>) -> Result<(), Failure> {
        let secrets = &self.databases.caches.secrets;
        let files =
            update.fill(Utc::now()).map_err(|why| Failure::stalled("InvalidCA", why).during("issue a certificate"))?;
        let (key, rotation, owners) = match update.target {
            TargetSecret::Authorities { rotated_at } => (self.names.ca_secret(), rotated_at, None),
            TargetSecret::Leaves { staged_at } => (
                self.names.member_secret(),
                staged_at.map(|at| at.to_rfc3339()),
                Some([self.context.owner_reference()]),
            ),
        };
        let annotations = json!({ROTATION_ANNOTATION: rotation.unwrap_or_default()});
        match over {
            // Replacing all of the data drops the peer key of an earlier incarnation.
            Some(meta) => {
                let mut data = json!(secret::data_of(&files));
                data["$patch"] = "replace".into();
                let metadata =
                    json!({"resourceVersion": meta.resource_version.to_string(), "annotations": annotations});
                secrets.patch(&key, &Patch::Strategic(json!({"metadata": metadata, "data": data}))).await?;
            }
            None => {
                let labels = self.names.labels();
                let metadata = json!({"name": &*key.name, "labels": labels, "annotations": annotations, "ownerReferences": owners});
                let is_ours = |found: &Value| found["metadata"]["annotations"][ROTATION_ANNOTATION].is_string();
                let secret = labels::added(
                    &self.database.spec.labels,
                    json!({"metadata": metadata, "data": secret::data_of(&files)}),
                );
                create_or_reclaim(secrets, &self.names, &secret, is_ours).await?;
            }
        }
        if !update.notes.is_empty() {
            self.context.publish(Event::normal("RotatingCA", update.notes.join("; "))).await;
        }
        Ok(())
    }
}
