//! Why a Job, StatefulSet or Deployment has no pod, in the API server's words.
//!
//! Their controllers report the cause only in Events, which are rate-limited and then show an old cause for minutes. So
//! the operator creates the pod in a dry run.

use k8s_openapi::api::core::v1::{Pod, PodTemplateSpec};
use kube::{Resource, api::ObjectMeta};
use operator_core::{Api, Key, Kind};

/// `None` if `owner`'s pod would be admitted under this name, or the API server does not say.
pub async fn of_pod(
    api: &Api,
    owner: &impl Resource<DynamicType = ()>,
    name: &str,
    template: &PodTemplateSpec,
) -> Option<String> {
    let metadata = ObjectMeta {
        name: Some(name.into()),
        owner_references: owner.controller_owner_ref(&()).map(|mut reference| {
            reference.block_owner_deletion = None;
            vec![reference]
        }),
        ..template.metadata.clone().unwrap_or_default()
    };
    let pod = Pod { metadata, spec: template.spec.clone(), status: None };
    let refusal = api.try_create(&Kind::of::<Pod>(), &Key::of(owner).namespace, &pod).await.err()?;
    matches!(refusal.code(), Some(400 | 403 | 422)).then(|| refusal.to_string())
}
