//! The claim that holds backups when the spec names no destination.

use chronosdb_api::{database::Storage, destination::Destination};
use k8s_openapi::{
    api::core::v1::{PersistentVolumeClaim, PersistentVolumeClaimSpec, VolumeResourceRequirements},
    apimachinery::pkg::{api::resource::Quantity, apis::meta::v1::ObjectMeta},
};

use super::{
    pod_config::PodConfig,
    worker::{Component, WorkerPod},
};
use crate::state::labels;

/// On the default claim: the size and class that it was created with.
pub const REQUESTED: &str = "db.novacraft.com/requested";
/// On the default claim: how many bytes the operator last changed its request to.
pub const RESIZED_TO: &str = "db.novacraft.com/resized-to";

/// The claim has no owner, so it outlives the database.
pub fn default_claim(pod_config: &PodConfig, storage: &Storage, destination: &Destination) -> PersistentVolumeClaim {
    let volume = destination.volume.clone().unwrap_or_default();
    let size = Quantity(volume.size.as_ref().unwrap_or(&storage.size).as_str().into());
    let class = volume.storage_class_name.or_else(|| storage.storage_class_name.clone());
    let metadata = WorkerPod::new(pod_config, Component::Volume).metadata(&destination.claim(&pod_config.database));
    let mut annotations = labels::note(&pod_config.members.labels);
    annotations.insert(REQUESTED.into(), operator_core::digest(&(&size, &class)));
    PersistentVolumeClaim {
        metadata: ObjectMeta { annotations: Some(annotations), ..metadata },
        spec: Some(PersistentVolumeClaimSpec {
            access_modes: Some(vec!["ReadWriteOnce".into()]),
            resources: Some(VolumeResourceRequirements {
                requests: Some([("storage".into(), size)].into()),
                limits: None,
            }),
            storage_class_name: class,
            ..PersistentVolumeClaimSpec::default()
        }),
        status: None,
    }
}
