//! The cluster holds all state, and the status tells it.

use std::time::Duration;

use e2e::control_plane::{self, Process};
use e2e::{Object, Operator, eventually};
use serde_json::json;

use super::{
    NAME, children, converged, for_every_operator, has_children, is_owned, outline, resource, wait_children, wait_idle,
};

for_every_operator!(
    converged_resource_costs_no_write,
    killed_between_any_two_writes_it_carries_on,
    nothing_is_made_for_a_deleted_resource_that_the_cache_still_has,
    status_follows_kstatus,
    condition_that_another_has_just_written_is_kept,
);

async fn reconciles(process: &Process) -> f64 {
    process.metrics().await.sum("controller_runtime_reconcile_total", &[])
}

async fn wait_reconcile(process: &Process, before: f64) {
    eventually("a reconcile", 60, async || (reconciles(process).await > before).then_some(())).await;
    process.settle().await;
}

async fn converged_resource_costs_no_write(operator: Operator) {
    let (ns, mut first) = converged(operator).await;
    let written = first.writes();

    let before = reconciles(&first).await;
    ns.patch(operator.kind(), NAME, json!({"metadata": {"annotations": {"look": "again"}}})).await;
    wait_reconcile(&first, before).await;
    assert_eq!(first.writes()[written.len()..], [], "on a resync");

    first.restart().await;
    wait_reconcile(&first, 0.0).await;
    assert_eq!(first.writes()[written.len()..], [], "after a restart");
    first.kill().await;

    let mut leader = ns.operator(operator).arg("--leader-elect").start().await;
    wait_reconcile(&leader, 0.0).await;
    let standby = ns.operator(operator).arg("--leader-elect").start().await;
    leader.terminate().await;
    wait_reconcile(&standby, 0.0).await;
    assert_eq!([leader.writes(), standby.writes()], [[], []], "after a change of leader");
}

async fn killed_between_any_two_writes_it_carries_on(operator: Operator) {
    let (undisturbed, _process) = converged(operator).await;
    let ns = undisturbed.sibling().await;
    let mut process = ns.operator(operator).start().await;
    process.kill().await;
    ns.apply(resource(operator, NAME)).await;

    // Each life gets one write.
    let mut lives = 0;
    while !(has_children(&ns, operator, NAME).await && ns.get(operator.kind(), NAME).await.is_observed()) {
        lives += 1;
        assert!(lives <= 40, "it makes no headway");
        let before = process.writes().len();
        process.proxy().allow_writes(Some(1));
        process.restart().await;
        eventually("a write", 60, async || (process.writes().len() > before).then_some(())).await;
        process.kill().await;
    }
    assert!(lives >= 4, "{lives}");

    process.proxy().allow_writes(None);
    process.restart().await;
    wait_idle(&ns, &process).await;
    assert_eq!(outline(&children(&ns, operator, NAME).await), outline(&children(&undisturbed, operator, NAME).await));
    let ready = async |ns: &e2e::Namespace| {
        ns.get(operator.kind(), NAME).await.condition("Ready").map(|it| it["reason"].clone())
    };
    assert_eq!(ready(&ns).await, ready(&undisturbed).await);
    assert!(process.writes().iter().all(|write| write.method != "DELETE"), "{:#?}", process.writes());
}

async fn nothing_is_made_for_a_deleted_resource_that_the_cache_still_has(operator: Operator) {
    let (ns, process) = converged(operator).await;
    if operator == Operator::ChronosDb {
        ns.patch(operator.kind(), NAME, json!({"spec": {"storage": {"whenDeleted": "Delete"}}})).await;
        eventually("all to be owned", 60, async || {
            children(&ns, operator, NAME).await.iter().all(is_owned).then_some(())
        })
        .await;
        wait_idle(&ns, &process).await;
    }
    let (written, before) = (process.writes().len(), reconciles(&process).await);
    process
        .proxy()
        .delay_watches_of_resource(&format!("{}s", operator.kind().to_lowercase()), Duration::from_secs(600));
    ns.delete(operator.kind(), NAME).await;
    eventually("the children to go", 60, async || children(&ns, operator, NAME).await.is_empty().then_some(())).await;
    wait_reconcile(&process, before).await;
    let writes = process.writes().split_off(written);
    assert!(writes.iter().all(|write| write.method != "POST"), "{writes:#?}");
}

async fn status_follows_kstatus(operator: Operator) {
    let (ns, kind) = (control_plane::namespace().await, operator.kind());
    assert_eq!(ns.apply(resource(operator, NAME)).await["status"]["observedGeneration"], -1);
    let theirs = json!({"type": "example.com/Approved", "status": "True"});
    ns.patch_status(kind, NAME, json!({"conditions": [theirs]})).await;
    let _process = ns.operator(operator).start().await;
    wait_children(&ns, operator, NAME).await;

    ns.scale(kind, NAME, 5).await;
    let object =
        ns.wait(kind, NAME, "its second generation", |object| object["status"]["observedGeneration"] == 2).await;
    for (type_, status) in [("Ready", "False"), ("Reconciling", "True"), ("Stalled", "False")] {
        let condition = object.condition(type_).unwrap_or_else(|| panic!("no {type_} in {object:#}"));
        assert_eq!(
            [&condition["status"], &condition["observedGeneration"]],
            [&json!(status), &json!(2)],
            "{condition}"
        );
        assert!(!condition["reason"].text().is_empty() && condition["lastTransitionTime"].is_string(), "{condition}");
    }
    assert_eq!(object.condition(theirs["type"].text()), Some(&theirs));
    assert!(object.condition("Ready").is_some_and(|ready| !ready["message"].text().is_empty()));
}

async fn condition_that_another_has_just_written_is_kept(operator: Operator) {
    let ((ns, process), kind) = (converged(operator).await, operator.kind());
    // The operator hears of the change of spec, and writes the status, before it hears of the condition.
    process.proxy().delay_watches(Duration::from_secs(2));
    ns.scale(kind, NAME, 5).await;
    tokio::time::sleep(Duration::from_secs(1)).await;
    let add = r#"[{"op": "add", "path": "/status/conditions/-", "value": {"type": "example.com/Approved", "status": "True", "message": "<&>"}}]"#;
    ns.kubectl(&["patch", kind, NAME, "--subresource=status", "--type=json", "--patch", add]).await;
    assert!(ns.wait(kind, NAME, "its second generation", Object::is_observed).await.is("example.com/Approved"));
}
