//! Releases behind a real Gateway, under steady requests.

use std::time::{Duration, Instant};

use e2e::kind::{Prometheus, Traffic};
use e2e::{Namespace, Object, Operator, eventually, kind};
use serde_json::{Value, json};

use super::shop;

/// A server that answers with its `version`. That is also what is wrong with it, if it is `500`, `crash` or `errors`.
fn app(version: &str, release: &Value) -> Value {
    let script = r#"
        trap exit TERM
        mkdir /www/cgi-bin && cd /www
        status=200; [ $VERSION != 500 ] || status=500
        printf '#!/bin/sh\necho "Status: %s OK"; echo; echo %s\n' $status $VERSION > cgi-bin/index.cgi
        chmod +x cgi-bin/index.cgi
        if [ $VERSION = errors ]; then echo 'error_ratio 0.5'; else echo 'error_ratio 0'; fi > metrics
        httpd -f -p 8080 &
        if [ $VERSION = crash ]; then sleep 15; echo out of widgets; exit 3; fi
        wait
    "#;
    shop(json!({
        "image": "busybox", "command": ["sh", "-c", script], "env": [{"name": "VERSION", "value": version}],
        "port": 8080, "replicas": 2, "resources": {},
        "volumes": [{"name": "www", "emptyDir": {}}], "volumeMounts": [{"name": "www", "mountPath": "/www"}],
        "route": {"parentRefs": [{"name": "public"}], "hostnames": ["shop.test"]},
        "disruptionBudget": {}, "release": release,
    }))
}

async fn start(ns: &Namespace, release: &Value) -> Traffic {
    ns.apply(app("one", release)).await;
    let traefik = ns.traefik().await;
    ns.wait_ready("WebApp", "shop").await;
    Traffic::start(&traefik.url(), "shop.test").await
}

/// Waits until only the app's own two pods are left.
async fn settle(ns: &Namespace) -> Vec<String> {
    ns.wait_gone("Deployment", "shop-canary").await;
    let pods = ns.wait_list("Pod", "app=shop,!job-name", "two", |pods| pods.len() == 2).await;
    pods.iter().map(|pod| pod.name().into()).collect()
}

fn count(pages: &[String], version: &str) -> usize {
    pages.iter().filter(|page| page.trim() == version).count()
}

#[tokio::test]
async fn a_good_release_and_an_abort_drop_no_request() {
    let ns = kind::namespace(&[Operator::WebApp]).await;
    let traffic = start(&ns, &Value::Null).await;
    let release = json!({
        "preDeploy": {"command": ["sh", "-c", "echo migrating to $VERSION"]}, "checks": [{"httpGet": {}, "interval": "1s"}],
        "canary": {"steps": [{"weight": 0, "pause": "Manual"}, {"weight": 50, "pause": "Manual"}]}, "watchFor": "2s",
    });
    let pods = settle(&ns).await;
    ns.apply(app("one", &release)).await;
    ns.wait_phase("shop", "Completed").await;
    assert_eq!(settle(&ns).await, pods);

    ns.apply(app("two", &release)).await;
    let status = ns.wait_phase("shop", "Paused").await;
    assert_eq!(status["previewUrl"], format!("http://shop-canary.{}.svc", ns.name()));
    assert_eq!(ns.fetch("shop-canary", 80, "/").await.trim(), "two");
    assert_eq!(ns.kubectl(&["logs", "-l", "job-name"]).await.trim(), "migrating to two");
    assert_eq!(count(&traffic.take_unbroken().await, "two"), 0);

    ns.steer(&["promote"]).await;
    ns.wait("WebApp", "shop", "half", |app| {
        app["status"]["release"]["step"] == 2 && app["status"]["release"]["phase"] == "Paused"
    })
    .await;
    traffic.take_unbroken().await;
    let pages = traffic.take_unbroken().await;
    assert!((30..=70).contains(&(100 * count(&pages, "two") / pages.len())), "{pages:?}");
    ns.steer(&["abort"]).await;
    assert_eq!(settle(&ns).await, pods);
    traffic.take_unbroken().await;
    assert_eq!(count(&traffic.take_unbroken().await, "two"), 0);

    ns.steer(&["retry"]).await;
    ns.steer(&["promote", "--full"]).await;
    ns.steer(&["status", "--watch", "--timeout=3m"]).await;
    let pods = settle(&ns).await;
    ns.apply(app("two", &Value::Null)).await;
    ns.wait_list("ControllerRevision", "", "none", <[_]>::is_empty).await;
    assert_eq!(settle(&ns).await, pods);
    assert_eq!(traffic.take_unbroken().await.last().map(|page| page.trim()), Some("two"));
}

#[tokio::test]
async fn a_release_that_answers_500_reaches_few_requests_and_soon_none() {
    let ns = kind::namespace(&[Operator::WebApp]).await;
    let steps = json!([{"weight": 10, "pause": "5m"}]);
    let release =
        json!({"checks": [{"httpGet": {}}], "canary": {"steps": steps}, "watchFor": "1s", "rollback": "Automatic"});
    let traffic = start(&ns, &release).await;
    let pods = settle(&ns).await;

    ns.apply(app("500", &release)).await;
    ns.wait("WebApp", "shop", "a failed sample", |app| app["status"]["release"]["checks"][0]["result"] == "Fail").await;
    let first_failed_check = Instant::now();
    let message = ns.wait_phase("shop", "RolledBack").await["message"].take();
    assert!(
        message.text().contains("check checks[0].httpGet failed 3 times: GET / on port 8080 of pod shop-canary-"),
        "{message}"
    );
    assert_eq!(ns.wait_event("shop", "RolledBack", 30).await["message"], message);
    assert_eq!(ns.kubectl_webapp(&["status"]).await.0, 1);
    assert_eq!(settle(&ns).await, pods);

    let answers = traffic.take().await;
    let bad: Vec<_> = answers.iter().filter(|answer| answer.result.is_err()).collect();
    assert!(bad.iter().all(|answer| answer.result.as_ref().unwrap_err().contains("Status(500")), "{bad:?}");
    let (first, last) = (bad[0].sent, bad[bad.len() - 1].sent);
    let meanwhile = answers.iter().filter(|answer| (first..=last).contains(&answer.sent)).count();
    println!(
        "{} of {meanwhile} requests failed, the last {:?} after the first failed check",
        bad.len(),
        last - first_failed_check
    );
    assert!(100 * bad.len() <= 15 * meanwhile && last < first_failed_check + Duration::from_secs(30));

    let mut broken = app("two", &release);
    broken["spec"]["release"]["preDeploy"] =
        json!({"args": ["echo step one; echo no such table; exit 7"], "command": ["sh", "-c"]});
    ns.apply(broken).await;
    let message = ns.wait_phase("shop", "Failed").await["message"].take();
    assert!(message.text().ends_with("exited with code 7. Its log ends: step one\nno such table"), "{message}");
    assert_eq!(settle(&ns).await, pods);
    assert_eq!(count(&traffic.take_unbroken().await, "two"), 0);
}

#[tokio::test]
async fn a_late_crash_and_a_bad_query_result_roll_back() {
    let ns = kind::namespace(&[Operator::WebApp]).await;
    let relabel = json!([{"source_labels": ["__meta_kubernetes_pod_name"], "target_label": "pod"}]);
    let job = json!({"job_name": "pods", "kubernetes_sd_configs": [{"role": "pod"}], "relabel_configs": relabel});
    let config = json!({"global": {"scrape_interval": "1s"}, "scrape_configs": [job]});
    let install = ns.install(Operator::WebApp, json!({"prometheusUrl": "http://prometheus:9090"}));
    tokio::join!(Prometheus::start(&ns, &ns, config, json!({})), install);
    let check = json!({"name": "errors", "prometheus": {"query": r#"max(error_ratio{pod=~"$(pods)"})"#, "max": 0.01}, "interval": "1s"});
    let mut release = json!({"checks": [check], "watchFor": "1s", "rollback": "Automatic"});
    let traffic = start(&ns, &release).await;

    release["canary"] = json!({"steps": [{"weight": 10}]});
    ns.apply(app("errors", &release)).await;
    let message = ns.wait_phase("shop", "RolledBack").await["message"].take();
    assert!(message.text().ends_with("check errors failed 3 times: 0.5 is above the maximum, 0.01"), "{message}");
    settle(&ns).await;
    traffic.take_unbroken().await;

    // Without a canary, so that it has replaced every good pod by then.
    ns.apply(app("crash", &json!({"watchFor": "5m", "rollback": "Automatic"}))).await;
    let message = ns.wait_phase("shop", "RolledBack").await["message"].take();
    assert!(message.text().ends_with("exited with code 3: out of widgets"), "{message}");
    let is_good = |pod: &Value| pod["spec"]["containers"][0]["env"][0]["value"] == "one" && pod.is("Ready");
    ns.wait_list("Pod", "app=shop", "two good ones", |pods| pods.len() == 2 && pods.iter().all(is_good)).await;
    let is_mended =
        async || traffic.take().await.iter().all(|answer| answer.result == Ok("one\n".into())).then_some(());
    eventually("the good revision to answer", 30, is_mended).await;
    assert_eq!(ns.get("WebApp", "shop").await["spec"]["env"][0]["value"], "crash");
}
