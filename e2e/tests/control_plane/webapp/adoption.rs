//! Taking over what kubectl made.

use e2e::programs::{command, try_run};
use e2e::{Namespace, Object, Operator};
use serde_json::{Value, json};

use super::{apply, shop, start};

const KINDS: [&str; 5] = ["Deployment", "Service", "Ingress", "HorizontalPodAutoscaler", "PodDisruptionBudget"];

async fn run_by_hand(ns: &Namespace) {
    for command in [
        "create deployment shop --image=shop:1 --replicas=3 --port=8080",
        "set env deployment/shop OLD=1",
        "expose deployment shop --port=80 --target-port=8080 --type=NodePort",
        "create ingress shop --rule=a.org/*=shop:80",
        "autoscale deployment shop --max=5",
        "create pdb shop --selector=app=shop --min-available=1",
    ] {
        ns.kubectl(&command.split(' ').collect::<Vec<_>>()).await;
    }
    ns.wait("Deployment", "shop", "to be rolled out", |it| {
        it.is_observed()
            && ["replicas", "updatedReplicas", "readyReplicas"].iter().all(|count| it["status"][count] == 3)
    })
    .await;
}

#[tokio::test]
async fn what_kubectl_get_prints_is_imported_and_adopted_in_place() {
    let (ns, operator) = start().await;
    let _kubelet = ns.run_kubelet();
    run_by_hand(&ns).await;
    ns.patch_status("Ingress", "shop", json!({"loadBalancer": {"ingress": [{"ip": "192.0.2.1"}]}})).await;
    ns.kubectl(&["annotate", "service", "shop", "by=another-tool"]).await;
    let before = ns.get("Service", "shop").await;

    let live = ns.kubectl(&["get", "all,ingress,pdb", "-o", "yaml", "--show-managed-fields"]).await;
    let imported =
        try_run(command(Operator::WebApp.binary()).args(["import", "--adopt", "-f", "-"]), &live).await.unwrap();
    let [mut app] = <[Value; 1]>::try_from(e2e::documents(&imported)).unwrap();
    let expected = json!({
        "adopt": true, "image": "shop:1", "containerName": "shop", "port": 8080, "portName": "",
        "env": [{"name": "OLD", "value": "1"}], "selector": {"matchLabels": {"app": "shop"}},
        "deploymentLabels": {"app": "shop"}, "ingress": {"host": "a.org"}, "disruptionBudget": {"name": "shop", "minAvailable": 1},
        "autoscaling": {"minReplicas": 1, "maxReplicas": 5, "targetCPUUtilizationPercentage": 80},
        "service": {
            "type": "NodePort", "nodePort": before["spec"]["ports"][0]["nodePort"],
            "labels": {"app": "shop"}, "annotations": {"by": "another-tool"},
        },
    });
    assert_eq!(app["spec"], expected);

    // What the former managers wrote and the spec lacks must go, also from an object that has no record of them.
    ns.patch("Deployment", "shop", json!({"metadata": {"managedFields": [{}]}})).await;
    app["spec"].as_object_mut().unwrap().remove("env");
    app["spec"]["service"] = json!({"type": "NodePort"});
    let app = ns.apply(app).await;
    assert_eq!(ns.wait_ready("WebApp", "shop").await["status"]["readyReplicas"], 3);
    for kind in KINDS {
        assert_eq!(
            ns.list(kind, "").await.iter().map(|it| &it["metadata"]["ownerReferences"][0]["uid"]).collect::<Vec<_>>(),
            [app.uid()]
        );
    }
    let service = ns.get("Service", "shop").await;
    assert_eq!((service.uid(), &service["spec"]), (before.uid(), &before["spec"]));
    assert_eq!(
        (&service["metadata"]["labels"]["app"], &service["metadata"]["annotations"]["by"]),
        (&Value::Null, &json!("another-tool"))
    );
    assert_eq!(ns.get("Deployment", "shop").await["spec"]["template"]["spec"]["containers"][0]["env"], Value::Null);
    assert_eq!(ns.get("HorizontalPodAutoscaler", "shop").await["spec"]["scaleTargetRef"]["kind"], "WebApp");
    operator.settle().await;
    let events = ns.events("shop").await;
    let count = |reason: &str| events.iter().filter(|event| event["reason"] == reason).count();
    assert_eq!([count("Adopted"), count("DriftCorrected")], [KINDS.len(), 0]);
}

#[tokio::test]
async fn nothing_is_adopted_while_anything_would_be_left_to_fight() {
    let (ns, operator) = start().await;
    let _kubelet = ns.run_kubelet();
    run_by_hand(&ns).await;
    let mut spec = json!({"adopt": true, "port": 8080, "service": {"type": "NodePort"}, "selector": {"matchLabels": {"app": "shpo"}}});
    assert!(apply(&ns, spec.clone()).await.is_stalled_by("SelectorMismatch"));
    spec["selector"]["matchLabels"]["app"] = "shop".into();
    let message = apply(&ns, spec.clone()).await.condition("Stalled").unwrap()["message"].text().to_owned();
    assert!(KINDS[2..].iter().all(|kind| message.contains(&format!("{kind} shop"))), "{message}");

    let owner = json!({"apiVersion": "v1", "kind": "Namespace", "name": ns.name(), "uid": ns.get("Namespace", ns.name()).await.uid()});
    ns.patch("Ingress", "shop", json!({"metadata": {"ownerReferences": [owner]}})).await;
    (spec["ingress"], spec["autoscaling"]) = (json!({"host": "a.org"}), json!({"maxReplicas": 5}));
    spec["disruptionBudget"] = json!({"name": "shop"});
    assert!(apply(&ns, spec.clone()).await.is_stalled_by("NameTaken"));
    assert!(operator.writes().iter().all(|write| write.path.ends_with("/status") || write.path.ends_with("/events")));

    spec.as_object_mut().unwrap().remove("ingress");
    apply(&ns, spec.clone()).await;
    assert_eq!(ns.wait_ready("WebApp", "shop").await["spec"]["replicas"], 3);
    spec["selector"]["matchLabels"]["more"] = "a".into();
    assert!(ns.try_apply(shop(spec)).await.unwrap_err().contains("spec.selector cannot be changed"));
}

#[tokio::test]
async fn imports_exit_code_says_whether_all_was_carried() {
    let folder = tempfile::tempdir().unwrap();
    let pod = json!({"metadata": {"labels": {"a": "b"}}, "spec": {"containers": [{"name": "a", "image": "a"}]}});
    let deployment = |paused| json!({"apiVersion": "apps/v1", "kind": "Deployment", "metadata": {"name": "a"}, "spec": {"paused": paused, "template": pod}});
    for (input, code, words) in [
        (deployment(false).to_string(), 0, "the WebApp adds requests"),
        (deployment(true).to_string(), 1, "error: Deployment a: spec.paused"),
        ("kind: [".into(), 2, "app.yaml: the document that starts at line 1"),
        (String::new(), 2, "no Kubernetes object"),
    ] {
        let file = folder.path().join("app.yaml");
        std::fs::write(&file, input).unwrap();
        let output = command(Operator::WebApp.binary()).args(["import", "-f"]).arg(file).output().await.unwrap();
        assert_eq!((output.status.code(), output.stdout.is_empty()), (Some(code), code == 2));
        assert!(String::from_utf8(output.stderr).unwrap().contains(words), "{words}");
    }
}
