//! `kubectl chronosdb`, and backups and restores that end without ever getting a pod.

use std::process::Stdio;

use e2e::programs::command;
use e2e::{Namespace, Object, Operator, control_plane};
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
