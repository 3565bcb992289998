//! The template of the members' pods.

use std::collections::BTreeMap;

use operator_core::pod::{restricted_container, restricted_pod};
use serde_json::{Value, json};

use crate::{config::Config, engine::flags::corruption_check, names::*, record::Record};

/// Selects a database's members. It is part of the StatefulSet's selector, and so can never change.
pub(super) fn selector(names: &Names) -> Value {
    json!({DATABASE_LABEL: names.database(), COMPONENT_LABEL: MEMBER_COMPONENT})
}

/// The labels and annotations by which a pod is compared with the record.
pub(super) fn record_labels(record: &Record) -> BTreeMap<String, String> {
    let incarnation = record.incarnation().map_or("none".into(), ToString::to_string);
    [(INCARNATION_LABEL.into(), incarnation), (REVISION_LABEL.into(), record.revision.clone())].into()
}

pub(super) fn record_annotations(record: &Record) -> BTreeMap<String, String> {
    let annotations = [
        (ENGINE_IMAGE_ANNOTATION, record.engine.image.clone()),
        (ENGINE_VERSION_ANNOTATION, record.engine.version.to_string()),
        (AGENT_IMAGE_ANNOTATION, record.agent_image.clone()),
    ];
    annotations.map(|(name, value)| (name.into(), value)).into()
}

pub(super) fn template(config: &Config, names: &Names, record: &Record) -> Value {
    let settings = &record.settings;
    // A mesh's sidecar would break the peers' own TLS.
    let no_mesh = json!({"sidecar.istio.io/inject": "false", "istio.io/dataplane-mode": "none"});
    let serving = json!({SERVING_LABEL: "true"});
    let labels =
        [no_mesh, json!(settings.pod_labels), names.labels(), selector(names), json!(record_labels(record)), serving];
    let annotations = [
        json!({"linkerd.io/inject": "disabled", "kubectl.kubernetes.io/default-container": ENGINE_CONTAINER}),
        json!(settings.pod_annotations),
        json!(record_annotations(record)),
        json!({DISCARD_ANNOTATION: null}),
    ];
    let spec = json!({
        "automountServiceAccountToken": false,
        // A Service named etcd would otherwise set variables that the engine takes for flags.
        "enableServiceLinks": false,
        "terminationGracePeriodSeconds": 30,
        "securityContext": restricted_pod(),
        "imagePullSecrets": settings.image_pull_secrets,
        "affinity": merged([json!({"podAntiAffinity": default_spread(names)}), json!(settings.placement.affinity)]),
        "initContainers": [{
            "name": "install",
            "image": record.agent_image,
            "imagePullPolicy": config.agent_pull_policy,
            "command": [BINARY, "install", INSTALLED_BINARY],
            "resources": resources(record),
            "securityContext": restricted_container(),
            "volumeMounts": [{"name": "agent", "mountPath": "/agent"}],
        }],
        "containers": [engine(record)],
        "volumes": [
            {"name": "agent", "emptyDir": {}},
            {"name": "tls", "secret": {"secretName": &*names.member_secret().name, "defaultMode": 0o440}},
            {"name": "pod", "downwardAPI": {"items": [
                {"path": DISCARD_FILE, "fieldRef": {"fieldPath": format!("metadata.annotations['{DISCARD_ANNOTATION}']")}},
            ]}},
        ],
    });
    json!({
        "metadata": {"labels": merged(labels), "annotations": merged(annotations)},
        "spec": merged([json!(settings.placement), spec]),
    })
}

/// There is no liveness probe: one that needs a quorum, or cuts a slow start short, turns an outage into a crash loop.
fn engine(record: &Record) -> Value {
    let (settings, cluster) = (&record.settings, record.cluster.as_ref());
    let field = |name: &str, path: &str| json!({"name": name, "valueFrom": {"fieldRef": {"fieldPath": path}}});
    let annotation = |name, key| field(name, &format!("metadata.annotations['{key}']"));
    let value = |name: &str, value: Option<String>| value.map(|value| json!({"name": name, "value": value}));
    // The kubelet would expand $(NAME) in them.
    let extra = settings.extra_flags.iter().map(|flag| flag.replace('$', "$$"));
    let flags = extra.chain(corruption_check(record.engine.version, &settings.extra_flags));
    let replaced: Vec<_> = record.replaced.iter().map(ToString::to_string).collect();
    let port = |name: &str, port: u16| json!({"name": name, "containerPort": port});
    json!({
        "name": ENGINE_CONTAINER,
        "image": record.engine.image,
        "command": [INSTALLED_BINARY, "agent", "--"],
        "args": flags.collect::<Vec<_>>(),
        "env": [
            field("CHRONOSDB_NAMESPACE", "metadata.namespace"),
            field("CHRONOSDB_DATABASE", &format!("metadata.labels['{DATABASE_LABEL}']")),
            field("CHRONOSDB_POD_NAME", "metadata.name"),
            field("CHRONOSDB_POD_UID", "metadata.uid"),
            annotation("CHRONOSDB_ENGINE_IMAGE", ENGINE_IMAGE_ANNOTATION),
            annotation("CHRONOSDB_ENGINE_VERSION", ENGINE_VERSION_ANNOTATION),
            value("CHRONOSDB_INCARNATION", cluster.map(|cluster| cluster.incarnation.to_string())),
            value("CHRONOSDB_CLUSTER_ID", cluster.map(|cluster| cluster.cluster_id.to_string())),
            value("CHRONOSDB_QUOTA_BYTES", Some(settings.quota_bytes.to_string())),
            value("CHRONOSDB_COMPACT_AFTER_SECONDS", settings.compact_after_seconds.map(|it| it.to_string())),
            value("CHRONOSDB_REPLACED", (!replaced.is_empty()).then(|| replaced.join(","))),
        ],
        "ports": [port("client", CLIENT_PORT), port("peer", PEER_PORT), port("metrics", METRICS_PORT), port("agent", AGENT_PORT)],
        "readinessProbe": {
            "httpGet": {"path": "/ready", "port": "agent"},
            "periodSeconds": 1,
            "timeoutSeconds": 2,
            "failureThreshold": 3,
        },
        "resources": resources(record),
        "securityContext": restricted_container(),
        "terminationMessagePolicy": "FallbackToLogsOnError",
        "volumeMounts": [
            {"name": "data", "mountPath": DATA_DIRECTORY},
            {"name": "agent", "mountPath": "/agent", "readOnly": true},
            {"name": "tls", "mountPath": TLS_DIRECTORY, "readOnly": true},
            {"name": "pod", "mountPath": POD_DIRECTORY, "readOnly": true},
        ],
    })
}

/// The init container has the same, so that it changes neither what the pod reserves nor its class of service.
fn resources(record: &Record) -> Value {
    record
        .settings
        .resources
        .as_ref()
        .map_or_else(|| json!({"requests": {"cpu": "100m", "memory": "256Mi"}}), |it| json!(it))
}

/// Preferences, so that a single node will do. Anti-affinity rather than spread constraints: those skip every node
/// that lacks one of their keys, and many clusters have no zones.
fn default_spread(names: &Names) -> Value {
    let apart = |weight: u8, key: &str| json!({"weight": weight, "podAffinityTerm": {"topologyKey": key, "labelSelector": {"matchLabels": selector(names)}}});
    let terms = [apart(100, "kubernetes.io/hostname"), apart(50, "topology.kubernetes.io/zone")];
    json!({"preferredDuringSchedulingIgnoredDuringExecution": terms})
}

/// Later fields win.
pub(super) fn merged(objects: impl IntoIterator<Item = Value>) -> Value {
    let fields =
        objects.into_iter().filter_map(|object| if let Value::Object(fields) = object { Some(fields) } else { None });
    Value::Object(fields.flatten().collect())
}
