//! A real Prometheus, with the shipped scrape jobs, alerts and dashboards.

use e2e::generate::{monitoring, read};
use e2e::kind::Prometheus;
use e2e::{Manifest, Object, Operator, kind};
use serde_json::{Value, json};

const DATABASE: &str = "my-chronos-instance";

#[tokio::test]
async fn prometheus_fills_the_dashboards_and_pages_the_team_whose_quorum_is_lost() {
    let home = kind::namespace(&[]).await;
    let team = home.sibling().await;
    let installs = Operator::ALL.map(|operator| home.install(operator, json!({"watchNamespaces": [team.name()]})));
    let mut config = read("deploy/monitoring/prometheus.yaml").into_value();
    config["global"] = json!({"scrape_interval": "3s", "evaluation_interval": "3s"});
    config["rule_files"] = json!(["*-operator"]);
    let rules = Value::from_iter(Operator::ALL.map(|it| (it.name(), monitoring::alerts(it).to_string())));
    let (prometheus, _) =
        tokio::join!(Prometheus::start(&home, &team, config, rules), futures::future::join_all(installs));
    for operator in Operator::ALL {
        team.apply(operator.sample()).await;
    }
    team.patch("WebApp", "my-webapp", "spec: {release: {}}").await;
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
