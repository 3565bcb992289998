//! Renders the Jobs that work on a member's volume.

use std::{path::PathBuf, time::Duration};

use chronosdb_etcd::Incarnation;
use chronosdb_protocol::{
    Ordinal,
    jobs::{
        inspect::InspectArgs,
        seed::{PreviousCluster, SeedArgs, SeedAttempt, SeedSource},
    },
    pod::DATA_DIRECTORY,
};
use k8s_openapi::api::{
    batch::v1::Job,
    core::v1::{HostAlias, Toleration},
};

use crate::render::{
    pod_config::PodConfig,
    worker::{Component, WorkerPod},
};

/// Which member's volume is seeded.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct SeedTarget {
    pub ordinal: Ordinal,
    /// Where the member's pod is: a ReadWriteOnce volume can be shared only there.
    pub node: Option<String>,
}

/// The Job that bootstraps a new database on the volume of its first member. It has no deadline.
pub fn bootstrap_job(pod_config: &PodConfig, name: &str, generation: u32) -> Job {
    let pod_config = pod_config.clone().without_backup_settings();
    let mut pod = WorkerPod::new(&pod_config, Component::Seed);
    pod.options = pod_config.seed_options();
    seed_job(
        pod,
        name,
        &SeedTarget::default(),
        SeedAttempt { id: name.into(), generation, serial: 0 },
        SeedSource::Empty,
        None,
        None,
    )
}

/// `pod` has whatever `content` and `previous` need mounted.
pub fn seed_job(
    mut pod: WorkerPod<'_>,
    name: &str,
    seed_target: &SeedTarget,
    attempt: SeedAttempt,
    content: SeedSource,
    mut previous: Option<PreviousCluster>,
    deadline: Option<Duration>,
) -> Job {
    let pod_config = pod.pod_config;
    let (names, ordinal) = (pod_config.names(), seed_target.ordinal);
    // The host alias below would point a member's full name at this pod itself. Short names still reach the members,
    // through the pod's DNS search path.
    if let Some(PreviousCluster { remote, .. }) = &mut previous {
        let suffix = format!(".{}.svc:", names.namespace());
        remote.endpoints.iter_mut().for_each(|endpoint| *endpoint = endpoint.replace(&suffix, ":"));
        remote.server_name = Some(names.addresses().client_host());
    }
    let args = SeedArgs {
        attempt,
        peer_url: names.addresses().peer_url(ordinal),
        volume: mount_member_volume(&mut pod, seed_target, content.is_on_volume()),
        scratch: pod.mount_scratch(),
        member: names.member(ordinal).name.to_string(),
        content,
        previous,
        enable_auth: pod_config.has_auth,
    };
    // etcd resolves its peer URL when it starts a new cluster, and the member's pod may not exist yet.
    pod.spec.host_aliases =
        Some(vec![HostAlias { ip: "127.0.0.1".into(), hostnames: Some(vec![names.addresses().member_host(ordinal)]) }]);
    pod.run(&args);
    pod.into_job(name, deadline)
}

pub fn inspect_job(
    pod_config: &PodConfig,
    name: &str,
    seed_target: &SeedTarget,
    incarnation: Option<Incarnation>,
    deadline: Duration,
) -> Job {
    let mut pod = WorkerPod::new(pod_config, Component::Seed);
    let volume = mount_member_volume(&mut pod, seed_target, true);
    let args = InspectArgs { volume, scratch: pod.mount_scratch(), incarnation };
    pod.run(&args);
    pod.into_job(name, Some(deadline))
}

fn mount_member_volume(pod: &mut WorkerPod<'_>, seed_target: &SeedTarget, is_source: bool) -> PathBuf {
    let pod_config = pod.pod_config;
    // A new volume is bound where its first pod runs, so this pod must run where a member may.
    pod.place_as_member();
    if let Some(node) = &seed_target.node {
        pod.pin_to(node);
    }
    // The last copy of the data may be on a node that is being drained.
    if is_source || seed_target.node.is_some() {
        let cordon = Toleration {
            key: Some("node.kubernetes.io/unschedulable".into()),
            operator: Some("Exists".into()),
            ..Toleration::default()
        };
        pod.spec.tolerations.get_or_insert_default().push(cordon);
    }
    pod.mount_claim("data", &pod_config.names().claim(seed_target.ordinal).name, DATA_DIRECTORY)
}
