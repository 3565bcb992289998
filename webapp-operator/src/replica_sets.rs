//! Reads why a template's pods are rejected. The Deployment's own condition may still be about an earlier template.

use std::collections::BTreeMap;

use operator_core::{Api, ApiError, Key, Kind};

use crate::{
    names::{APP_LABEL, TEMPLATE},
    observed::Deployment,
};

const REPLICA_SETS: Kind = Kind::new("apps/v1", "ReplicaSet", "replicasets");

/// The API server's messages, by the hash of the template. This sends a list request.
pub(crate) async fn rejections(api: &Api, app: &Key) -> Result<BTreeMap<String, String>, ApiError> {
    // In the fields that are read here, a ReplicaSet is like a Deployment.
    let sets: Vec<Deployment> =
        api.find_labelled(&REPLICA_SETS, &app.namespace, &format!("{APP_LABEL}={}", app.name)).await?;
    let rejection = |set: &Deployment| Some((set.pod_annotation(TEMPLATE)?.into(), set.rejection()?.into()));
    Ok(sets.iter().filter_map(rejection).collect())
}
