use super::*;
use crate::pod::Termination;

fn awaiting(replicas: u32, surge: u32) -> Value {
    json!({"replicas": replicas, "podReplacementPolicy": "TerminationComplete", "updateStrategy": {"maxSurge": surge}})
}

/// Its grace period ends at `deadline`.
fn terminating(name: &str, deadline: i64, change: impl FnOnce(&mut Draft)) -> Pod {
    pod(name, |pod| {
        pod.meta.deleting = true;
        pod.summary.termination = Some(Termination { deadline: at(deadline), held_by: Vec::new() }.into());
        change(pod);
    })
}

#[test]
fn a_terminating_pod_is_replaced_once_it_has_stopped() {
    let plan = planned(awaiting(1, 0), &[terminating("a", 30, as_is)]);
    assert_eq!((plan.steps.len(), plan.wake), (0, Some(Duration::from_secs(90))));
    assert!(!plan.health.is_stalled() && plan.health.message.contains("pod a to stop"), "{:?}", plan.health);
    assert_eq!(steps(&planned(awaiting(1, 0), &[terminating("a", 30, failed(0, 0))])), ["create 1"]);
}

#[test]
fn a_surge_is_room_for_terminating_pods_too() {
    let pods = [terminating("a", 30, as_is), terminating("b", 30, as_is)];
    assert_eq!(steps(&planned(awaiting(2, 1), &pods)), ["create 1"]);
}

#[test]
fn terminating_pods_of_an_earlier_set_count_and_those_of_others_do_not() {
    let after = |change: fn(&mut Draft)| planned(awaiting(1, 0), &[terminating("a", 30, change)]).steps.len();
    assert_eq!([after(|pod| pod.meta.owner = owner("earlier")), after(|pod| pod.meta.owner = None)], [0, 0]);
    assert_eq!(after(|pod| pod.summary.relabelled = true), 1);
    assert_eq!(after(|pod| (pod.meta.owner, pod.summary.template) = (None, None)), 1);
}

#[test]
fn a_stuck_pod_is_named_with_its_cause() {
    let health = |change: fn(&mut Draft)| planned(awaiting(1, 0), &[terminating("a", -60, change)]).health;
    let on_node = health(|pod| pod.summary.state.node = Some("n1".into()));
    assert!(on_node.is_stalled() && on_node.reason == "PodStuckTerminating");
    assert!(on_node.message.starts_with("pod a is stuck terminating: node n1 "), "{on_node:?}");
    let held = health(|pod| pod.summary.termination.as_mut().unwrap().held_by = vec!["x/y".into()]);
    assert!(held.message.contains("finalizer x/y") && !held.message.contains("--force"), "{held:?}");
}

#[test]
fn a_stuck_pod_that_holds_up_nothing_is_named_without_an_alarm() {
    let pods = [terminating("a", -60, as_is), pod("b", as_is)];
    let health = planned(awaiting(1, 1), &pods).health;
    assert!(health.is_ready() && health.message.contains("pod a is stuck terminating"), "{health:?}");
    assert_eq!(planned(json!({"replicas": 1}), &pods).health.message, "1 of 1 pods are available");
}

#[test]
fn beside_a_stuck_pod_ended_ones_still_back_off_and_are_pruned() {
    let beside = |ended| steps(&planned(awaiting(2, 0), &[terminating("a", -60, as_is), pod("b", ended)]));
    assert!(beside(failed(4, 10)).is_empty());
    assert_eq!(beside(failed(0, 0)), ["delete b", "create 1 as attempt 1"]);
}
