//! Asks the API server whether it would admit a member's pod.

use chronosdb_protocol::Ordinal;
use k8s_openapi::api::{
    apps::v1::StatefulSet,
    core::v1::{PersistentVolumeClaimVolumeSource, PodTemplateSpec, Volume},
};
use kube::api::ObjectMeta;

use crate::{
    controllers::{database::context::Databases, shared::dry_run},
    lifecycle::{View, queries},
    render::member::DATA_VOLUME,
    state::names::Names,
};

impl Databases {
    /// Why the API server would refuse the first pod that the StatefulSet lacks.
    pub async fn pod_refusal(&self, view: &View<'_>) -> Option<String> {
        let ordinal = queries::missing_pod(view)?;
        let names = &view.desired.names;
        let set = self.stateful_set(view)?;
        dry_run::of_pod(&self.caches.api, &set, &names.member(ordinal).name, &template(&set, names, ordinal)?).await
    }

    /// Why the API server would refuse the replacement of an outdated pod, if the changed template is the cause.
    pub async fn change_refusal(&self, view: &View<'_>) -> Option<String> {
        let ordinal = queries::pod_to_replace(view)?;
        let (names, set) = (&view.desired.names, self.stateful_set(view)?);
        let key = names.member(ordinal);
        // The present pod counts against a quota until it has gone.
        let ask = async |template| {
            dry_run::of_pod(&self.caches.api, &set, &key.name, &template)
                .await
                .filter(|it| !it.contains("exceeded quota"))
        };
        let refusal = ask(template(&set, names, ordinal)?).await?;
        // Try the present pod too: a rule about who may create pods refuses the operator every pod, yet does not stop
        // the StatefulSet.
        let mut present: PodTemplateSpec = self.caches.pods.get(&key)?.decode().ok()?;
        let ObjectMeta { labels, annotations, .. } = present.metadata.take()?;
        present.metadata = Some(ObjectMeta { labels, annotations, ..ObjectMeta::default() });
        ask(present).await.is_none().then_some(refusal)
    }

    fn stateful_set(&self, view: &View<'_>) -> Option<StatefulSet> {
        self.sets.get(&view.desired.names.0)?.decode().ok()
    }
}

/// The pod template, with the data volume that the StatefulSet controller adds.
fn template(set: &StatefulSet, names: &Names, ordinal: Ordinal) -> Option<PodTemplateSpec> {
    let mut template = set.spec.as_ref()?.template.clone();
    let claim =
        PersistentVolumeClaimVolumeSource { claim_name: names.claim(ordinal).name.to_string(), read_only: None };
    let data = Volume { name: DATA_VOLUME.into(), persistent_volume_claim: Some(claim), ..Volume::default() };
    template.spec.as_mut()?.volumes.get_or_insert_default().insert(0, data);
    Some(template)
}
