//! Why pods are not ready.

use super::*;
use crate::kubelet::{Kill, PodEvents};

#[test]
fn a_failing_new_pod_stalls_and_a_failing_old_one_does_not() {
    let shop = app(json!({}));
    let mut observed = rolling(&shop, container(json!({"terminated": {"exitCode": 3}})));
    assert_eq!(plan(&shop, &observed, at(0)).health.message, "pod shop-a: container webapp exited with code 3");
    Arc::make_mut(&mut observed.pods[0]).summary.template = None;
    assert_eq!(plan(&shop, &observed, at(0)).health.reason, "RollingOut");
}

#[test]
fn a_failing_probe_is_named_soon_and_stalls_only_after_the_time_to_start() {
    let outcome = |spec: Value, seconds| {
        let shop = app(spec);
        let health =
            plan(&shop, &rolling(&shop, container(json!({"running": {"startedAt": at(0)}}))), at(seconds)).health;
        (health.message.contains("on port 81 is failing"), health.is_stalled())
    };
    assert_eq!(
        [1, 6, 31].map(|after| outcome(json!({"port": 81}), after)),
        [(false, false), (true, false), (true, true)]
    );
    let slow = json!({"startupProbe": {"tcpSocket": {"port": 81}, "failureThreshold": 30}});
    assert_eq!([300, 331].map(|after| outcome(slow.clone(), after)), [(true, false), (true, true)]);
}

#[test]
fn a_volume_that_cannot_be_mounted_is_named() {
    let shop = app(json!({}));
    let mut observed = rolling(&shop, json!({"phase": "Pending"}));
    assert!(plan(&shop, &observed, at(0)).wake.is_some());
    observed.events =
        Some(("shop-a".into(), PodEvents { warning: Some("secret \"keys\" not found".into()), kills: vec![] }));
    assert_eq!(plan(&shop, &observed, at(9)).health.message, "pod shop-a: secret \"keys\" not found");
}

#[test]
fn events_are_read_only_for_a_pod_that_is_slow_and_not_being_deleted() {
    let shop = app(json!({}));
    let mut observed = rolling(&shop, json!({"phase": "Pending"}));
    assert_eq!([1, 9].map(|after| pod_to_explain(&shop, &observed, at(after)).is_some()), [false, true]);
    Arc::make_mut(&mut observed.pods[0]).meta.deleting = true;
    assert_eq!(pod_to_explain(&shop, &observed, at(9)), None);
}

fn probed() -> WebApp {
    let probe = |path| json!({"httpGet": {"path": path, "port": "http"}});
    app(json!({"startupProbe": probe("/start"), "readinessProbe": probe("/ready"), "livenessProbe": probe("/live")}))
}

#[test]
fn the_startup_probe_is_blamed_until_it_has_passed() {
    let blamed = |started: bool| {
        let mut status = container(json!({"running": {"startedAt": at(0)}}));
        status["containerStatuses"][0]["started"] = started.into();
        plan(&probed(), &rolling(&probed(), status), at(9)).health.message
    };
    assert!(blamed(false).contains("the startup probe of /start on port 80 is failing"));
    assert!(blamed(true).contains("the readiness probe of /ready on port 80 is failing"));
}

#[test]
fn a_container_that_a_probe_stopped_has_not_crashed() {
    let blamed = |code: i32, killed_at: i64| {
        let mut observed =
            rolling(&probed(), container(json!({"terminated": {"exitCode": code, "startedAt": at(10)}})));
        assert!(pod_to_explain(&probed(), &observed, at(30)).is_some());
        let kill = Kill { container: "webapp".into(), probe: "liveness".into(), at: at(killed_at) };
        observed.events = Some(("shop-a".into(), PodEvents { warning: None, kills: vec![kill] }));
        plan(&probed(), &observed, at(30)).health.message
    };
    for message in [blamed(0, 20), blamed(2, 20), blamed(137, 5)] {
        assert!(message.contains("the liveness probe of /live on port 80 is failing"), "{message}");
    }
    assert!(blamed(2, 5).contains("exited with code 2"));
}

/// The Deployment says that all is well, and the pod's container has this state after a run of two seconds.
fn restarted(app: &WebApp, state: &Value) -> Observed {
    let is_ready = state["running"].is_object();
    let ended = json!({"terminated": {"exitCode": 137, "startedAt": at(1), "finishedAt": at(3)}});
    let status = json!({
        "phase": "Running", "conditions": [{"type": "Ready", "status": if is_ready { "True" } else { "False" }}],
        "containerStatuses": [{"name": "webapp", "ready": is_ready, "state": state, "lastState": ended}],
    });
    Observed { pods: rolling(app, status).pods, ..deployed(app, counts(1, 1, 1)) }
}

#[test]
fn an_app_in_a_crash_loop_is_not_ready_in_between() {
    let shop = app(json!({"replicas": 1}));
    let down = plan(&shop, &restarted(&shop, &json!({"waiting": {"reason": "CrashLoopBackOff"}})), at(4));
    assert_eq!(down.health.message, "pod shop-a: container webapp exited with code 137");
    let running = restarted(&shop, &json!({"running": {"startedAt": at(10)}}));
    let up = plan(&shop, &running, at(19));
    assert_eq!((up.health, up.wake.is_some()), (down.health, true));
    assert!(plan(&shop, &running, at(20)).health.is_ready());
}

#[test]
fn a_liveness_probe_is_blamed_until_its_container_keeps_running() {
    let mut observed = restarted(&probed(), &json!({"running": {"startedAt": at(10)}}));
    assert_eq!([19, 20].map(|now| pod_to_explain(&probed(), &observed, at(now)).is_some()), [true, false]);
    let kill = Kill { container: "webapp".into(), probe: "liveness".into(), at: at(2) };
    observed.events = Some(("shop-a".into(), PodEvents { warning: None, kills: vec![kill] }));
    assert_eq!(plan(&probed(), &observed, at(19)).health.reason, "ProbeFailing");
}
