//! Renders a restore's seed Job and, for a backup on a volume, the pod that serves it.

use std::{net::Ipv6Addr, time::Duration};

use k8s_openapi::api::core::v1::{Service, ServicePort, ServiceSpec};
use kube::ResourceExt;
use operator_core::Child;

use super::source::Located;
use crate::{
    api::restore::ChronosDBRestore,
    backup::subject::Subject,
    names::VOLUME_SERVER_PORT,
    record::{SeedTarget, Slot},
    seed::{
        self, Placing,
        build::{Attempt, Content, Previous},
    },
    store::{Access, served},
    worker::{
        Task,
        pod::{Component, Pod, Site, child_name},
    },
};

const RESTORE_LABEL: &str = "db.novacraft.com/restore-uid";

/// The name of something that belongs to this very restore.
pub(super) fn name(restore: &ChronosDBRestore, role: &str) -> String {
    child_name(&restore.name_any(), &restore.uid().unwrap_or_default(), role)
}

pub(super) fn inspection_name(restore: &ChronosDBRestore, slot: Slot) -> String {
    name(restore, &format!("inspect-{slot}"))
}

pub(super) fn children(
    restore: &ChronosDBRestore,
    subject: &Subject,
    source: Located,
    target: &SeedTarget,
    placing: &Placing,
    deadline: Duration,
) -> Vec<Child> {
    let (site, mut children) = (&subject.site, Vec::new());
    let mut pod = Pod::new(site, Component::Seed);
    let quota = Some(subject.record.settings.quota_bytes);
    let from = source.destination().cloned();
    let content = match source {
        Located::Survivor => Content::Survivor { directory: target.directory.clone() },
        Located::SetAside(name) => Content::SetAside(name),
        Located::Stored { destination, scope, target } if destination.s3.is_some() => {
            Content::Stored { store: pod.mount_destination(&destination), scope, target, quota }
        }
        // The backup's volume and the member's may each be tied to another node.
        Located::Stored { destination, scope, target } => {
            children.extend(server(restore, subject, &destination.claim(&site.database), deadline));
            let url = format!("https://{}.{}.svc:{VOLUME_SERVER_PORT}", service_name(site), site.namespace);
            Content::Stored { store: Access::Served { url, tls: pod.mount_client_tls() }, scope, target, quota }
        }
    };
    let cluster = subject.cluster.as_ref();
    let previous = cluster.map(|cluster| Previous {
        remote: cluster.remote(&mut pod),
        incarnation: Some(cluster.incarnation.clone()),
        revision: cluster.first_revision,
        auth_enabled: subject.record.auth_since.is_some(),
    });
    let before = subject.record.incarnation().max(target.directory.as_ref());
    let generation = before.map_or(1, |before| before.generation().saturating_add(1));
    let job = seed::job(
        pod,
        &name(restore, "seed"),
        placing,
        Attempt { id: restore.uid().unwrap_or_default(), generation, serial: subject.record.serial },
        content,
        previous,
        Some(deadline),
    );
    children.push(Child::new(&subject.stamp(job, from.as_ref())).once());
    children
}

/// The members' certificate has this name too.
fn service_name(site: &Site) -> String {
    format!("{}-backups", site.database)
}

fn server(restore: &ChronosDBRestore, subject: &Subject, claim: &str, deadline: Duration) -> [Child; 2] {
    let site = &subject.site;
    let mut pod = Pod::new(site, Component::Volume);
    let order = served::Order {
        directory: pod.mount_backup_volume(claim),
        listen: (Ipv6Addr::UNSPECIFIED, VOLUME_SERVER_PORT).into(),
        tls: pod.mount_server_tls(),
    };
    pod.run(Task::Serve, &order);
    let label = (RESTORE_LABEL.to_owned(), restore.uid().unwrap_or_default());
    let service = Service {
        metadata: pod.metadata(&service_name(site)),
        spec: Some(ServiceSpec {
            selector: Some([label.clone()].into()),
            ports: Some(vec![ServicePort { port: VOLUME_SERVER_PORT.into(), ..ServicePort::default() }]),
            ..ServiceSpec::default()
        }),
        status: None,
    };
    pod.labels.extend([label]);
    let job = subject.stamp(pod.into_job(&name(restore, "serve"), Some(deadline)), None);
    [Child::new(&service), Child::new(&job).once()]
}
