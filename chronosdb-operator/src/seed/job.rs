//! Renders the Jobs that work on a member's volume.

use std::{path::PathBuf, time::Duration};

use k8s_openapi::api::{
    batch::v1::Job,
    core::v1::{HostAlias, Toleration},
};

use super::{
    build::{Attempt, Content, Order, Previous},
    inspect,
};
use crate::{
    names::DATA_DIRECTORY,
    record::{Incarnation, Slot},
    worker::{
        Task,
        pod::{Component, Pod, Site},
    },
};

/// Which member's volume is seeded.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Placing {
    pub slot: Slot,
    /// Where the member's pod is: a ReadWriteOnce volume can be shared only there.
    pub node: Option<String>,
}

/// The Job that bootstraps a new database on the volume of its first member. It has no deadline.
pub fn empty_job(site: &Site, name: &str, generation: u32) -> Job {
    let site = site.clone().without_backup_settings();
    let mut pod = Pod::new(&site, Component::Seed);
    pod.profile = site.seed_profile();
    job(pod, name, &Placing::default(), Attempt { id: name.into(), generation, serial: 0 }, Content::Empty, None, None)
}

/// `pod` has whatever `content` and `previous` need mounted.
pub fn job(
    mut pod: Pod<'_>,
    name: &str,
    placing: &Placing,
    attempt: Attempt,
    content: Content,
    mut previous: Option<Previous>,
    deadline: Option<Duration>,
) -> Job {
    let site = pod.site;
    let (names, slot) = (site.names(), placing.slot);
    // The alias below would lead to this pod itself. Shorter names lead to the members, by the pod's search path.
    if let Some(Previous { remote, .. }) = &mut previous {
        let suffix = format!(".{}.svc:", names.namespace());
        remote.endpoints.iter_mut().for_each(|endpoint| *endpoint = endpoint.replace(&suffix, ":"));
        remote.server_name = Some(names.client_host());
    }
    let order = Order {
        attempt,
        peer_url: names.peer_url(slot),
        volume: mount_member_volume(&mut pod, placing, content.is_on_volume()),
        scratch: pod.mount_scratch(),
        member: names.member(slot).name.to_string(),
        content,
        previous,
    };
    // The engine resolves its peer URL when it founds a cluster, and the member's pod may not exist yet.
    pod.spec.host_aliases =
        Some(vec![HostAlias { ip: "127.0.0.1".into(), hostnames: Some(vec![names.member_host(slot)]) }]);
    pod.run_with_engine(&[Task::Seed], &order);
    pod.into_job(name, deadline)
}

pub fn inspect_job(
    site: &Site,
    name: &str,
    placing: &Placing,
    incarnation: Option<Incarnation>,
    deadline: Duration,
) -> Job {
    let mut pod = Pod::new(site, Component::Seed);
    let volume = mount_member_volume(&mut pod, placing, true);
    let order = inspect::Order { volume, scratch: pod.mount_scratch(), incarnation };
    pod.run_with_engine(&[Task::Inspect], &order);
    pod.into_job(name, Some(deadline))
}

fn mount_member_volume(pod: &mut Pod<'_>, placing: &Placing, is_source: bool) -> PathBuf {
    let site = pod.site;
    // A new volume is bound where its first pod runs, so this pod goes where a member may.
    pod.place_as_member();
    if let Some(node) = &placing.node {
        pod.pin_to(node);
    }
    // The last copy of the data may be on a node that is being drained.
    if is_source || placing.node.is_some() {
        let cordon = Toleration {
            key: Some("node.kubernetes.io/unschedulable".into()),
            operator: Some("Exists".into()),
            ..Toleration::default()
        };
        pod.spec.tolerations.get_or_insert_default().push(cordon);
    }
    pod.mount_claim("data", &site.names().claim(placing.slot).name, DATA_DIRECTORY)
}
