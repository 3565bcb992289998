//! A bundle for each operator, in the Operator Lifecycle Manager's `registry+v1` format.

use serde_json::{Value, json};

use crate::files::{Files, NOTICE, files_under, read, yaml};
use crate::json::{ValueExt, document, documents};
use crate::manifests::render;
use crate::operator::{Crds, Operator};
use crate::programs::checkout;

pub(crate) async fn files(crds: &Crds) -> Files {
    let mut files = Files::new();
    for (&operator, crds) in crds {
        let bundle = bundle(operator, crds, &[]).await;
        files.extend(bundle.into_iter().map(|(name, content)| (format!("deploy/olm/{operator}/{name}"), content)));
    }
    files
}

/// The paths are those within the bundle.
pub(crate) async fn bundle(operator: Operator, crds: &[Value], helm_flags: &[String]) -> Files {
    let mut files = Files::from_iter(crds.iter().map(|crd| (format!("manifests/{}.yaml", crd.name()), yaml([crd]))));
    let version = service_version(operator, crds, &render(operator, helm_flags).await);
    files.insert(format!("manifests/{operator}.clusterserviceversion.yaml"), yaml([&version]));

    let labels = [
        ("mediatype", "registry+v1"),
        ("manifests", "manifests/"),
        ("metadata", "metadata/"),
        ("package", operator.name()),
        ("channels", "alpha"),
        ("channel.default", "alpha"),
    ]
    .map(|(key, value)| (format!("operators.operatorframework.io.bundle.{key}.v1"), value));
    files.insert("metadata/annotations.yaml".into(), yaml([&json!({"annotations": Value::from_iter(labels.clone())})]));
    let labels = labels.map(|(key, value)| format!("LABEL {key}={value}\n")).concat();
    let dockerfile =
        format!("# {NOTICE}\nFROM scratch\n{labels}COPY manifests /manifests/\nCOPY metadata /metadata/\n");
    files.insert("bundle.Dockerfile".into(), dockerfile);
    files
}

/// Every image that the operator's container names, for those who mirror a catalog. The agent's is the operator's.
fn related_images(container: &Value) -> Vec<Value> {
    let setting = |name: &str| container["env"].items().iter().find(|it| it["name"] == name)?["value"].as_str();
    let mut images = vec![("operator".to_owned(), container["image"].text().to_owned())];
    images.extend(setting("OPERATOR_DEFAULT_IMAGE").map(|image| ("default-pod".into(), image.into())));
    let catalog: Value = serde_json::from_str(setting("OPERATOR_CATALOG").unwrap_or("{}")).expect("a catalog");
    for (name, release) in catalog.as_object().into_iter().flatten() {
        let repository = setting("OPERATOR_ENGINE_REPOSITORY").expect("the engines' repository");
        let official = || format!("{repository}:v{}", release["version"].text().trim_start_matches('v'));
        let mut image = release["image"].as_str().map_or_else(official, Into::into);
        image.extend(release["digest"].as_str().map(|digest| format!("@{digest}")));
        images.push((format!("etcd-{name}"), image));
    }
    images.into_iter().map(|(name, image)| json!({"name": name, "image": image})).collect()
}

fn service_version(operator: Operator, crds: &[Value], objects: &[Value]) -> Value {
    let chart = document(&read(&format!("charts/{operator}/Chart.yaml")));
    let find = |kind: &str, suffix: &str| {
        let found =
            objects.iter().find(|object| object["kind"] == kind && object.name() == format!("{operator}{suffix}"));
        found.unwrap_or_else(|| panic!("the chart of {operator} has no {kind}"))
    };
    // OLM makes these cluster-wide when the operator is to watch all namespaces.
    let rules = [find("ClusterRole", "")["rules"].items(), find("Role", "-election")["rules"].items()].concat();
    let mut deployment = find("Deployment", "")["spec"].clone();
    let container = &mut deployment["template"]["spec"]["containers"][0];
    let (image, related) = (container["image"].clone(), related_images(container));
    let watched = json!({"fieldRef": {"fieldPath": "metadata.annotations['olm.targetNamespaces']"}});
    let variables = container["env"].as_array_mut().expect("variables");
    variables.push(json!({"name": "OPERATOR_NAMESPACE", "valueFrom": watched}));
    // OLM gives an operator the cluster's proxy, and expects it to pass that on.
    let inherit = json!({"name": "OPERATOR_WORKERS_INHERIT_PROXY", "value": "true"});
    if operator == Operator::ChronosDb && !variables.contains(&inherit) {
        variables.push(inherit);
    }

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
            "relatedImages": related,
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
