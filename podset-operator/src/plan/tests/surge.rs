use super::*;
use crate::plan::limits::Limits;

fn surging(replicas: u32) -> Value {
    json!({"replicas": replicas, "minReadySeconds": 10, "updateStrategy": {"maxSurge": 1}})
}

fn crashing(pod: &mut Draft) {
    let cause = Trouble { reason: "Crashing", message: "exited with code 3".into() };
    (pod.summary.state.ready, pod.summary.state.trouble) = (false, Some(cause.into()));
}

fn just_ready(pod: &mut Draft) {
    pod.summary.state.ready_changed = Some(at(-1));
}

fn old(name: &str, change: fn(&mut Draft)) -> Pod {
    pod(name, |pod| [outdated, change].iter().for_each(|change| change(pod)))
}

#[test]
fn a_surge_is_rounded_up_and_lets_max_unavailable_be_zero() {
    let limits = |strategy: Value| {
        let limits = Limits::of(&set(json!({"replicas": 10, "updateStrategy": strategy})));
        (limits.max_surge, limits.max_unavailable)
    };
    assert_eq!(limits(json!({})), (0, 2));
    assert_eq!(limits(json!({"maxSurge": "0%"})), (0, 2));
    assert_eq!(limits(json!({"maxUnavailable": "5%"})), (0, 1));
    assert_eq!(limits(json!({"maxSurge": "11%"})), (2, 0));
    assert_eq!(limits(json!({"maxSurge": 3, "maxUnavailable": "5%"})), (3, 0));
    assert_eq!(limits(json!({"maxSurge": 3, "maxUnavailable": "25%"})), (3, 2));
}

#[test]
fn an_old_pod_goes_only_when_its_successor_is_available() {
    let with = |new: &[Pod]| planned(surging(2), &[&[old("a", as_is), old("b", as_is)], new].concat());
    assert_eq!(steps(&with(&[])), ["create 1"]);
    for waiting in [with(&[pod("c", unready)]), with(&[pod("c", just_ready)])] {
        assert_eq!((waiting.steps.len(), waiting.health.reason), (0, "RollingOut"));
    }
    assert_eq!(steps(&with(&[pod("c", as_is)])), ["delete a"]);
}

#[test]
fn there_is_no_more_surge_than_outdated_pods() {
    let spec = json!({"replicas": 2, "updateStrategy": {"maxSurge": 5}});
    assert!(planned(spec.clone(), &[pod("a", as_is), pod("b", as_is)]).steps.is_empty());
    assert_eq!(steps(&planned(spec, &[pod("a", as_is), old("b", as_is)])), ["create 1"]);
}

#[test]
fn a_broken_extra_pod_stalls_the_set_and_a_correction_replaces_it_first() {
    let halted = planned(surging(1), &[old("a", as_is), pod("b", crashing)]);
    assert_eq!((halted.steps.len(), halted.health.reason), (0, "Crashing"));
    for change in [crashing, just_ready] {
        assert_eq!(steps(&planned(surging(1), &[old("a", as_is), old("b", change)])), ["delete b"]);
    }
}

#[test]
fn one_broken_old_pod_makes_way_for_the_correction() {
    assert_eq!(steps(&planned(surging(2), &[old("a", crashing), old("b", crashing)])), ["delete a", "create 1"]);
    assert!(planned(surging(2), &[old("b", crashing), pod("c", unready), pod("d", unready)]).steps.is_empty());
    assert_eq!(steps(&planned(surging(2), &[old("a", unready), old("b", as_is)])), ["create 1"]);
}

#[test]
fn a_lower_surge_keeps_the_available_pods() {
    let pods = [old("a", as_is), old("b", as_is), pod("c", just_ready), pod("d", just_ready)];
    assert_eq!(steps(&planned(surging(2), &pods)), ["delete c"]);
}
