//! Renders the seed Job.

use std::time::Duration;

use k8s_openapi::api::{batch::v1::Job, core::v1::HostAlias};

use super::build::{Attempt, Content, Order, Previous};
use crate::{
    names::DATA_DIRECTORY,
    record::Slot,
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
    // Nothing in spec.backup may keep a database from starting.
    let site = Site { policy: Default::default(), ..site.clone() };
    job(
        Pod::new(&site, Component::Seed),
        name,
        &Placing::default(),
        Attempt { generation, serial: 0 },
        Content::Empty,
        None,
        None,
    )
}

/// `pod` has whatever `content` and `previous` need mounted.
pub fn job(
    mut pod: Pod<'_>,
    name: &str,
    placing: &Placing,
    attempt: Attempt,
    content: Content,
    previous: Option<Previous>,
    deadline: Option<Duration>,
) -> Job {
    let site = pod.site;
    let (names, slot) = (site.names(), placing.slot);
    let order = Order {
        attempt,
        peer_url: names.peer_url(slot),
        volume: pod.mount_claim("data", &names.claim(slot).name, DATA_DIRECTORY),
        scratch: pod.mount_scratch(),
        member: names.member(slot).name.to_string(),
        content,
        previous,
    };
    // A new volume is bound where its first pod runs, so this pod goes where a member may.
    pod.place(&site.member_placement);
    if let Some(node) = &placing.node {
        pod.pin_to(node);
    }
    // The engine resolves its peer URL when it founds a cluster, and the member's pod may not exist yet.
    pod.spec.host_aliases =
        Some(vec![HostAlias { ip: "127.0.0.1".into(), hostnames: Some(vec![names.member_host(slot)]) }]);
    pod.run_with_engine(&[Task::Seed], &order);
    pod.into_job(name, deadline)
}
