//! An operator minds all that is its own, and nothing else.

use e2e::{Object, Operator, control_plane, eventually};
use serde_json::{Value, json};

use super::{NAME, children, converged, for_every_operator, is_owned, outline, resource, wait_children, wait_idle};

for_every_operator!(
    object_of_another_is_never_touched,
    drift_is_corrected_and_additions_stay,
    deletion_needs_no_operator,
    pods_are_restricted_and_have_requests,
);

/// A Service that each operator but PodSet's makes.
fn service(operator: Operator) -> Option<String> {
    match operator {
        Operator::WebApp => Some(NAME.into()),
        Operator::ChronosDb => Some(format!("{NAME}-client")),
        Operator::PodSet => None,
    }
}

async fn object_of_another_is_never_touched(operator: Operator) {
    let ((ns, mut process), kind) = (converged(operator).await, operator.kind());
    process.kill().await;
    let foreign = match service(operator) {
        Some(name) => {
            json!({"apiVersion": "v1", "kind": "Service", "metadata": {"name": name}, "spec": {"ports": [{"port": 1}]}})
        }
        None => {
            // The set is set back to before it used this name.
            let status = ns.patch_status(kind, NAME, json!({"nextSerial": 0})).await["status"].take();
            let spec = json!({"containers": [{"name": "a", "image": "a"}]});
            json!({"apiVersion": "v1", "kind": "Pod", "metadata": {"name": status["podNames"][0]}, "spec": spec})
        }
    };
    let (their_kind, name) = (foreign["kind"].text(), foreign.name());
    ns.delete(their_kind, name).await;
    let created = ns.create(&foreign).await;

    process.restart().await;
    if operator == Operator::PodSet {
        wait_children(&ns, operator, NAME).await;
    } else {
        let stalled = ns.wait_condition(kind, NAME, "Stalled", "True").await;
        assert!(stalled["reason"] == "NameTaken" && stalled["message"].text().contains(name), "{stalled}");
    }
    ns.delete(kind, NAME).await;
    eventually("its children to go", 60, async || {
        (!children(&ns, operator, NAME).await.iter().any(is_owned)).then_some(())
    })
    .await;
    process.settle().await;
    assert_eq!(ns.get(their_kind, name).await, created);
}

async fn drift_is_corrected_and_additions_stay(operator: Operator) {
    let (ns, process) = converged(operator).await;
    let before = children(&ns, operator, NAME).await;
    let addition = json!({"metadata": {"labels": {"added": "yes"}, "annotations": {"added": "yes"}}});
    for child in &before {
        ns.patch(child["kind"].text(), child.name(), &addition).await;
    }
    if let Some(name) = service(operator) {
        let spec = ns.get("Service", &name).await["spec"].take();
        ns.patch("Service", &name, json!({"spec": {"selector": {"edited": "yes"}}})).await;
        ns.wait("Service", &name, "its selector", |service| service["spec"] == spec).await;
        ns.patch("Service", &name, json!({"metadata": {"labels": {"app.kubernetes.io/managed-by": null}}})).await;
        ns.wait("Service", &name, "its label", |it| {
            it["metadata"]["labels"]["app.kubernetes.io/managed-by"].is_string()
        })
        .await;
    }
    process.settle().await;
    for child in &before {
        let metadata = ns.get(child["kind"].text(), child.name()).await["metadata"].take();
        assert_eq!([&metadata["labels"]["added"], &metadata["annotations"]["added"]], ["yes"; 2], "{}", child.name());
    }

    for child in before.iter().filter(|child| is_owned(child)) {
        ns.delete(child["kind"].text(), child.name()).await;
    }
    let are_back = async || (outline(&children(&ns, operator, NAME).await) == outline(&before)).then_some(());
    eventually("the deleted children to come back", 60, are_back).await;
}

async fn deletion_needs_no_operator(operator: Operator) {
    let ((ns, mut process), kind) = (converged(operator).await, operator.kind());
    process.kill().await;
    assert_eq!(ns.get(kind, NAME).await["metadata"]["finalizers"], Value::Null);
    assert!(operator.crds().await.iter().all(|crd| crd["spec"]["conversion"]["webhook"].is_null()));
    assert!(process.writes().iter().all(|write| !write.path.contains("webhookconfigurations")));

    ns.delete(kind, NAME).await;
    assert_eq!(ns.find(kind, NAME).await, None);
    ns.delete("Namespace", ns.name()).await;
    ns.wait_gone("Namespace", ns.name()).await;
}

async fn pods_are_restricted_and_have_requests(operator: Operator) {
    let ns = control_plane::namespace().await;
    ns.restrict().await;
    let process = ns.operator(operator).start().await;
    ns.apply(resource(operator, NAME)).await;
    wait_children(&ns, operator, NAME).await;
    wait_idle(&ns, &process).await;

    // Not every template has a pod yet, so one is made from each.
    let all = children(&ns, operator, NAME).await;
    let specs = all
        .iter()
        .map(|child| if child["kind"] == "Pod" { &child["spec"] } else { &child["spec"]["template"]["spec"] });
    for (index, mut spec) in specs.filter(|spec| !spec.is_null()).cloned().enumerate() {
        for container in [spec["initContainers"].items(), spec["containers"].items()].concat() {
            let requests = &container["resources"]["requests"];
            assert!(requests["cpu"].is_string() && requests["memory"].is_string(), "{container:#}");
            for mount in container["volumeMounts"].items() {
                if !spec["volumes"].items().iter().any(|volume| volume["name"] == mount["name"]) {
                    let claim = json!({"name": mount["name"], "persistentVolumeClaim": {"claimName": "any"}});
                    spec["volumes"] = [spec["volumes"].items(), &[claim]].concat().into();
                }
            }
        }
        ns.create(
            json!({"apiVersion": "v1", "kind": "Pod", "metadata": {"name": format!("copy-{index}")}, "spec": spec}),
        )
        .await;
    }
    ns.get("Pod", "copy-0").await;
}

#[tokio::test]
async fn what_outlives_a_database_is_shielded_from_argo_cd() {
    let (ns, _process) = converged(Operator::ChronosDb).await;
    let mut unowned = children(&ns, Operator::ChronosDb, NAME).await;
    unowned.retain(|child| !is_owned(child));
    assert!(unowned.len() >= 3, "{unowned:#?}");
    for child in unowned {
        let options = &child["metadata"]["annotations"]["argocd.argoproj.io/sync-options"];
        assert!(options.text().contains("Prune=false"), "{child:#}");
    }
}
