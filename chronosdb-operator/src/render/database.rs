//! The objects that a database is made of, rendered from its record.

use std::collections::BTreeSet;

use chronosdb_api::{ChronosDB, database::Storage};
use chronosdb_etcd::ports::{CLIENT_PORT, METRICS_PORT, PEER_PORT};
use chronosdb_protocol::{
    pod::{AGENT_PORT, PLAINTEXT_PORT, VOLUME_SERVER_PORT},
    tls_files::TlsFiles,
};
use k8s_openapi::api::{
    apps::v1::StatefulSet,
    core::v1::{PersistentVolumeClaim, Secret, Service},
    networking::v1::NetworkPolicy,
    policy::v1::PodDisruptionBudget,
};
use operator_core::{Child, Key, Kind};
use serde_json::{Value, json};

use super::{
    member::{self, merged, selector},
    worker::Component,
};
use crate::{
    config::Config,
    lifecycle::View,
    pki::secret,
    state::{
        labels::{self, StringMap},
        names::{CLASS_ANNOTATION, COMPONENT_LABEL, DATABASE_LABEL, INCARNATION_LABEL, Names, OPERATOR, SERVING_LABEL},
        prune_protection,
        record::Record,
    },
};

/// `None` while there are no certificates, so that the client Secret is not pruned in the meantime.
pub fn render(
    config: &Config,
    database: &ChronosDB,
    certificates: &TlsFiles,
    claim_template: Option<&PersistentVolumeClaim>,
    view: &View<'_>,
) -> Option<Vec<Child>> {
    let (names, record) = (&view.desired.names, view.record);
    let for_clients = certificates.for_clients()?;
    let labels = &database.spec.labels;
    let claim = match claim_template {
        Some(fixed) => json!({"metadata": fixed.metadata, "spec": fixed.spec}),
        None => {
            let class = json!({CLASS_ANNOTATION: database.spec.storage.storage_class_name});
            let annotations = merged([prune_protection::annotations(), class]);
            let metadata = json!({"name": member::DATA_VOLUME, "labels": names.labels(), "annotations": annotations});
            labels::added(labels, json!({"metadata": metadata, "spec": claim_spec(&database.spec.storage)}))
        }
    };
    let client_secret = json!({"type": "kubernetes.io/tls", "data": secret::data_of(&for_clients)});
    let children = [
        Some((Kind::of::<Secret>(), names.client_secret(), client_secret)),
        Some((Kind::of::<Service>(), names.peer_service(), peer_service(names))),
        Some((Kind::of::<Service>(), names.client_service(), client_service(database, names, record))),
        Some((Kind::of::<StatefulSet>(), names.0.clone(), stateful_set(config, names, record, labels, claim))),
        budget(view).map(|budget| (Kind::of::<PodDisruptionBudget>(), names.members(), budget)),
        config
            .network_policy
            .then(|| (Kind::of::<NetworkPolicy>(), names.members(), members_policy(config, database, names, record))),
    ];
    let members = children.into_iter().flatten().map(|part| child(database, names, part));
    Some(members.chain(for_workers(config, database, names)).collect())
}

/// What a database has even without members.
pub fn for_workers(config: &Config, database: &ChronosDB, names: &Names) -> Option<Child> {
    let policy = || (Kind::of::<NetworkPolicy>(), names.with_suffix("workers"), workers_policy(config, names));
    config.network_policy.then(|| child(database, names, policy()))
}

fn child(database: &ChronosDB, names: &Names, (kind, key, mut manifest): (Kind, Key, Value)) -> Child {
    manifest["metadata"]["name"] = (*key.name).into();
    manifest["metadata"]["labels"] = merged([json!(database.spec.labels), json!(names.labels())]);
    Child::from_json(kind, manifest)
}

pub fn claim_spec(storage: &Storage) -> Value {
    json!({
        "accessModes": ["ReadWriteOnce"],
        "volumeMode": "Filesystem",
        "storageClassName": storage.storage_class_name,
        "resources": {"requests": {"storage": storage.size.as_str()}},
    })
}

fn stateful_set(config: &Config, names: &Names, record: &Record, labels: &StringMap, claim: Value) -> Value {
    json!({"spec": {
        "replicas": record.pod_count(),
        "serviceName": &*names.peer_service().name,
        "selector": {"matchLabels": selector(names)},
        // The operator picks the order of starts and restarts.
        "podManagementPolicy": "Parallel",
        "updateStrategy": {"type": "OnDelete"},
        "persistentVolumeClaimRetentionPolicy": {"whenDeleted": "Retain", "whenScaled": "Retain"},
        "template": member::template(config, names, record, labels),
        "volumeClaimTemplates": [claim],
    }})
}

fn port(name: &str, port: u16) -> Value {
    json!({"name": name, "port": port, "targetPort": port, "protocol": "TCP"})
}

/// Members must find each other before any of them is ready.
fn peer_service(names: &Names) -> Value {
    let ports = [port("client", CLIENT_PORT), port("peer", PEER_PORT), port("metrics", METRICS_PORT)];
    let spec =
        json!({"clusterIP": "None", "publishNotReadyAddresses": true, "selector": selector(names), "ports": ports});
    json!({"spec": spec})
}

/// The plaintext port opens once the members serve it, and closes without waiting for their restart.
fn client_ports(database: &ChronosDB, record: &Record) -> impl Iterator<Item = (&'static str, u16)> {
    let has_plaintext = database.spec.service.plaintext && record.settings.plaintext;
    [("client", CLIENT_PORT)].into_iter().chain(has_plaintext.then_some(("plaintext", PLAINTEXT_PORT)))
}

/// The incarnation in the selector shuts out members of an earlier incarnation that still run on an unreachable node.
fn client_service(database: &ChronosDB, names: &Names, record: &Record) -> Value {
    let fence = json!({INCARNATION_LABEL: member::record_labels(record).get(INCARNATION_LABEL), SERVING_LABEL: "true"});
    let service = &database.spec.service;
    let ports: Vec<_> = client_ports(database, record).map(|(name, number)| port(name, number)).collect();
    let spec = json!({"type": service.r#type, "selector": merged([json!(selector(names)), fence]), "ports": ports});
    json!({"metadata": {"annotations": service.annotations}, "spec": spec})
}

/// Only voters are ever ready. A learner counts towards the size, as it may be promoted at any moment.
fn budget(view: &View<'_>) -> Option<Value> {
    let members = view.record.members.len();
    let guards_a_copy =
        view.record.starting.is_none() && view.record.members.keys().any(|it| view.may_hold_last_copy(*it));
    let spec = json!({
        "minAvailable": members.max(3) / 2 + 1,
        "unhealthyPodEvictionPolicy": if guards_a_copy { "IfHealthyBudget" } else { "AlwaysAllow" },
        "selector": {"matchLabels": selector(&view.desired.names)},
    });
    let is_needed = members.max(view.desired.replicas.into()) >= 3 && !view.desired.hibernated;
    is_needed.then(|| json!({"spec": spec}))
}

fn ports(ports: &[u16]) -> Vec<Value> {
    ports.iter().map(|port| json!({"port": port, "protocol": "TCP"})).collect()
}

fn from_operator(config: &Config) -> Value {
    json!({
        "namespaceSelector": {"matchLabels": {"kubernetes.io/metadata.name": config.pod_namespace}},
        "podSelector": {"matchLabels": {"app.kubernetes.io/name": OPERATOR}},
    })
}

/// Policies add up, so a team lets in clients from namespaces other than its tenants' with one of its own.
fn members_policy(config: &Config, database: &ChronosDB, names: &Names, record: &Record) -> Value {
    let for_clients: Vec<_> = client_ports(database, record).map(|(_, number)| number).collect();
    let tenants: BTreeSet<_> = database.spec.tenants().iter().map(|tenant| &tenant.namespace).collect();
    let is_tenant = json!({"key": "kubernetes.io/metadata.name", "operator": "In", "values": tenants});
    // Without authentication, the plaintext port would give a tenant full control. So when that is turned off, the
    // tenants are shut out before the restarts that end their connections.
    let admits_tenants = !tenants.is_empty() && record.auth_since.is_some() && record.settings.auth;
    let from_tenants = admits_tenants.then(|| json!({"namespaceSelector": {"matchExpressions": [is_tenant]}}));
    json!({"spec": {
        "podSelector": {"matchLabels": selector(names)},
        "policyTypes": ["Ingress"],
        "ingress": [
            {"ports": ports(&[PEER_PORT]), "from": [{"podSelector": {"matchLabels": selector(names)}}]},
            {"ports": ports(&for_clients), "from": [{"podSelector": {}}, from_tenants]},
            {"ports": ports(&[CLIENT_PORT, AGENT_PORT]), "from": [from_operator(config)]},
            {"ports": ports(&[METRICS_PORT])},
        ],
    }})
}

/// Where all else is denied, the operator must still reach the archiver and the probe, and a restore the backup
/// volume's server.
fn workers_policy(config: &Config, names: &Names) -> Value {
    let ours = json!({DATABASE_LABEL: names.database()});
    let servers = [Component::Archiver, Component::Volume, Component::Probe].map(|component| component.to_string());
    json!({"spec": {
        "podSelector": {"matchLabels": ours, "matchExpressions": [{"key": COMPONENT_LABEL, "operator": "In", "values": servers}]},
        "policyTypes": ["Ingress"],
        "ingress": [
            {"ports": ports(&[AGENT_PORT]), "from": [from_operator(config)]},
            {"ports": ports(&[VOLUME_SERVER_PORT]), "from": [{"podSelector": {"matchLabels": ours}}]},
        ],
    }})
}
