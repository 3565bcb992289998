//! A real Prometheus, with the shipped scrape jobs, alerts and dashboards.

use std::net::SocketAddr;

use e2e::generate::{monitoring, read};
use e2e::{Manifest, Namespace, Object, Operator, eventually, kind};
use serde_json::{Value, json};

const DATABASE: &str = "my-chronos-instance";

struct Prometheus(SocketAddr);

impl Prometheus {
    /// Runs in `home`, and discovers pods there and in `other`.
    async fn start(home: &Namespace, other: &Namespace) -> Self {
        for ns in [home, other] {
            ns.kubectl(&["create", "role", "discovery", "--verb=list,watch", "--resource=pods"]).await;
            let account = format!("--serviceaccount={}:default", home.name());
            ns.kubectl(&["create", "rolebinding", "discovery", "--role=discovery", &account]).await;
        }
        let mut config = read("deploy/monitoring/prometheus.yaml").into_value();
        config["global"] = json!({"scrape_interval": "3s", "evaluation_interval": "3s"});
        config["rule_files"] = json!(["*-operator"]);
        for job in config["scrape_configs"].as_array_mut().expect("scrape jobs") {
            job["kubernetes_sd_configs"][0]["namespaces"] = json!({"names": [home.name(), other.name()]});
        }
        let mut files = Value::from_iter(Operator::ALL.map(|it| (it.name(), monitoring::alerts(it).to_string())));
        files["config"] = json!(config.to_string());
        let metadata = json!({"name": "prometheus"});
        home.apply(json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata, "data": files})).await;
        let spec = json!({"selector": {"fixture": "prometheus"}, "ports": [{"port": 9090}]});
        home.apply(json!({"apiVersion": "v1", "kind": "Service", "metadata": metadata, "spec": spec})).await;

        let arguments = ["--config.file=/scratch/config", "--storage.tsdb.path=/tmp/data"];
        let container = json!({"image": "quay.io/prometheus/prometheus:v2.34.0", "args": arguments});
        let mut pod = kind::fixture_pod("prometheus", container);
        pod["spec"]["volumes"] = json!([{"name": "scratch", "configMap": metadata}]);
        home.apply(pod).await;
        home.wait_ready("Pod", "prometheus").await;
        Self(home.tunnel("prometheus", 9090).await)
    }

    /// Waits until a query returns data.
    async fn wait_for(&self, query: &str) -> Value {
        let mut url = reqwest::Url::parse(&format!("http://{}/api/v1/query", self.0)).expect("a URL");
        url.query_pairs_mut().append_pair("query", query);
        eventually(&format!("data from {query}"), 180, async || {
            let answer = e2e::http_client().get(url.clone()).send().await.ok()?.bytes().await.ok()?;
            let answer: Value = serde_json::from_slice(&answer).ok()?;
            assert_ne!(answer["errorType"], "bad_data", "{query}: {answer}");
            answer["data"]["result"].get(0).cloned()
        })
        .await
    }
}

#[tokio::test]
async fn prometheus_fills_the_dashboards_and_pages_the_team_whose_quorum_is_lost() {
    let home = kind::namespace(&[]).await;
    let team = home.sibling().await;
    let installs = Operator::ALL.map(|operator| home.install(operator, json!({"watchNamespaces": [team.name()]})));
    let (prometheus, _) = tokio::join!(Prometheus::start(&home, &team), futures::future::join_all(installs));
    for operator in Operator::ALL {
        team.apply(operator.sample()).await;
    }
    // The archive begins with a backup.
    team.patch("ChronosDB", DATABASE, "spec: {backup: {continuous: {enabled: true}}}").await;
    team.wait_ready("ChronosDB", DATABASE).await;

    prometheus.wait_for(r#"count(up{job=~".*-operator"} == 1) == 3"#).await;
    prometheus.wait_for(&format!(r#"count(etcd_server_has_leader{{database="{DATABASE}"}} == 1) == 3"#)).await;
    for dashboard in Operator::ALL.map(monitoring::dashboard) {
        for target in dashboard["panels"].items().iter().flat_map(|panel| panel["targets"].items()) {
            let query = target["expr"].text().replace("$namespace", team.name()).replace("$__rate_interval", "1m");
            prometheus.wait_for(&query).await;
        }
    }

    // The members' metrics port needs no certificate, and so must not reach the data.
    let member = team.tunnel(&format!("{DATABASE}-0.{DATABASE}-peers"), 2381).await;
    let range = e2e::http_client().post(format!("http://{member}/v3/kv/range")).body(r#"{"key": "YQ=="}"#);
    assert_eq!(range.send().await.unwrap().status(), 404);

    // An engine that crashes keeps two members down, and the pause keeps the operator from mending that.
    team.patch("ChronosDB", DATABASE, "spec: {paused: true}").await;
    team.wait("ChronosDB", DATABASE, "paused", Object::is_observed).await;
    for member in [1, 2] {
        team.kubectl(&["set", "image", &format!("pod/{DATABASE}-{member}"), "etcd=ghcr.io/novacraft/crashing-etcd:1"])
            .await;
    }
    let alert = prometheus.wait_for(r#"ALERTS{alertname="ChronosDBQuorumLost", alertstate="firing"}"#).await;
    assert_eq!((alert["metric"]["namespace"].text(), alert["metric"]["name"].text()), (team.name(), DATABASE));
}
