//! What can be refused at admission is refused there, in plain words. No operator runs.

use e2e::{Object, Operator, control_plane};
use serde_json::{Value, json};

use super::{NAME, for_every_operator};

for_every_operator!(bad_input_is_refused_in_plain_words, definition_explains_every_field_and_suits_kubectl_apply);

/// Fields that spoil a sample, and what the refusal must say.
fn bad_specs(operator: Operator) -> Vec<(Value, &'static str)> {
    let misnamed = (json!({"replicas": null, "size": 3}), "there is no spec.size: write spec.replicas");
    let container = |container: Value| json!({"template": {"spec": {"containers": [container]}}});
    match operator {
        Operator::WebApp => vec![
            misnamed,
            (json!({"image": null}), "spec.image: Required"),
            (json!({"image": ""}), "must name an image"),
            (json!({"image": "a b"}), "must name an image"),
            (json!({"replicas": 0}), "greater than or equal to 1"),
            (json!({"replicas": 10_001}), "less than or equal to 10000"),
            (json!({"port": 0}), "greater than or equal to 1"),
            (json!({"port": 65_536}), "less than or equal to 65535"),
            (json!({"service": {"port": 70_000}}), "less than or equal to 65535"),
            (json!({"service": {"nodePort": 30_080}}), "nodePort needs the type"),
            (json!({"ingress": {"host": "https://a.org"}}), "without scheme"),
            (json!({"ingress": {"host": "a.org", "path": "shop"}}), "must start with /"),
            (json!({"autoscaling": {"minReplicas": 3, "maxReplicas": 2}}), "may not be above"),
            (json!({"disruptionBudget": {"minAvailable": 1, "maxUnavailable": 1}}), "not both"),
            (json!({"disruptionBudget": {"minAvailable": "half"}}), "such as 50%"),
            (json!({"podLabels": {"app": "other"}}), "set by the operator"),
            (json!({"portName": "a-name-that-is-too-long"}), "at most 15"),
            (json!({"ingress": {}}), "host is required"),
            (json!({"release": {"watchFor": "5 min"}}), "a duration such as"),
            (json!({"release": {"canary": {"steps": [{"weight": 10, "pause": "manual"}]}}}), "must be Manual"),
            (json!({"release": {"checks": [{"interval": "5s"}]}}), "needs one of httpGet and prometheus"),
            (json!({"release": {"checks": [{"httpGet": {"path": "@example.com/"}}]}}), "must start with /"),
            (json!({"release": {"preDeploy": {}}}), "needs command or args"),
            (json!({"resources": {"limits": {"memory": "512MB"}}}), "512MB is no amount of memory"),
            (json!({"resources": {"requests": {"memory": "512mi"}}}), "spec.resources.requests.memory"),
            (json!({"resources": {"limits": {"memory": "512m"}}}), "512m is too little"),
            (
                json!({"resources": {"limits": {"cpu": "2 cores"}}}),
                "spec.resources.limits.cpu: Invalid value: \"2 cores\"",
            ),
            (json!({"resources": {"requests": {"memory": "1Gi"}, "limits": {"memory": 536_870_912}}}), "1Gi, is above"),
            (json!({"volumeMounts": [{"name": "data", "mountPath": "/a"}]}), "no volume named data"),
            (json!({"strategy": {"type": "recreate"}}), "\"recreate\": supported values"),
        ],
        Operator::PodSet => vec![
            misnamed,
            (json!({"replicas": null}), "spec.replicas is required"),
            (json!({"replicas": -1}), "greater than or equal to 0"),
            (json!({"replicas": 10_001}), "less than or equal to 10000"),
            (container(json!({"name": "a", "image": ""})), "needs an image"),
            (container(json!({"name": "a"})), "needs an image"),
            (
                container(json!({"name": "a", "image": "a", "ports": [{"containerPort": 70_000}]})),
                "less than or equal to 65535",
            ),
            (json!({"template": {"metadata": {"labels": {"app.example.com/podset": "a"}}}}), "set by the operator"),
            (json!({"updateStrategy": {"maxUnavailable": 0}}), "only if maxSurge is above 0"),
            (json!({"updateStrategy": {"maxUnavailable": "0%", "maxSurge": 0}}), "only if maxSurge is above 0"),
            (json!({"updateStrategy": {"maxUnavailable": 0, "maxSurge": "0%"}}), "only if maxSurge is above 0"),
            (json!({"updateStrategy": {"maxUnavailable": -1, "maxSurge": 1}}), "from 0 to 10000"),
            (json!({"updateStrategy": {"maxSurge": -1}}), "from 0 to 10000"),
            (json!({"updateStrategy": {"maxSurge": "half"}}), "from 0% to 100%"),
            (json!({"updateStrategy": {"type": "OnDelete", "maxSurge": 1}}), "maxSurge needs the type RollingUpdate"),
            (json!({"podReplacementPolicy": "Failed"}), "TerminationComplete"),
            (json!({"podsToDelete": ["pod/a"]}), "without pod/"),
        ],
        Operator::ChronosDb => vec![
            (json!({"replicas": 0}), "from 1 to 9"),
            (json!({"replicas": 10}), "from 1 to 9"),
            (json!({"version": "3.5"}), "patch number"),
        ],
    }
}

fn bad_names(operator: Operator) -> Vec<String> {
    match operator {
        Operator::WebApp => vec!["a".repeat(64), "1st".into(), "a.b".into()],
        Operator::PodSet => vec!["a".repeat(64)],
        Operator::ChronosDb => vec!["a".repeat(41), "1st".into(), "a.b".into()],
    }
}

async fn bad_input_is_refused_in_plain_words(operator: Operator) {
    let ns = control_plane::namespace().await;
    for (fields, words) in bad_specs(operator) {
        let mut resource = operator.sample();
        for (name, value) in fields.as_object().into_iter().flatten() {
            resource["spec"][name] = value.clone();
        }
        let refusal = ns.try_create(resource).await.expect_err(&format!("{fields} is accepted"));
        assert!(refusal.contains(words), "{fields}: {refusal}");
    }
    for name in bad_names(operator) {
        let refusal = ns.try_create(super::resource(operator, &name)).await.expect_err(&format!("{name} is accepted"));
        assert!(refusal.contains("the name m"), "{name}: {refusal}");
    }
    ns.create(super::resource(operator, NAME)).await;
    let scale = ns.try_patch(operator.kind(), &format!("{NAME}/scale"), json!({"spec": {"replicas": 10_001}})).await;
    assert!(scale.is_err(), "/scale goes around the schema");
}

fn unexplained(path: &str, schema: &Value) -> Vec<String> {
    let inner = [&schema["items"], &schema["additionalProperties"]].into_iter().filter(|inner| inner.is_object());
    let mut found: Vec<String> = inner.flat_map(|inner| unexplained(path, inner)).collect();
    for (name, field) in schema["properties"].as_object().into_iter().flatten() {
        let path = format!("{path}.{name}");
        found.extend(unexplained(&path, field));
        found.extend(field["description"].text().is_empty().then_some(path));
    }
    found
}

async fn definition_explains_every_field_and_suits_kubectl_apply(operator: Operator) {
    let (ns, folder) = (control_plane::namespace().await, tempfile::tempdir().expect("a folder"));
    for crd in operator.crds().await {
        assert_eq!(unexplained(crd.name(), &crd["spec"]["versions"][0]["schema"]["openAPIV3Schema"]), [""; 0]);
        let file = folder.path().join("crd.json");
        std::fs::write(&file, crd.to_string()).expect("a writable folder");
        ns.kubectl(&["apply", "--dry-run=server", "-f", &file.to_string_lossy()]).await;
    }
}
