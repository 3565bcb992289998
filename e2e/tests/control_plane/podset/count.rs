//! Never more pods than asked for, and few requests on the way.

use std::time::Duration;

use e2e::{Object, Operator, control_plane, eventually};
use futures::future::join_all;
use serde_json::json;

use super::{POD_WATCH, PODS, created, deleted, full, start, wait_pods, workers};

#[tokio::test]
async fn sample_runs_replaces_a_pod_and_scales_both_ways() {
    let (ns, _operator) = start().await;
    let _kubelet = ns.run_kubelet();
    ns.apply(workers(Operator::PodSet.sample()["spec"].take())).await;
    ns.kubectl(&["wait", "--for=condition=Ready", "podset/workers", "--timeout=60s"]).await;
    let names = full(&ns, 3).await;
    let pods = ns.list("Pod", "app=workers,version=v0.1").await;
    assert_eq!(pods.iter().map(Object::name).collect::<Vec<_>>(), names);
    assert_eq!(pods[0]["spec"]["containers"][0]["command"], json!(["sleep", "3600"]));

    ns.delete("Pod", &names[0]).await;
    wait_pods(&ns, 3, |name| name != names[0]).await;
    for count in [5, 0] {
        ns.kubectl(&["scale", "podset/workers", &format!("--replicas={count}")]).await;
        full(&ns, count).await;
        assert_eq!(ns.list("Pod", PODS).await.len(), count);
    }
    assert_eq!(ns.wait_ready("PodSet", "workers").await["status"]["podNames"], json!([]));
}

#[tokio::test]
async fn each_pod_costs_one_request_and_a_scale_up_a_few_status_writes() {
    let (ns, operator) = start().await;
    let before = operator.proxy().requests().len();
    let started = std::time::Instant::now();
    ns.apply(workers(json!({"replicas": 60}))).await;
    join_all(full(&ns, 60).await.iter().map(|name| ns.set_pod_ready(name))).await;
    ns.wait_ready("PodSet", "workers").await;
    ns.scale("PodSet", "workers", 0).await;
    full(&ns, 0).await;
    let seconds = started.elapsed().as_secs() as usize;
    operator.settle().await;

    let mut requests = operator.proxy().requests().split_off(before);
    requests.retain(|request| !request.is_watch());
    let statuses = requests.iter().filter(|request| request.path.ends_with("/status")).count();
    // A batch of default pods begins by asking whether the namespace assigns their user.
    let looks = requests.iter().filter(|request| request.path == format!("/api/v1/namespaces/{}", ns.name())).count();
    assert_eq!([created(&operator), deleted(&operator), looks, requests.len() - statuses - looks], [60, 60, 1, 120]);
    // One for each of its five states at most, and one a second for the counts between them.
    assert!(statuses <= 5 + seconds, "{statuses} status writes in {seconds} s");
}

#[tokio::test]
async fn lagging_watch_makes_no_pod_too_many_or_too_few() {
    let (ns, operator) = start().await;
    operator.proxy().delay_watches_of(POD_WATCH, Duration::from_secs(3));
    ns.apply(workers(json!({"replicas": 5}))).await;
    full(&ns, 5).await;
    for count in [8, 4] {
        ns.scale("PodSet", "workers", count).await;
        full(&ns, count as usize).await;
    }
    // Once it has seen this, it has seen all that came before.
    ns.set_pod_ready(&full(&ns, 4).await[0]).await;
    ns.wait("PodSet", "workers", "one ready", |set| set["status"]["readyReplicas"] == 1).await;
    assert_eq!([created(&operator), deleted(&operator)], [8, 4]);
}

#[tokio::test]
async fn create_whose_answer_is_lost_makes_no_pod_too_many() {
    let (ns, operator) = start().await;
    operator.proxy().delay_watches_of(POD_WATCH, Duration::from_secs(2));
    for (count, losses) in [(3, 1), (10, 3)] {
        operator.proxy().drop_responses("POST", "/pods", losses);
        ns.apply(workers(json!({"replicas": count}))).await;
        full(&ns, count).await;
        operator.settle().await;
        assert_eq!(created(&operator), count);
    }
}

#[tokio::test]
async fn pod_that_comes_and_goes_unseen_is_not_taken_for_its_successor() {
    let (ns, operator) = start().await;
    operator.proxy().delay_watches_of(POD_WATCH, Duration::from_secs(3));
    operator.proxy().drop_responses("POST", "/pods", usize::MAX);
    ns.apply(workers(json!({"replicas": 1}))).await;
    let first = ns.wait_list("Pod", PODS, "one", |pods| pods.len() == 1).await.remove(0);
    ns.delete("Pod", first.name()).await;
    let second = ns.wait_list("Pod", PODS, "another", |pods| pods.iter().any(|pod| pod.uid() != first.uid())).await;
    ns.set_pod_ready(second[0].name()).await;
    ns.wait_ready("PodSet", "workers").await;
    assert_eq!([created(&operator), deleted(&operator)], [2, 0]);
}

#[tokio::test]
async fn restarts_during_a_scale_up_make_no_pod_too_many() {
    let (ns, mut operator) = start().await;
    ns.apply(workers(json!({"replicas": 200}))).await;
    for reached in [10, 50, 100] {
        eventually("more pods to be created", 60, async || (created(&operator) >= reached).then_some(())).await;
        operator.restart().await;
    }
    full(&ns, 200).await;
    operator.settle().await;
    assert_eq!([created(&operator), deleted(&operator)], [200, 0]);
}

#[tokio::test]
async fn change_of_leader_during_a_scale_up_makes_no_pod_too_many() {
    let ns = control_plane::namespace().await;
    let mut first = ns.operator(Operator::PodSet).arg("--leader-elect").start().await;
    first.wait_log("leading").await;
    let second = ns.operator(Operator::PodSet).arg("--leader-elect").start().await;
    first.proxy().drop_responses("POST", "/pods", 1);
    first.proxy().delay_watches_of(POD_WATCH, Duration::from_secs(60));
    ns.apply(workers(json!({"replicas": 100}))).await;
    eventually("the first pod", 60, async || (created(&first) > 0).then_some(())).await;
    first.terminate().await;

    full(&ns, 100).await;
    second.settle().await;
    assert_eq!([created(&first) + created(&second), deleted(&second)], [100, 0]);
    assert!(created(&second) > 0);
}

#[tokio::test]
async fn even_two_operators_at_once_make_no_pod_too_many() {
    let (ns, first) = start().await;
    let second = ns.operator(Operator::PodSet).start().await;
    ns.apply(workers(json!({"replicas": 60}))).await;
    full(&ns, 60).await;
    tokio::join!(first.settle(), second.settle());
    assert_eq!(created(&first) + created(&second), 60);
}

#[tokio::test]
async fn quota_refusal_is_a_condition_until_there_is_room() {
    let (ns, operator) = start().await;
    ns.kubectl(&["create", "quota", "few", "--hard=pods=3"]).await;
    ns.wait("ResourceQuota", "few", "to be in force", |quota| quota["status"]["used"].is_object()).await;
    ns.apply(workers(json!({"replicas": 500}))).await;
    let stalled = ns.wait_condition("PodSet", "workers", "Stalled", "True").await;
    assert!(stalled["message"].text().contains("exceeded quota: few"), "{stalled}");
    full(&ns, 3).await;
    operator.settle().await;
    assert!(operator.writes().len() < 25, "{:#?}", operator.writes());

    ns.scale("PodSet", "workers", 6).await;
    ns.wait_condition("PodSet", "workers", "Stalled", "True").await;
    ns.delete("ResourceQuota", "few").await;
    full(&ns, 6).await;
    ns.wait_condition("PodSet", "workers", "Stalled", "False").await;
}

#[tokio::test]
async fn invalid_template_is_a_condition_and_no_hot_loop() {
    let (ns, operator) = start().await;
    let template = json!({"spec": {"containers": [{"name": "Not A Name", "image": "a"}]}});
    ns.apply(workers(json!({"replicas": 500, "template": template}))).await;
    let stalled = ns.wait_condition("PodSet", "workers", "Stalled", "True").await;
    assert!(stalled["reason"] == "Rejected" && stalled["message"].text().contains("Not A Name"), "{stalled}");
    operator.settle().await;
    assert!(operator.writes().len() <= 5, "{:#?}", operator.writes());
}
