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

use super::{
    brief::Brief,
    find, prune,
    subject::{Cluster, Subject},
    take,
};
use crate::{
    api::destination::Destination,
    archive::archiver,
    engine::remote::Freshness,
    labels,
    names::{AGENT_PORT, CLIENT_PORT},
    record::Incarnation,
    store::{
        layout::BackupPath,
        manifest::{Origin, Trigger},
    },
    worker::{
        Task,
        pod::{Component, Pod, Site},
    },
};

const PRUNE_DEADLINE: Duration = Duration::from_secs(3600);
/// On the default claim: the size and class that it was created with.
pub(super) const REQUESTED: &str = "db.novacraft.com/requested";
/// On the default claim: how many bytes the operator last changed its request to.
pub(super) const RESIZED_TO: &str = "db.novacraft.com/resized-to";

/// Where one backup goes.
pub(super) struct Address {
    pub destination: Destination,
    pub path: BackupPath,
}

impl Address {
    pub(super) fn of(backup: &Brief) -> Option<Self> {
        Some(Self { destination: backup.status.destination.clone()?, path: backup.status.path.as_ref()?.parse().ok()? })
    }

    /// With the Secrets and the endpoint that the database has for that place now.
    pub(super) fn present(backup: &Brief, subject: &Subject) -> Option<Self> {
        Some(Self { destination: backup.destination([&subject.destination()])?, ..Self::of(backup)? })
    }
}

pub(super) fn backup(
    site: &Site,
    cluster: &Cluster,
    name: &str,
    backup: &Brief,
    to: &Address,
    deadline: Duration,
) -> Job {
    let mut pod = Pod::new(site, Component::Backup);
    let order = take::Order {
        remote: cluster.remote(&mut pod),
        // What a restore is about to replace is worth saving even without a quorum.
        freshness: if backup.trigger == Trigger::Restore { Freshness::BestEffort } else { Freshness::Quorum },
        store: pod.mount_destination(&to.destination),
        path: to.path.clone(),
        origin: Origin {
            namespace: site.namespace.clone(),
            database: site.database.clone(),
            name: backup.name.clone(),
            incarnation: cluster.incarnation.clone(),
            trigger: backup.trigger,
        },
        scratch: pod.mount_scratch(),
    };
    pod.run_with_engine(&[Task::Snapshot, Task::Verify], &order);
    pod.into_job(name, Some(deadline))
}

pub(super) fn find(site: &Site, name: &str, at: &Address) -> Job {
    let mut pod = Pod::new(site, Component::Prune);
    let order = find::Order { store: pod.mount_destination(&at.destination), path: at.path.clone() };
    pod.run(Task::Find, &order);
    pod.into_job(name, Some(PRUNE_DEADLINE))
}

pub(super) fn prune(
    site: &Site,
    name: &str,
    from: &Destination,
    backups: Vec<BackupPath>,
    histories: BTreeMap<Incarnation, Option<i64>>,
    kept: Vec<BackupPath>,
    moved: Vec<usize>,
) -> Job {
    let mut pod = Pod::new(site, Component::Prune);
    let order =
        prune::Order { store: pod.mount_destination(from), database: site.path(), backups, histories, kept, moved };
    pod.run(Task::Prune, &order);
    pod.into_job(name, Some(PRUNE_DEADLINE))
}

pub(super) fn archiver_name(database: &str) -> String {
    format!("{database}-archiver")
}

pub(super) fn archiver(subject: &Subject, cluster: &Cluster, image: &str) -> Deployment {
    let mut site = Site { agent_image: image.into(), ..subject.site.clone() };
    // One that the first release made took nothing from the members or the operator, and an upgrade does not restart it.
    let is_of_first_release = !subject.record.template.renewed && image == subject.record.agent_image;
    if is_of_first_release {
        (site.members.pod_labels, site.members.resources) = Default::default();
        site.policy.env.clone_from(&subject.own_env);
    }
    let mut pod = Pod::new(&site, Component::Archiver);
    let mut remote = cluster.remote(&mut pod);
    // The Service leads to a healthy member, and stays the same through scaling.
    remote.endpoints = vec![format!("https://{}:{CLIENT_PORT}", site.names().client_host())];
    let order = archiver::Order {
        remote,
        store: pod.mount_destination(&subject.destination()),
        database: site.path(),
        incarnation: cluster.incarnation.clone(),
        listen: (Ipv6Addr::UNSPECIFIED, AGENT_PORT).into(),
    };
    pod.run(Task::Archive, &order);
    for container in &mut pod.spec.containers {
        let port =
            ContainerPort { name: Some("state".into()), container_port: AGENT_PORT.into(), ..Default::default() };
        container.ports = Some(vec![port]);
        // Many clusters demand a probe of every container with a port.
        let tcp_socket = Some(TCPSocketAction { port: IntOrString::String("state".into()), host: None });
        container.readiness_probe =
            (!is_of_first_release).then(|| Probe { tcp_socket, period_seconds: Some(2), ..Probe::default() });
    }
    let match_labels = Some(Component::Archiver.selector(&site.database));
    Deployment {
        metadata: pod.metadata(&archiver_name(&site.database)),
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
pub(super) fn default_claim(subject: &Subject, destination: &Destination) -> PersistentVolumeClaim {
    let volume = destination.volume.clone().unwrap_or_default();
    let size = Quantity(volume.size.as_ref().unwrap_or(&subject.storage_size).as_str().into());
    let class = volume.storage_class_name.or_else(|| subject.storage_class.clone());
    let metadata = Pod::new(&subject.site, Component::Volume).metadata(&destination.claim(&subject.site.database));
    let mut annotations = labels::note(&subject.site.members.labels);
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
