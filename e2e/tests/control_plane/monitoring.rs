//! Metrics, logs and alert rules.

use e2e::generate::{monitoring, read};
use e2e::programs::{command, run, try_run};
use e2e::{Object, Operator, control_plane, eventually};
use serde_json::{Value, json};

#[tokio::test]
async fn metrics_pass_promtool_and_vanish_with_their_resource() {
    let ns = control_plane::namespace().await;
    for operator in Operator::ALL {
        let process = ns.operator(operator).arg("--log-format=json").start().await;
        let sample = ns.apply(operator.sample()).await;
        let (prefix, labels) = (operator.kind().to_lowercase(), [("namespace", ns.name()), ("name", sample.name())]);
        let desired = async || process.metrics().await.get(&format!("{prefix}_desired_replicas"), &labels);
        assert_eq!(Some(eventually("its series", 60, desired).await), sample["spec"]["replicas"].as_f64());
        process.settle().await;

        let metrics = process.metrics().await;
        try_run(command("promtool").args(["check", "metrics"]), &metrics.0).await.unwrap();
        assert_eq!(metrics.get(&format!("{prefix}_ready"), &labels), Some(0.0));
        assert!(metrics.sum("controller_runtime_reconcile_total", &[("controller", &prefix)]) > 0.0);
        assert!(metrics.sum("controller_runtime_reconcile_time_seconds_count", &[("controller", &prefix)]) > 0.0);
        assert!(metrics.sum("rest_client_requests_total", &[("method", "PATCH"), ("code", "200")]) > 0.0);
        assert!(metrics.sum("process_resident_memory_bytes", &[]) > 0.0);

        ns.delete(operator.kind(), sample.name()).await;
        eventually("its series to vanish", 60, async || {
            (!process.metrics().await.0.contains(sample.name())).then_some(())
        })
        .await;
        for line in process.log().lines() {
            assert!(serde_json::from_str::<Value>(line).is_ok_and(|line| line["level"].is_string()), "{line}");
        }
    }
}

#[tokio::test]
async fn every_alert_passes_its_case_and_has_a_runbook_entry() {
    let (folder, runbook) = (tempfile::tempdir().unwrap(), read("docs/runbook.md"));
    for operator in Operator::ALL {
        let (rules, cases) = (monitoring::alerts(operator), json!(monitoring::alert_tests(operator)));
        for alert in rules["groups"][0]["rules"].items().iter().map(|rule| rule["alert"].text()) {
            assert!(cases.to_string().contains(&format!("\\\"{alert}\\\"")), "{alert} has no case");
            let mut headings = runbook.lines().filter(|line| line.starts_with('#'));
            assert!(
                headings.any(|line| line.split([' ', ',']).any(|word| word == alert)),
                "{alert} is not in the runbook"
            );
        }
        let (rule_file, test_file) = (folder.path().join("rules.json"), folder.path().join("tests.json"));
        std::fs::write(&rule_file, rules.to_string()).unwrap();
        std::fs::write(&test_file, json!({"rule_files": [rule_file], "tests": cases}).to_string()).unwrap();
        run(command("promtool").args(["test", "rules"]).arg(test_file)).await;
    }
}
