//! A bundle for each operator, in the Operator Lifecycle Manager's `registry+v1` format.

use serde_json::{Value, json};

use super::manifests::render;
use super::{Crds, Files, NOTICE, files_under, read, yaml};
use crate::programs::checkout;
use crate::{Manifest, Object, Operator, documents};

pub(super) async fn files(crds: &Crds) -> Files {
    let mut files = Files::new();
    for (&operator, crds) in crds {
        let mut add = |name: &str, content| files.insert(format!("deploy/olm/{operator}/{name}"), content);
        let objects = render(operator).await;
        add(
            &format!("manifests/{operator}.clusterserviceversion.yaml"),
            yaml([&service_version(operator, crds, &objects)]),
        );
        for crd in crds {
            add(&format!("manifests/{}.yaml", crd.name()), yaml([crd]));
        }

        let labels = [
            ("mediatype", "registry+v1"),
            ("manifests", "manifests/"),
            ("metadata", "metadata/"),
            ("package", operator.name()),
            ("channels", "alpha"),
            ("channel.default", "alpha"),
        ]
        .map(|(key, value)| (format!("operators.operatorframework.io.bundle.{key}.v1"), value));
        add("metadata/annotations.yaml", yaml([&json!({"annotations": Value::from_iter(labels.clone())})]));
        let labels = labels.map(|(key, value)| format!("LABEL {key}={value}\n")).concat();
        add(
            "bundle.Dockerfile",
            format!("# {NOTICE}\nFROM scratch\n{labels}COPY manifests /manifests/\nCOPY metadata /metadata/\n"),
        );
    }
    files
}

fn service_version(operator: Operator, crds: &[Value], objects: &[Value]) -> Value {
    let chart = read(&format!("charts/{operator}/Chart.yaml")).into_value();
    let find = |kind: &str, suffix: &str| {
        let found =
            objects.iter().find(|object| object["kind"] == kind && object.name() == format!("{operator}{suffix}"));
        found.unwrap_or_else(|| panic!("the chart of {operator} has no {kind}"))
    };
    // OLM makes these cluster-wide when the operator is to watch all namespaces.
    let rules = [find("ClusterRole", "")["rules"].items(), find("Role", "-election")["rules"].items()].concat();
    let mut deployment = find("Deployment", "")["spec"].clone();
    let container = &mut deployment["template"]["spec"]["containers"][0];
    let image = container["image"].clone();
    let watched = json!({"fieldRef": {"fieldPath": "metadata.annotations['olm.targetNamespaces']"}});
    container["env"]
        .as_array_mut()
        .expect("variables")
        .push(json!({"name": "OPERATOR_NAMESPACE", "valueFrom": watched}));

    let (capabilities, categories) = match operator {
        Operator::WebApp | Operator::PodSet => ("Seamless Upgrades", "Application Runtime"),
        Operator::ChronosDb => ("Full Lifecycle", "Database"),
    };
    let modes = ["OwnNamespace", "SingleNamespace", "MultiNamespace", "AllNamespaces"];
    json!({
        "apiVersion": "operators.coreos.com/v1alpha1",
        "kind": "ClusterServiceVersion",
        "metadata": {
            "name": format!("{operator}.v{}", chart["appVersion"].text()),
            "annotations": {
                "alm-examples": format!("{:#}", examples(operator, crds)),
                "capabilities": capabilities,
                "categories": categories,
                "containerImage": image,
                "description": chart["description"],
            },
        },
        "spec": {
            "displayName": format!("{} Operator", operator.kind()),
            "description": chart["description"],
            "version": chart["appVersion"],
            "maturity": "alpha",
            "minKubeVersion": chart["kubeVersion"].text().trim_start_matches(">=").trim_end_matches("-0"),
            "provider": {"name": "NovaCraft"},
            "installModes": modes.map(|mode| json!({"type": mode, "supported": true})),
            "customresourcedefinitions": {"owned": crds.iter().map(owned).collect::<Vec<_>>()},
            "install": {
                "strategy": "deployment",
                "spec": {
                    "permissions": [{"serviceAccountName": operator.name(), "rules": rules}],
                    "deployments": [{"name": operator.name(), "spec": deployment}],
                },
            },
        },
    })
}

fn owned(crd: &Value) -> Value {
    let (kind, version) = (&crd["spec"]["names"]["kind"], &crd["spec"]["versions"][0]);
    let description = &version["schema"]["openAPIV3Schema"]["description"];
    json!({"name": crd.name(), "kind": kind, "version": version["name"], "displayName": kind, "description": description})
}

/// The first sample of each kind, beginning with the basic one.
fn examples(operator: Operator, crds: &[Value]) -> Value {
    let files = files_under(&checkout().join("deploy/samples"));
    let others = files.iter().flat_map(|file| documents(&std::fs::read_to_string(file).expect("a sample")));
    let samples: Vec<_> = [operator.sample()].into_iter().chain(others).collect();
    crds.iter()
        .filter_map(|crd| samples.iter().find(|sample| sample["kind"] == crd["spec"]["names"]["kind"]))
        .cloned()
        .collect()
}
