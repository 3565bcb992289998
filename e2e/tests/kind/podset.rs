//! PodSet with real pods, under its chart's permissions.

use e2e::{Object, Operator, kind};
use serde_json::{Value, json};

const SET: &str = "example-podset";

fn running(script: &str) -> Value {
    let container = json!({"name": "main", "image": "busybox", "command": ["sh", "-c", script]});
    json!({"spec": {"template": {"spec": {"containers": [container], "terminationGracePeriodSeconds": 0}}}})
}

#[tokio::test]
async fn sample_runs_restricted_heals_and_is_scaled_by_an_autoscaler() {
    let ns = kind::namespace(&[Operator::PodSet]).await;
    ns.restrict().await;
    ns.kubectl(&["apply", "-f", "deploy/samples/podset.yaml"]).await;
    let names = ns.wait_ready("PodSet", SET).await["status"]["podNames"].take();
    assert_eq!(names.items().len(), 3);

    ns.delete("Pod", names[0].text()).await;
    ns.kubectl(&["label", "pod", names[1].text(), "app.example.com/podset-"]).await;
    let is_healed = |set: &Value| {
        set.is("Ready") && !names.items()[..2].iter().any(|old| set["status"]["podNames"].items().contains(old))
    };
    ns.wait("PodSet", SET, "two new pods", is_healed).await;
    ns.wait("Pod", names[1].text(), "to be released", |pod| pod["metadata"]["ownerReferences"].is_null()).await;

    ns.delete_with("PodSet", SET, json!({"propagationPolicy": "Orphan"})).await;
    ns.wait_gone("PodSet", SET).await;
    ns.kubectl(&["apply", "-f", "deploy/samples/podset.yaml"]).await;
    assert!(ns.wait_ready("PodSet", SET).await["status"]["podNames"].items().contains(&names[2]));

    // Even without metrics, an autoscaler brings the count within its bounds.
    for count in [4, 1] {
        let target = json!({"apiVersion": "app.example.com/v1alpha1", "kind": "PodSet", "name": SET});
        let spec = json!({"scaleTargetRef": target, "minReplicas": count, "maxReplicas": count});
        ns.apply(json!({"apiVersion": "autoscaling/v2", "kind": "HorizontalPodAutoscaler", "metadata": {"name": SET}, "spec": spec})).await;
        ns.wait("PodSet", SET, "to be scaled", |set| set.is("Ready") && set["status"]["readyReplicas"] == count).await;
    }
}

#[tokio::test]
async fn rollout_halts_on_a_crash_and_goes_on_when_it_is_corrected() {
    let ns = kind::namespace(&[Operator::PodSet]).await;
    ns.kubectl(&["apply", "-f", "deploy/samples/podset.yaml"]).await;
    ns.wait_ready("PodSet", SET).await;

    // Without a probe, a container is ready for the moment in which it runs.
    let mut crashing = running("exit 3");
    crashing["spec"]["minReadySeconds"] = 3.into();
    crashing["spec"]["template"]["spec"]["containers"][0]["readinessProbe"] = json!({"tcpSocket": {"port": 80}});
    ns.patch("PodSet", SET, crashing).await;
    let stalled = ns.wait_condition("PodSet", SET, "Stalled", "True").await;
    assert!(stalled["message"].text().contains("exited with code 3"), "{stalled}");
    let status = ns.get("PodSet", SET).await["status"].take();
    assert_eq!([&status["readyReplicas"], &status["updatedReplicas"]], [2, 1]);

    ns.patch("PodSet", SET, running("sleep 600")).await;
    assert_eq!(ns.wait_ready("PodSet", SET).await["status"]["updatedReplicas"], 3);
}

#[tokio::test]
async fn new_pods_wait_for_terminating_ones_and_a_crash_shows_its_log() {
    let ns = kind::namespace(&[Operator::PodSet]).await;
    // As process 1, `sleep` ignores SIGTERM, and so uses all of its grace period.
    let mut set = Operator::PodSet.sample();
    set["spec"] = running("exec sleep 600")["spec"].take();
    set["spec"]["template"]["spec"]["terminationGracePeriodSeconds"] = 5.into();
    set["spec"]["replicas"] = 2.into();
    set["spec"]["podReplacementPolicy"] = "TerminationComplete".into();
    set["spec"]["updateStrategy"] = json!({"maxUnavailable": "100%"});
    ns.apply(set.clone()).await;
    ns.wait_ready("PodSet", SET).await;

    let init = json!({"name": "init", "image": "busybox", "command": ["sh", "-c", "echo no such table; exit 3"]});
    set["spec"]["template"]["spec"]["initContainers"] = json!([init]);
    ns.apply(set).await;
    let mut saw_terminating = false;
    let is_replaced = |pods: &[Value]| {
        let runs = |pod: &&Value| matches!(pod["status"]["phase"].text(), "Pending" | "Running");
        assert!(pods.iter().filter(runs).count() <= 2, "{}", json!(pods));
        saw_terminating |= pods.iter().filter(runs).any(Object::is_terminating);
        pods.len() == 2 && pods.iter().all(|pod| pod["spec"]["initContainers"].is_array())
    };
    ns.wait_list("Pod", &format!("app.example.com/podset={SET}"), "two new pods", is_replaced).await;
    assert!(saw_terminating);

    let stalled = ns.wait_condition("PodSet", SET, "Stalled", "True").await;
    assert!(stalled["message"].text().ends_with("container init exited with code 3: no such table"), "{stalled}");
}
