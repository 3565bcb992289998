//! Reads an app's ReplicaSets, for what its Deployment does not say. Each function sends a list request.

use std::collections::BTreeMap;

use operator_core::{Api, ApiError, Key, Kind};
use serde_json::Value;

use crate::{
    names::{APP_LABEL, GUEST_OF, TEMPLATE},
    observed::Deployment,
};

const REPLICA_SETS: Kind = Kind::new("apps/v1", "ReplicaSet", "replicasets");

/// Why pods are rejected, by the hash of their template. The Deployment's own condition may be about an earlier one.
pub(crate) async fn rejections(api: &Api, app: &Key) -> Result<BTreeMap<String, String>, ApiError> {
    // In the fields that are read here, a ReplicaSet is like a Deployment.
    let sets: Vec<Deployment> =
        api.find_labelled(&REPLICA_SETS, &app.namespace, &format!("{APP_LABEL}={}", app.name)).await?;
    let rejection = |set: &Deployment| Some((set.pod_annotation(TEMPLATE)?.into(), set.rejection()?.into()));
    Ok(sets.iter().filter_map(rejection).collect())
}

/// The template of the ReplicaSet with the most ready pods, among those of another revision than `live`'s.
pub(crate) async fn earlier_template(api: &Api, app: &Key, live: &Deployment) -> Result<Option<Value>, ApiError> {
    let sets: Vec<Value> =
        api.find_labelled(&REPLICA_SETS, &app.namespace, &format!("{APP_LABEL}={}", app.name)).await?;
    let is_earlier = |set: &Value| {
        let annotations = &set["spec"]["template"]["metadata"]["annotations"];
        annotations[GUEST_OF].is_null()
            && annotations[TEMPLATE].as_str().is_some_and(|it| Some(it) != live.pod_annotation(TEMPLATE))
    };
    let ready = |set: &Value| set["status"]["readyReplicas"].as_u64();
    let serving = sets.into_iter().filter(|set| is_earlier(set) && ready(set).is_some()).max_by_key(ready);
    Ok(serving.map(|mut set| {
        let mut template = set["spec"]["template"].take();
        template["metadata"]["labels"]["pod-template-hash"] = Value::Null;
        template
    }))
}
