//! Why the pods of a template are refused. A Deployment keeps the first refusal that it met, of whichever template.

use std::collections::BTreeMap;

use operator_core::{Api, ApiError, Key, Kind};

use crate::observed::{APP_LABEL, Deployment, TEMPLATE};

const REPLICA_SETS: Kind = Kind::new("apps/v1", "ReplicaSet", "replicasets");

/// The API server's words, by the hash of the template. This lists ReplicaSets, so ask only after a refusal.
pub(crate) async fn rejections(api: &Api, app: &Key) -> Result<BTreeMap<String, String>, ApiError> {
    // In the fields that are read here, a ReplicaSet is like a Deployment.
    let sets: Vec<Deployment> =
        api.find_labelled(&REPLICA_SETS, &app.namespace, &format!("{APP_LABEL}={}", app.name)).await?;
    let rejection = |set: &Deployment| Some((set.pod_annotation(TEMPLATE)?.into(), set.rejection()?.into()));
    Ok(sets.iter().filter_map(rejection).collect())
}
