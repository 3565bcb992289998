//! `kubectl chronosdb`, and backups and restores that end without ever getting a pod.

use std::{collections::BTreeMap, process::Stdio};

use chrono::{TimeDelta, Utc};
use e2e::programs::command;
use e2e::{Namespace, Object, Operator, control_plane, documents, eventually};
use serde_json::{Value, json};
use tokio::io::AsyncWriteExt;

const ORDERS: &str = "{apiVersion: db.novacraft.com/v1alpha1, kind: ChronosDB, metadata: {name: orders}}";

/// The exit code, and all that was printed.
async fn plugin(ns: &Namespace, arguments: &str, typed: &str) -> (i32, String) {
    let mut plugin = command(Operator::ChronosDb.binary());
    plugin.arg0("kubectl-chronosdb").args(["-n", ns.name(), "--kubeconfig"]).arg(ns.cluster().kubeconfig());
    plugin.args(arguments.split(' ')).stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
    let mut child = plugin.spawn().expect("the plugin starts");
    child.stdin.take().expect("a pipe").write_all(typed.as_bytes()).await.expect("it takes input");
    let output = child.wait_with_output().await.expect("it ends");
    (output.status.code().expect("a code"), String::from_utf8_lossy(&[output.stdout, output.stderr].concat()).into())
}

async fn assert_ends(ns: &Namespace, arguments: &str, typed: &str, code: i32, words: &str) {
    let ended = plugin(ns, arguments, typed).await;
    assert!(ended.0 == code && ended.1.contains(words), "{arguments}: {ended:?}");
}

#[tokio::test]
async fn a_slip_is_named_and_changes_nothing() {
    let ns = control_plane::namespace().await;
    assert_ends(&ns, "status", "", 1, "there is no ChronosDB in").await;
    ns.create(ORDERS).await;
    assert_ends(&ns, "status", "", 0, "Last backup:  never").await;
    assert_ends(&ns, "status --context elsewhere", "", 1, "elsewhere").await;
    assert_ends(&ns, "backup stock", "", 1, "there is no ChronosDB stock").await;
    assert_ends(&ns, "restore --yes", "", 2, "--backup").await;
    assert_ends(&ns, "restore --yes --time 2030-01-31T14:05:00", "", 2, "a zone").await;
    assert_ends(&ns, "restore --yes --backup absent", "", 1, "there is no ChronosDBBackup absent").await;
    assert_ends(&ns, "restore --revision 5", "y\n", 3, "nothing was changed").await;
    ns.create(ORDERS.replace("orders", "stock")).await;
    assert_ends(&ns, "restore --revision 5 --yes", "", 1, "name one of orders, stock").await;
    assert!(ns.list("ChronosDBRestore", "").await.is_empty());
}

#[tokio::test]
async fn a_database_without_its_record_is_not_said_to_have_no_backup() {
    let ns = control_plane::namespace().await;
    ns.create(ORDERS).await;
    ns.patch_status("ChronosDB", "orders", "status: {phase: Failed}").await;
    assert_ends(&ns, "status", "", 0, "Last backup:  unknown").await;
}

#[tokio::test]
async fn what_has_failed_says_why_and_then_costs_no_write() {
    let ns = control_plane::namespace().await;
    let mut operator = ns.operator(Operator::ChronosDb).start().await;
    ns.create(ORDERS).await;
    ns.patch("ChronosDB", "orders", "spec: {paused: true}").await;
    ns.wait("ChronosDB", "orders", "to be paused", |it| it["status"]["observedGeneration"] == 2).await;
    assert_ends(&ns, "backup --name early --timeout 2s", "", 1, "within its timeout of 2s: waiting").await;
    assert_ends(&ns, "restore --name late --backup early --timeout 2s", "orders\n", 1, "The database is as it was")
        .await;
    assert!(ns.get("ChronosDBRestore", "late").await.is("Stalled"));

    operator.settle().await;
    let before = operator.writes().len();
    operator.restart().await;
    operator.settle().await;
    let ours = |path: &str| path.contains("/chronosdbbackups") || path.contains("/chronosdbrestores");
    assert_eq!(operator.writes()[before..].iter().filter(|write| ours(&write.path)).count(), 0);
}

#[tokio::test]
async fn a_report_of_a_database_that_never_ran_has_its_objects_and_no_credential() {
    let ns = control_plane::namespace().await;
    assert_ends(&ns, "report orders", "", 1, "there is no ChronosDB orders").await;
    let _operator = ns.operator(Operator::ChronosDb).start().await;
    ns.create(ORDERS).await;
    ns.create(ORDERS.replace("orders", "orders-eu")).await;
    ns.wait_list("Job", "", "both seed Jobs", |jobs| jobs.len() == 2).await;
    let env = "[{name: HTTPS_PROXY, value: 'http://me:hidden@proxy'}, {name: PLAIN, value: hidden}]";
    let metadata = "{name: worker, labels: {db.novacraft.com/database: orders}, \
                    annotations: {kubectl.kubernetes.io/last-applied-configuration: hidden}}";
    let spec = format!("{{containers: [{{name: work, image: none, env: {env}}}]}}");
    ns.create(format!("{{apiVersion: v1, kind: Pod, metadata: {metadata}, spec: {spec}}}")).await;
    ns.create(format!("{{apiVersion: v1, kind: Secret, metadata: {metadata}, stringData: {{key: hidden}}}}")).await;
    for database in ["orders", "orders-eu"] {
        let about = format!("{{kind: Pod, namespace: {}, name: {database}-0}}", ns.name());
        let event =
            format!("metadata: {{name: {database}}}, involvedObject: {about}, message: 'via http://a:hidden@b'");
        ns.create(format!("{{apiVersion: v1, kind: Event, {event}}}")).await;
    }

    let report = ns.report("orders", ns.cluster().kubeconfig()).await;
    for path in ["chronosdbs/orders", "configmaps/orders-record", "persistentvolumeclaims/data-orders-0", "pods/worker"]
    {
        assert!(report.contains_key(&format!("resources/{path}.json")), "{path}: {:?}", report.keys());
    }
    assert!(report["events.json"].contains("via http://REDACTED@b"));
    for (path, text) in &report {
        assert!(!["hidden", "orders-eu", "PRIVATE KEY"].iter().any(|word| text.contains(word)), "{path}: {text}");
    }
}

#[tokio::test]
async fn a_report_lists_what_its_user_may_not_read() {
    let ns = control_plane::namespace().await;
    ns.create(ORDERS).await;
    ns.kubectl(&["create", "role", "reader", "--verb=get", "--resource=chronosdbs.db.novacraft.com"]).await;
    ns.kubectl(&["create", "rolebinding", "reader", "--role=reader", "--user=reader"]).await;
    let mut config = documents(&std::fs::read_to_string(ns.cluster().kubeconfig()).unwrap()).remove(0);
    config["users"][0]["user"]["as"] = "reader".into();
    let kubeconfig = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&kubeconfig, config.to_string()).unwrap();

    let is_whole = |report: &BTreeMap<_, _>| report.contains_key("resources/chronosdbs/orders.json");
    let report = eventually("the role to hold", 30, async || {
        Some(ns.report("orders", kubeconfig.path()).await).filter(is_whole)
    })
    .await;
    for refused in ["pods: pods is forbidden", "events: events is forbidden", "operator: pods is forbidden"] {
        assert!(report["missing.txt"].contains(refused), "{}", report["missing.txt"]);
    }
}

#[tokio::test]
async fn status_shows_the_engine_the_size_against_the_quota_and_the_age_of_the_last_backup() {
    let ns = control_plane::namespace().await;
    ns.create(ORDERS).await;
    let report = async |status: Value| {
        let patch = json!({"status": status}).to_string();
        ns.kubectl(&["patch", "chronosdb/orders", "--subresource=status", "--type=merge", "-p", &patch]).await;
    };
    let backup = json!({"lastSuccess": "nightly", "lastSuccessTime": Utc::now() - TimeDelta::hours(5)});
    report(json!({
        "currentVersion": "1.2.3", "engineVersion": "3.5.30", "sizeBytes": 512 << 20, "quotaBytes": 2_i64 << 30, "backup": backup,
    }))
    .await;
    for line in ["etcd 3.5.30 (named 1.2.3)", "512.0 MiB of 2.0 GiB (25%)", "nightly, 5h ago"] {
        assert_ends(&ns, "status", "", 0, line).await;
    }
    assert_ends(&ns, "status -o json", "", 0, r#""engineVersion": "3.5.30""#).await;
    report(json!({"sizeBytes": null})).await;
    assert_ends(&ns, "status", "", 0, "unknown, of 2.0 GiB").await;
}
