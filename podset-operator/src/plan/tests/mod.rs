mod fuzz;
mod pods_to_delete;
mod surge;
mod termination;

use std::sync::Arc;

use chrono::TimeDelta;
use operator_core::{
    Meta, Object, Owner, Summary,
    pod::{Phase, PodState, Trouble},
};
use serde_json::{Value, json};

use super::*;
use crate::pod::PodSummary;

type Draft = Object<PodSummary>;

pub(super) fn at(seconds: i64) -> Time {
    Time::from_timestamp(1_000_000 + seconds, 0).unwrap()
}

pub(super) fn set(spec: Value) -> PodSet {
    serde_json::from_value(json!({"metadata": {"name": "web", "namespace": "ns", "uid": "ours"}, "spec": spec}))
        .unwrap()
}

pub(super) fn owner(uid: &str) -> Option<Owner> {
    Some(Owner { kind: "PodSet".into(), name: "web".into(), uid: uid.into() })
}

/// A pod of the default template that has been ready for a minute, changed by `change`.
fn pod(name: &str, change: impl FnOnce(&mut Draft)) -> Pod {
    let state = PodState {
        phase: Phase::Running,
        node: Some(name.into()),
        ready: true,
        ready_changed: Some(at(-60)),
        ..PodState::default()
    };
    let template = Some(template::hash(&set(json!({"replicas": 0}))).into());
    let meta = Meta { key: Key::new("ns", name), created: at(-90), owner: owner("ours"), ..Meta::default() };
    let mut pod = Object { meta, summary: PodSummary { state, template, ..PodSummary::default() } };
    change(&mut pod);
    Arc::new(pod)
}

fn as_is(_: &mut Draft) {}

fn outdated(pod: &mut Draft) {
    pod.summary.template = Some("earlier".into());
}

fn unready(pod: &mut Draft) {
    pod.summary.state.ready = false;
}

fn failed(attempt: u32, age: i64) -> impl Fn(&mut Draft) {
    move |pod| {
        (pod.summary.state.phase, pod.summary.state.ready) = (Phase::Failed, false);
        (pod.summary.attempt, pod.meta.created) = (attempt, at(-age));
    }
}

fn planned(spec: Value, pods: &[Pod]) -> Plan<Step, PodSetStatus> {
    let mut pods = pods.to_vec();
    pods.sort_by_key(|pod| pod.meta.key.clone());
    let set = set(spec);
    plan(&set, &Observed::new(&set, pods, &mut Memory::default()), at(0))
}

fn steps(plan: &Plan<Step, PodSetStatus>) -> Vec<String> {
    let list = |pods: &[Pod]| pods.iter().map(|pod| &*pod.meta.key.name).collect::<Vec<_>>().join(" ");
    let describe = |step: &Step| match step {
        Step::ReleaseDeparted(keys) => format!("release departed {}", keys.len()),
        Step::Confirm(pods) => format!("confirm {}", list(pods)),
        Step::Release(pods) => format!("release {}", list(pods)),
        Step::Adopt(pods) => format!("adopt {}", list(pods)),
        Step::Delete(pods) => format!("delete {}", list(pods)),
        Step::AcceptLabels(pods) => format!("accept the labels of {}", list(pods)),
        Step::SkipNames(names) => format!("skip {}", names.len()),
        Step::Create { names, attempt: 0, .. } => format!("create {}", names.len()),
        Step::Create { names, attempt, .. } => format!("create {} as attempt {attempt}", names.len()),
    };
    plan.steps.iter().map(describe).collect()
}

#[test]
fn a_full_set_is_ready_and_left_alone() {
    let plan = planned(json!({"replicas": 2}), &[pod("b", as_is), pod("a", as_is)]);
    assert!(plan.steps.is_empty() && plan.health.is_ready() && plan.wake.is_none());
    insta::assert_yaml_snapshot!(plan.status);
}

#[test]
fn an_empty_set_lists_no_pods_and_is_ready() {
    let plan = planned(json!({"replicas": 0}), &[]);
    assert_eq!(json!(plan.status)["podNames"], json!([]));
    assert!(plan.health.is_ready());
}

#[test]
fn pods_that_are_being_deleted_do_not_count() {
    let plan = planned(json!({"replicas": 3}), &[pod("a", as_is), pod("b", |pod| pod.meta.deleting = true)]);
    assert_eq!(steps(&plan), ["create 2"]);
}

#[test]
fn pods_of_others_are_neither_counted_nor_deleted() {
    let owned = pod("a", |pod| pod.meta.owner = Some(Owner { kind: "ReplicaSet".into(), ..owner("theirs").unwrap() }));
    let bare = pod("b", |pod| (pod.meta.owner, pod.summary.template) = (None, None));
    assert_eq!(steps(&planned(json!({"replicas": 1}), &[owned.clone(), bare.clone()])), ["create 1"]);
    assert!(planned(json!({"replicas": 0}), &[owned, bare]).steps.is_empty());
}

#[test]
fn orphans_are_adopted_before_any_is_deleted() {
    let orphans = ["a", "b"].map(|name| pod(name, |pod| pod.meta.owner = None));
    assert_eq!(steps(&planned(json!({"replicas": 3}), &orphans)), ["adopt a b", "create 1"]);
    assert_eq!(steps(&planned(json!({"replicas": 1}), &orphans)), ["adopt a b"]);
}

#[test]
fn pods_of_an_earlier_set_are_not_replaced_yet() {
    let plan = planned(json!({"replicas": 1}), &[pod("a", |pod| pod.meta.owner = owner("earlier"))]);
    assert_eq!((plan.steps.len(), plan.status.replicas, plan.health.reason), (0, 0, "AwaitingEarlierPods"));
}

#[test]
fn a_relabelled_pod_is_released_and_replaced() {
    let plan = planned(json!({"replicas": 1}), &[pod("a", |pod| pod.summary.relabelled = true)]);
    assert_eq!(steps(&plan), ["release a", "create 1"]);
}

#[test]
fn scale_down_follows_the_order_of_a_replica_set() {
    let pods = [
        pod("i-oldest", as_is),
        pod("h-newer", |pod| pod.meta.created = at(-80)),
        pod("g-restarted", |pod| pod.summary.state.restarts = 2),
        pod("f-ready-lately", |pod| pod.summary.state.ready_changed = Some(at(-5))),
        pod("e-crowded", |pod| (pod.summary.state.node, pod.meta.created) = (Some("i-oldest".into()), at(-85))),
        pod("d-cheap", |pod| pod.summary.deletion_cost = -1),
        pod("c-unready", unready),
        pod("b-pending", |pod| (pod.summary.state.ready, pod.summary.state.phase) = (false, Phase::Pending)),
        pod("a-unscheduled", |pod| pod.summary.state = PodState::default()),
    ];
    let order = "delete a-unscheduled b-pending c-unready d-cheap e-crowded f-ready-lately g-restarted h-newer";
    assert_eq!(steps(&planned(json!({"replicas": 1}), &pods)), [order]);
}

#[test]
fn a_large_scale_down_leaves_the_nodes_even() {
    let pods = ["x1", "x2", "x3", "x4", "y1", "y2", "y3"]
        .map(|name| pod(name, |pod| pod.summary.state.node = Some(name[..1].into())));
    assert_eq!(steps(&planned(json!({"replicas": 4}), &pods)), ["delete x1 x2 y1"]);
}

#[test]
fn the_first_pod_to_fail_is_replaced_at_once_and_later_ones_ever_more_slowly() {
    let after = |attempt, age| planned(json!({"replicas": 1}), &[pod("a", failed(attempt, age))]);
    assert_eq!(steps(&after(0, 0)), ["delete a", "create 1 as attempt 1"]);
    let waiting = after(4, 10);
    assert_eq!(
        (waiting.steps.len(), waiting.wake, waiting.health.reason),
        (0, Some(Duration::from_secs(6)), "PodsFailing")
    );
    assert_eq!(steps(&after(4, 16)), ["create 1 as attempt 5"]);
    assert_eq!(steps(&planned(json!({"replicas": 1}), &[pod("a", failed(4, 16)), pod("b", as_is)])), ["delete a"]);
    assert_eq!(after(u32::MAX, 0).wake, Some(Duration::from_secs(300)));
    assert_eq!(steps(&after(9, TimeDelta::hours(1).num_seconds())), ["delete a", "create 1"]);
}

#[test]
fn a_new_template_or_a_lower_count_ends_a_backoff() {
    let pods = [pod("a", failed(8, 1))];
    let changed = json!({"replicas": 1, "template": {"metadata": {"labels": {"a": "b"}}}});
    assert_eq!(steps(&planned(changed, &pods)), ["delete a", "create 1"]);
    assert_eq!(steps(&planned(json!({"replicas": 0}), &pods)), ["delete a"]);
}

#[test]
fn a_rollout_stays_within_max_unavailable() {
    let pods: Vec<_> = "abcdefgh".chars().map(|name| pod(&name.to_string(), outdated)).collect();
    let first = |strategy: Value| steps(&planned(json!({"replicas": 8, "updateStrategy": strategy}), &pods));
    assert_eq!(first(json!({})), ["delete a b"]);
    assert_eq!(first(json!({"maxUnavailable": 3})), ["delete a b c"]);
    assert_eq!(first(json!({"maxUnavailable": "1%"})), ["delete a"]);
    assert!(first(json!({"type": "OnDelete"})).is_empty());
}

#[test]
fn a_rollout_halts_on_a_new_pod_that_is_not_ready_and_names_the_cause() {
    let cause = Trouble { reason: "Crashing", message: "exited with code 3".into() };
    let broken = pod("b", |pod| (pod.summary.state.ready, pod.summary.state.trouble) = (false, Some(cause.into())));
    let plan = planned(json!({"replicas": 2}), &[pod("a", outdated), broken]);
    assert!(plan.steps.is_empty() && plan.health.is_stalled());
    assert_eq!(plan.health.message, "pod b: exited with code 3");
}

#[test]
fn a_halted_rollout_keeps_an_old_pod_that_is_unready_for_a_moment() {
    let flapping = pod("a", |pod| [outdated, unready].iter().for_each(|change| change(pod)));
    assert!(planned(json!({"replicas": 2}), &[flapping, pod("b", unready)]).steps.is_empty());
}

#[test]
fn a_corrected_template_replaces_the_broken_pod_first() {
    let broken = pod("b", |pod| [outdated, unready].iter().for_each(|change| change(pod)));
    assert_eq!(steps(&planned(json!({"replicas": 2}), &[pod("a", outdated), broken])), ["delete b"]);
}

#[test]
fn a_rollout_waits_for_min_ready_seconds() {
    let pods = [pod("a", outdated), pod("b", |pod| pod.summary.state.ready_changed = Some(at(-4)))];
    let plan = planned(json!({"replicas": 2, "minReadySeconds": 10}), &pods);
    assert_eq!((plan.steps.len(), plan.wake), (0, Some(Duration::from_secs(6))));
    assert_eq!(steps(&planned(json!({"replicas": 2, "minReadySeconds": 4}), &pods)), ["delete a"]);
}

#[test]
fn a_pod_that_stays_unready_without_a_cause_stalls_the_set_in_the_end() {
    let since = |seconds| {
        pod("a", |pod| (pod.summary.state.ready, pod.summary.state.ready_changed) = (false, Some(at(seconds))))
    };
    let waiting = planned(json!({"replicas": 1}), &[since(-590)]);
    assert_eq!((waiting.health.reason, waiting.wake), ("Starting", Some(Duration::from_secs(10))));
    assert_eq!(planned(json!({"replicas": 1}), &[since(-600)]).health.reason, "PodsNotReady");
}

#[test]
fn a_set_in_a_crash_loop_is_not_ready_in_between() {
    let running_since = |seconds| {
        let ended = json!({"terminated": {"exitCode": 3, "startedAt": at(-30), "finishedAt": at(-29)}});
        let container = json!({"name": "app", "state": {"running": {"startedAt": at(seconds)}}, "lastState": ended});
        let json = json!({"metadata": {}, "status": {"containerStatuses": [container]}}).to_string();
        let crash_loop = PodSummary::summarize(&json).unwrap().crash_loop;
        planned(json!({"replicas": 1}), &[pod("a", |pod| pod.summary.crash_loop = crash_loop)])
    };
    let soon = running_since(-3);
    assert_eq!((soon.health.reason, soon.wake), ("Crashing", Some(Duration::from_secs(7))));
    assert!(running_since(-10).health.is_ready());
}

#[test]
fn pods_that_keep_finishing_are_not_said_to_crash() {
    let status = json!({"phase": "Succeeded", "containerStatuses": [{"state": {"terminated": {"exitCode": 0}}}]});
    let state =
        PodState::summarize(&json!({"spec": {"restartPolicy": "Never"}, "status": status}).to_string()).unwrap();
    let finished = pod("a", |pod| (pod.summary.state, pod.summary.attempt, pod.meta.created) = (state, 4, at(0)));
    let message = planned(json!({"replicas": 1}), &[finished]).health.message;
    assert!(message.contains("pod a: it exited successfully") && message.contains("use a Job"), "{message}");
}
