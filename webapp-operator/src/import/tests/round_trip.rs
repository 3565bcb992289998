//! What was imported, once rendered, means the same as the original.

use operator_core::{INSTANCE, OWNER_LABEL};
use proptest::{prelude::*, test_runner::RngSeed};

use super::{generated::Generator, *};
use crate::{
    manifest::{self, items, overlay},
    names::{APP_LABEL, TEMPLATE},
    plan,
};

/// The objects in one form for each meaning: with Kubernetes' defaults, with ports as numbers, and without our marks.
fn meaning(mut objects: Vec<Value>) -> Vec<Value> {
    objects.sort_by_key(|object| [object["kind"].to_string(), object["metadata"]["name"].to_string()]);
    let all = objects.clone();
    let of_kind = |kind: &'static str| all.iter().filter(move |object| object["kind"] == kind);
    let pod = &of_kind("Deployment").next().unwrap()["spec"]["template"]["spec"];
    for object in &mut objects {
        let mut spec = object["spec"].take();
        match manifest::text(&object["kind"]) {
            "Deployment" => deployment(&mut spec, of_kind("HorizontalPodAutoscaler").next().is_some()),
            "Service" => {
                fill(&mut spec, json!({"type": "ClusterIP"}));
                each(&mut spec["ports"], |port| port["targetPort"] = manifest::target(port, pod).unwrap().into());
                ports(&mut spec["ports"]);
            }
            "Ingress" => {
                let by_number = |backend: &mut Value| {
                    let Some(backend) = backend.get_mut("service") else { return };
                    let service = of_kind("Service").find(|it| it["metadata"]["name"] == backend["name"]).unwrap();
                    let is_named = |port: &&Value| port["name"].is_string() && port["name"] == backend["port"]["name"];
                    if let Some(port) = items(&service["spec"]["ports"]).iter().find(is_named) {
                        backend["port"] = json!({"number": port["port"]});
                    }
                };
                by_number(&mut spec["defaultBackend"]);
                each(&mut spec["rules"], |rule| {
                    each(&mut rule["http"]["paths"], |path| by_number(&mut path["backend"]))
                });
            }
            "HTTPRoute" => each(&mut spec["rules"], |rule| {
                fill(rule, json!({"matches": [{"path": {"type": "PathPrefix", "value": "/"}}], "backendRefs": []}));
            }),
            "HorizontalPodAutoscaler" => drop(spec["scaleTargetRef"].take()),
            _ => fill(&mut spec, json!({"unhealthyPodEvictionPolicy": "IfHealthyBudget"})),
        }
        object["spec"] = spec;
        let is_selectable =
            !["HorizontalPodAutoscaler", "PodDisruptionBudget"].contains(&manifest::text(&object["kind"]));
        let labels = &mut object["metadata"]["labels"];
        *labels = if is_selectable { overlay(json!({INSTANCE: "shop"}), labels) } else { json!({}) };
        labels[OWNER_LABEL].take();
        operator_core::drop_nulls(object);
    }
    objects
}

fn deployment(spec: &mut Value, is_autoscaled: bool) {
    fill(spec, json!({"replicas": 1, "progressDeadlineSeconds": 600, "strategy": {}}));
    if is_autoscaled && spec["replicas"] != 0 {
        spec["replicas"].take();
    }
    if spec["strategy"]["type"] != "Recreate" {
        fill(&mut spec["strategy"], json!({"type": "RollingUpdate"}));
        fill(&mut spec["strategy"]["rollingUpdate"], json!({"maxSurge": "25%", "maxUnavailable": "25%"}));
    }
    let template = &mut spec["template"];
    template["metadata"]["labels"][APP_LABEL].take();
    template["metadata"]["annotations"][TEMPLATE].take();
    template["spec"]["serviceAccount"].take();
    fill(&mut template["spec"], json!({"topologySpreadConstraints": []}));
    for list in ["containers", "initContainers"] {
        each(&mut template["spec"][list], |container| {
            fill(container, json!({"resources": {}, "terminationMessagePolicy": "File"}));
            ports(&mut container["ports"]);
        });
    }
}

fn ports(ports: &mut Value) {
    each(ports, |port| fill(port, json!({"protocol": "TCP"})));
    ports
        .as_array_mut()
        .into_iter()
        .for_each(|all| all.sort_by_key(|port| [&port["port"], &port["containerPort"]].map(Value::as_u64)));
}

fn fill(value: &mut Value, defaults: Value) {
    *value = overlay(defaults, value);
}

fn each(list: &mut Value, change: impl FnMut(&mut Value)) {
    list.as_array_mut().into_iter().flatten().for_each(change);
}

fn rendered(imported: &Imported) -> Vec<Value> {
    assert!(!imported.has_loss, "{}", imported.notes);
    let [app] = <[Value; 1]>::try_from(objects(&imported.text)).unwrap_or_else(|_| panic!("{}", imported.notes));
    let children = plan::render(&serde_json::from_value(app).unwrap()).children;
    meaning(children.iter().map(|child| child.manifest().clone()).collect())
}

/// The names of the fields in which two values differ.
fn differences(name: &str, [one, other]: [&Value; 2]) -> Vec<String> {
    match (one, other) {
        _ if one == other => Vec::new(),
        (Value::Object(first), Value::Object(second)) => {
            first.keys().chain(second.keys()).flat_map(|name| differences(name, [&one[name], &other[name]])).collect()
        }
        (Value::Array(first), Value::Array(second)) if first.len() == second.len() => {
            first.iter().zip(second).flat_map(|pair| differences(name, pair.into())).collect()
        }
        _ => vec![name.into()],
    }
}

/// The words by which the notes name a default that changes this field.
fn announcement(field: &str) -> &str {
    match field {
        "readinessProbe" => "a readiness probe",
        "lifecycle" | "preStop" => "a preStop sleep",
        "topologySpreadConstraints" => "spreading over nodes",
        "requests"
        | "maxUnavailable"
        | "progressDeadlineSeconds"
        | "terminationMessagePolicy"
        | "unhealthyPodEvictionPolicy" => field,
        _ => panic!("no default changes {field}"),
    }
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 1000, max_shrink_time: 20_000, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn nothing_changes_but_for_the_defaults_that_are_announced(choices in prop::collection::vec(0..60usize, 250)) {
        let original = Generator(choices.into_iter()).app();
        let (text, expected) = (json!(original).to_string(), json!(meaning(original)));

        let exact = Imported::of(&text, Options { no_defaults: true, adopt: false });
        prop_assert_eq!(differences("", [&json!(rendered(&exact)), &expected]), [""; 0], "{}\n{}", text, exact.text);

        let imported = import(&text);
        for field in differences("", [&json!(rendered(&imported)), &expected]) {
            prop_assert!(imported.notes.contains(announcement(&field)), "{}: {}", field, imported.notes);
        }
    }
}
