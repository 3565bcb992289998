//! Renders what backups need in the cluster: their Jobs, the archiver and the default volume.

use std::{collections::BTreeMap, net::Ipv6Addr, time::Duration};

use k8s_openapi::{
    api::{
        apps::v1::{Deployment, DeploymentSpec, DeploymentStrategy},
        batch::v1::Job,
        core::v1::{
            ContainerPort, PersistentVolumeClaim, PersistentVolumeClaimSpec, Probe, TCPSocketAction,
            VolumeResourceRequirements,
        },
    },
    apimachinery::pkg::{
        api::resource::Quantity,
        apis::meta::v1::{LabelSelector, ObjectMeta},
        util::intstr::IntOrString,
    },
};

use super::{brief::BackupSummary, find::FindArgs, prune::PruneArgs, subject::ClusterInfo, take::BackupArgs};
use crate::{
    api::{database::Storage, destination::Destination},
    archive::archiver::ArchiveArgs,
    engine::remote::Freshness,
    labels,
    names::{AGENT_PORT, CLIENT_PORT},
    record::Incarnation,
    store::{
        layout::BackupPath,
        manifest::{BackupOrigin, Trigger},
    },
    worker::{
        Task,
        pod::{Component, PodConfig, WorkerPod},
    },
};

const PRUNE_DEADLINE: Duration = Duration::from_secs(3600);
/// On the default claim: the size and class that it was created with.
pub const REQUESTED: &str = "db.novacraft.com/requested";
/// On the default claim: how many bytes the operator last changed its request to.
pub const RESIZED_TO: &str = "db.novacraft.com/resized-to";

/// Where one backup goes.
pub struct BackupAddress {
    pub destination: Destination,
    pub path: BackupPath,
}

impl BackupAddress {
    pub fn of(backup: &BackupSummary) -> Option<Self> {
        Some(Self { destination: backup.status.destination.clone()?, path: backup.status.path.as_ref()?.parse().ok()? })
    }

    /// With the Secrets and the endpoint that the database's `present` destination has for that place.
    pub fn present(backup: &BackupSummary, present: &Destination) -> Option<Self> {
        Some(Self { destination: backup.destination([present])?, ..Self::of(backup)? })
    }
}

pub fn backup(
    pod_config: &PodConfig,
    cluster: &ClusterInfo,
    name: &str,
    origin: BackupOrigin,
    to: &BackupAddress,
    deadline: Duration,
) -> Job {
    let mut pod = WorkerPod::new(pod_config, Component::Backup);
    let args = BackupArgs {
        remote: pod.connect_to(cluster),
        // What a restore is about to replace is worth saving even without a quorum.
        freshness: if origin.trigger == Trigger::Restore { Freshness::BestEffort } else { Freshness::Quorum },
        store: pod.mount_destination(&to.destination),
        path: to.path.clone(),
        origin,
        scratch: pod.mount_scratch(),
    };
    pod.run_with_engine(&[Task::Snapshot, Task::Verify], &args);
    pod.into_job(name, Some(deadline))
}

pub fn find(pod_config: &PodConfig, name: &str, at: &BackupAddress) -> Job {
    let mut pod = WorkerPod::new(pod_config, Component::Prune);
    let args = FindArgs { store: pod.mount_destination(&at.destination), path: at.path.clone() };
    pod.run(Task::Find, &args);
    pod.into_job(name, Some(PRUNE_DEADLINE))
}

pub fn prune(
    pod_config: &PodConfig,
    name: &str,
    from: &Destination,
    backups: Vec<BackupPath>,
    histories: BTreeMap<Incarnation, Option<i64>>,
    kept: Vec<BackupPath>,
    moved: Vec<usize>,
) -> Job {
    let mut pod = WorkerPod::new(pod_config, Component::Prune);
    let args =
        PruneArgs { store: pod.mount_destination(from), database: pod_config.path(), backups, histories, kept, moved };
    pod.run(Task::Prune, &args);
    pod.into_job(name, Some(PRUNE_DEADLINE))
}

pub fn archiver_name(database: &str) -> String {
    format!("{database}-archiver")
}

/// `has_probe` is false for an archiver that must stay as the first release made it.
pub fn archiver(pod_config: &PodConfig, cluster: &ClusterInfo, has_probe: bool) -> Deployment {
    let mut pod = WorkerPod::new(pod_config, Component::Archiver);
    let mut remote = pod.connect_to(cluster);
    // The Service leads to a healthy member, and stays the same through scaling.
    remote.endpoints = vec![format!("https://{}:{CLIENT_PORT}", pod_config.names().addresses().client_host())];
    let args = ArchiveArgs {
        remote,
        store: pod.mount_destination(&pod_config.policy.destination.clone().unwrap_or_default()),
        database: pod_config.path(),
        incarnation: cluster.incarnation.clone(),
        listen: (Ipv6Addr::UNSPECIFIED, AGENT_PORT).into(),
    };
    pod.run(Task::Archive, &args);
    for container in &mut pod.spec.containers {
        let port =
            ContainerPort { name: Some("state".into()), container_port: AGENT_PORT.into(), ..Default::default() };
        container.ports = Some(vec![port]);
        // Many clusters demand a probe of every container with a port.
        let tcp_socket = Some(TCPSocketAction { port: IntOrString::String("state".into()), host: None });
        container.readiness_probe =
            has_probe.then(|| Probe { tcp_socket, period_seconds: Some(2), ..Probe::default() });
    }
    let match_labels = Some(Component::Archiver.selector(&pod_config.database));
    Deployment {
        metadata: pod.metadata(&archiver_name(&pod_config.database)),
        spec: Some(DeploymentSpec {
            replicas: Some(1),
            revision_history_limit: Some(0),
            selector: LabelSelector { match_labels, match_expressions: None },
            strategy: Some(DeploymentStrategy { type_: Some("Recreate".into()), rolling_update: None }),
            template: pod.into_template(),
            ..DeploymentSpec::default()
        }),
        status: None,
    }
}

/// It has no owner, and the operator never deletes it.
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
