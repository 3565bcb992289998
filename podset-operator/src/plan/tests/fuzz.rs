//! Pods with mistyped annotations and odd states, the plans that are made from them, and a mistyped `--default-pod`.

use fuzzing::Fuzz;
use operator_core::Json;

use super::*;
use crate::{
    default_pod::DefaultPod,
    pod::{ATTEMPT, LABELS, TEMPLATE},
};

#[test]
fn pods() {
    let spec = json!({"replicas": 1, "minReadySeconds": 5});
    let annotations = json!({
        ATTEMPT: "3", LABELS: "a=1,b=", TEMPLATE: template::hash(&set(spec.clone())),
        "controller.kubernetes.io/pod-deletion-cost": "-7",
    });
    let metadata = json!({
        "namespace": "ns", "name": "a", "uid": "u", "resourceVersion": "7", "creationTimestamp": at(-90),
        "labels": {"a": "1", "b": ""}, "annotations": annotations,
        "ownerReferences": [{"kind": "PodSet", "name": "web", "uid": "ours", "controller": true}],
    });
    let ready = |status| json!([{"type": "Ready", "status": status, "lastTransitionTime": at(-60)}]);
    let ended = json!({"terminated": {"reason": "OOMKilled", "exitCode": 137, "finishedAt": at(-9)}});
    let crashing = json!([{
        "name": "c", "restartCount": 2, "state": {"waiting": {"reason": "CrashLoopBackOff"}}, "lastState": ended,
    }]);
    let statuses = [
        json!({"phase": "Running", "conditions": ready("True")}),
        json!({"phase": "Running", "conditions": ready("False"), "containerStatuses": crashing}),
        json!({"phase": "Failed", "reason": "Evicted", "message": "low on memory"}),
    ];
    let samples = statuses.map(|status| json!({"metadata": metadata, "status": status}).to_string());
    Fuzz::json(samples).run_on_text(|text| {
        let read = Draft::parse(text).ok()?;
        if let Ok(whole) = Object::<Json>::parse(text) {
            assert_eq!(whole.meta, read.meta);
        }
        // The API server writes times in RFC 3339, which has years of four digits.
        let times = [Some(read.meta.created), read.summary.state.ready_changed];
        times.iter().flatten().all(|time| (0..=9999).contains(&chrono::Datelike::year(time))).then_some(())?;
        planned(spec.clone(), &[Arc::new(read), pod("b", as_is)]);
        Some(())
    });
}

#[test]
fn default_pods() {
    let sample = json!({
        "resources": {"limits": {"memory": "8Mi"}}, "securityContext": {"runAsUser": 7, "fsGroup": 8},
        "nodeSelector": {"a": "b"}, "tolerations": [{"key": "k"}], "imagePullSecrets": [{"name": "n"}],
    });
    Fuzz::json([sample.to_string()]).cases(500).run_on_text(|text| {
        assert_eq!(text.parse::<DefaultPod>().ok()?.spec("image", false)["containers"][0]["image"], "image");
        Some(())
    });
}
