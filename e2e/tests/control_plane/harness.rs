//! The faults that other tests rely on really happen.

use std::time::{Duration, Instant};

use e2e::control_plane::{self, Proxy};
use futures::{StreamExt, TryStreamExt};
use k8s_openapi::api::core::v1::ConfigMap;
use kube::Api;
use kube::api::{PostParams, WatchParams};
use serde_json::json;

#[tokio::test]
async fn proxy_loses_answers_lags_and_goes_away() {
    let ns = control_plane::namespace().await;
    let proxy = Proxy::start(ns.client());
    let client = kube::Client::try_from(kube::Config::new(proxy.url().parse().unwrap())).unwrap();
    let api = Api::<ConfigMap>::namespaced(client, ns.name());
    let lag = Duration::from_millis(500);
    proxy.delay_watches(lag);
    proxy.drop_responses("POST", "/configmaps", 1);
    let mut watch = api.watch(&WatchParams::default(), "0").await.unwrap().boxed();

    let started = Instant::now();
    let object = serde_json::from_value(json!({"metadata": {"name": "a"}})).unwrap();
    assert!(api.create(&PostParams::default(), &object).await.is_err());
    assert!(watch.try_next().await.unwrap().is_some());
    assert!(started.elapsed() >= lag);
    assert_eq!(proxy.requests().iter().filter(|request| request.is_write() && request.status == 201).count(), 1);

    proxy.go_away();
    assert!(!matches!(watch.next().await, Some(Ok(_))));
    assert!(api.get("a").await.is_err());
    proxy.come_back();
    api.get("a").await.unwrap();
}

#[tokio::test]
async fn played_kubelet_makes_a_deployment_available() {
    let ns = control_plane::namespace().await;
    let _kubelet = ns.run_kubelet();
    ns.kubectl(&["create", "deployment", "web", "--image=busybox", "--replicas=2"]).await;
    ns.wait("Deployment", "web", "two ready", |deployment| deployment["status"]["readyReplicas"] == 2).await;
    ns.delete("Deployment", "web").await;
    ns.wait_list("Pod", "", "none", <[_]>::is_empty).await;
}
