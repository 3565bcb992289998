//! A real Prometheus.

use std::net::SocketAddr;

use serde_json::{Value, json};

use super::environment::fixture_pod;
use crate::{Namespace, eventually};

/// Its Service is `prometheus`, on port 9090.
pub struct Prometheus(SocketAddr);

impl Prometheus {
    /// Runs in `home`, and discovers pods there and in `watched`. `files` lie beside its `config`.
    pub async fn start(home: &Namespace, watched: &Namespace, mut config: Value, mut files: Value) -> Self {
        for ns in [home, watched].into_iter().take(if home.name() == watched.name() { 1 } else { 2 }) {
            ns.kubectl(&["create", "role", "discovery", "--verb=list,watch", "--resource=pods"]).await;
            let account = format!("--serviceaccount={}:default", home.name());
            ns.kubectl(&["create", "rolebinding", "discovery", "--role=discovery", &account]).await;
        }
        for job in config["scrape_configs"].as_array_mut().expect("scrape jobs") {
            job["kubernetes_sd_configs"][0]["namespaces"] = json!({"names": [home.name(), watched.name()]});
        }
        files["config"] = json!(config.to_string());
        let metadata = json!({"name": "prometheus"});
        home.apply(json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata, "data": files})).await;
        let spec = json!({"selector": {"fixture": "prometheus"}, "ports": [{"port": 9090}]});
        home.apply(json!({"apiVersion": "v1", "kind": "Service", "metadata": metadata, "spec": spec})).await;

        let arguments = ["--config.file=/scratch/config", "--storage.tsdb.path=/tmp/data"];
        let container = json!({"image": "quay.io/prometheus/prometheus:v2.34.0", "args": arguments});
        let mut pod = fixture_pod("prometheus", container);
        pod["spec"]["volumes"] = json!([{"name": "scratch", "configMap": metadata}]);
        home.apply(pod).await;
        home.wait_ready("Pod", "prometheus").await;
        Self(home.tunnel("prometheus", 9090).await)
    }

    /// Waits until a query returns data.
    pub async fn wait_for(&self, query: &str) -> Value {
        let mut url = reqwest::Url::parse(&format!("http://{}/api/v1/query", self.0)).expect("a URL");
        url.query_pairs_mut().append_pair("query", query);
        eventually(&format!("data from {query}"), 180, async || {
            let answer = crate::http_client().get(url.clone()).send().await.ok()?.bytes().await.ok()?;
            let answer: Value = serde_json::from_slice(&answer).ok()?;
            assert_ne!(answer["errorType"], "bad_data", "{query}: {answer}");
            answer["data"]["result"].get(0).cloned()
        })
        .await
    }
}
