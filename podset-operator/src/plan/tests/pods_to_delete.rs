use super::*;

#[test]
fn a_scale_down_takes_the_listed_pods_before_any_other() {
    let pods = [pod("a", unready), pod("b", as_is), pod("c", as_is)];
    assert_eq!(steps(&planned(json!({"replicas": 2, "podsToDelete": ["c", "c"]}), &pods)), ["confirm c", "delete c"]);
}

#[test]
fn a_listed_pod_is_replaced_only_once_it_is_deleted() {
    let spec = json!({"replicas": 1, "podsToDelete": ["a"]});
    let plan = planned(spec.clone(), &[pod("a", as_is)]);
    assert_eq!(steps(&plan), ["confirm a", "delete a"]);
    assert_eq!(plan.health.reason, "DeletingPods");
    assert_eq!(steps(&planned(spec, &[pod("a", |pod| pod.meta.deleting = true)])), ["create 1"]);
}

#[test]
fn a_listed_pod_that_has_ended_does_not_wait_for_its_backoff() {
    let plan = planned(json!({"replicas": 1, "podsToDelete": ["a"]}), &[pod("a", failed(8, 1))]);
    assert_eq!(steps(&plan), ["confirm a", "delete a"]);
}

#[test]
fn unknown_names_and_pods_of_others_cost_nothing() {
    let owned = pod("b", |pod| pod.meta.owner = Some(Owner { kind: "ReplicaSet".into(), ..owner("theirs").unwrap() }));
    let bare = pod("c", |pod| (pod.meta.owner, pod.summary.template) = (None, None));
    let plan = planned(json!({"replicas": 1, "podsToDelete": ["b", "c", "d"]}), &[pod("a", as_is), owned, bare]);
    assert!(plan.steps.is_empty() && plan.health.is_ready());
}

#[test]
fn no_new_pod_gets_a_listed_name() {
    let ours = set(json!({"replicas": 0}));
    let listing = |serials: &[u64]| {
        let names = Vec::from_iter(serials.iter().map(|serial| Names::of(&ours).get(*serial)));
        steps(&planned(json!({"replicas": 3, "podsToDelete": names}), &[]))
    };
    assert_eq!(listing(&[0, 1]), ["skip 2"]);
    assert_eq!(listing(&[1]), ["create 1"]);
}
