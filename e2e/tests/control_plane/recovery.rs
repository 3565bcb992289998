//! Every way of reaching the API server works, and what stands in the way is said once and then recovered from.

use std::os::unix::fs::PermissionsExt;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use e2e::control_plane::{self, Process, Request, write_kubeconfig};
use e2e::{Namespace, Object, Operator, eventually};
use serde_json::{Value, json};
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader};
use tokio::net::{TcpListener, TcpStream};

fn errors(operator: &Process) -> Vec<String> {
    operator.log().lines().filter(|line| line.contains("ERROR")).map(String::from).collect()
}

pub(crate) async fn assert_one_error_despite_retries(operator: &Process, failed: impl Fn(&Request) -> bool) {
    let failures = || operator.proxy().requests().iter().filter(|request| failed(request)).count();
    eventually("three failed tries", 60, async || (failures() >= 3).then_some(())).await;
    assert_eq!(errors(operator).len(), 1);
    assert_eq!((operator.probe("/healthz").await, operator.probe("/readyz").await), (Some(200), Some(503)));
}

async fn assert_it_reconciles(ns: &Namespace) {
    let set = ns.apply(Operator::PodSet.sample()).await;
    ns.wait("PodSet", set.name(), "three pods", |set| set["status"]["replicas"] == 3).await;
}

#[tokio::test]
async fn missing_permission_is_named_once_and_recovered_from() {
    let ns = control_plane::namespace().await;
    ns.kubectl(&["create", "role", "own", "--verb=*", "--resource=podsets,podsets/status,podsets/finalizers"]).await;
    let grant = async |flag: &str, name: &str| {
        ns.kubectl(&["create", "rolebinding", name, flag, &format!("--serviceaccount={}:default", ns.name())]).await
    };
    grant("--role=own", "own").await;
    let mut operator = ns.operator(Operator::PodSet).acting_as(ns.client_of("default").await).spawn();

    let line = operator.wait_log("missing permission").await;
    assert!(line.contains("grant list and watch on pods"), "{line}");
    assert_one_error_despite_retries(&operator, |request| request.status == 403).await;

    grant("--clusterrole=admin", "rest").await;
    operator.wait_ready().await;
    assert_it_reconciles(&ns).await;
}

#[tokio::test]
async fn absent_api_server_is_named_and_recovered_from() {
    let ns = control_plane::namespace().await;
    let mut operator = ns.operator(Operator::PodSet).spawn();
    operator.proxy().go_away();
    let line = operator.wait_log("cannot reach the API server").await;
    assert!(
        line.contains(operator.proxy().url().trim_start_matches("http://")) && line.contains("KUBECONFIG"),
        "{line}"
    );
    assert_eq!((operator.probe("/healthz").await, operator.probe("/readyz").await), (Some(200), Some(503)));
    operator.proxy().come_back();
    operator.wait_ready().await;
    assert_eq!(errors(&operator).len(), 1);

    // What changes during a later outage is caught up with.
    operator.proxy().go_away();
    eventually("not ready", 60, async || operator.probe("/readyz").await.filter(|status| *status == 503)).await;
    ns.apply(Operator::PodSet.sample()).await;
    operator.proxy().come_back();
    assert_it_reconciles(&ns).await;
}

/// The `cluster` and `user` sections of the administrator's kubeconfig.
fn administrator(ns: &Namespace) -> (Value, Value) {
    let config: Value =
        serde_json::from_slice(&std::fs::read(ns.cluster().kubeconfig()).expect("a file")).expect("JSON");
    (config["clusters"][0]["cluster"].clone(), config["users"][0]["user"].clone())
}

#[tokio::test]
async fn credentials_may_come_from_an_exec_plugin() {
    let ns = control_plane::namespace().await;
    let (folder, (cluster, user)) = (tempfile::tempdir().unwrap(), administrator(&ns));
    let (plugin, kubeconfig) = (folder.path().join("login"), folder.path().join("kubeconfig"));
    std::fs::write(&plugin, "#!/bin/sh\necho \"$CREDENTIAL\"\n").unwrap();
    std::fs::set_permissions(&plugin, PermissionsExt::from_mode(0o755)).unwrap();
    let version = "client.authentication.k8s.io/v1";
    let credential = json!({"apiVersion": version, "kind": "ExecCredential", "status": user}).to_string();
    let env = json!([{"name": "CREDENTIAL", "value": credential}]);
    let exec = json!({"apiVersion": version, "command": plugin, "env": env, "interactiveMode": "Never"});
    write_kubeconfig(&kubeconfig, &cluster, &json!({"exec": exec}), ns.name());

    let _operator = ns.operator(Operator::PodSet).kubeconfig(&kubeconfig).start().await;
    assert_it_reconciles(&ns).await;
}

#[tokio::test]
async fn kubeconfig_may_name_a_proxy() {
    let ns = control_plane::namespace().await;
    let (folder, (mut cluster, user)) = (tempfile::tempdir().unwrap(), administrator(&ns));
    let server = cluster["server"].text().trim_start_matches("https://").to_owned();
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    cluster["proxy-url"] = json!(format!("http://{}", listener.local_addr().unwrap()));
    let tunnels = Arc::new(AtomicUsize::new(0));
    tokio::spawn({
        let tunnels = tunnels.clone();
        async move {
            while let Ok((client, _)) = listener.accept().await {
                tunnels.fetch_add(1, Ordering::Relaxed);
                tokio::spawn(tunnel(client, server.clone()));
            }
        }
    });
    let kubeconfig = folder.path().join("kubeconfig");
    write_kubeconfig(&kubeconfig, &cluster, &user, ns.name());

    let _operator = ns.operator(Operator::PodSet).kubeconfig(&kubeconfig).start().await;
    assert_it_reconciles(&ns).await;
    assert!(tunnels.load(Ordering::Relaxed) > 0);
}

/// Serves one CONNECT request, which must be for `server`.
async fn tunnel(client: TcpStream, server: String) -> std::io::Result<()> {
    let (mut client, mut head) = (BufReader::new(client), String::new());
    while !head.ends_with("\r\n\r\n") && client.read_line(&mut head).await? > 0 {}
    assert!(head.starts_with(&format!("CONNECT {server} ")), "{head}");
    client.write_all(b"HTTP/1.1 200 OK\r\n\r\n").await?;
    tokio::io::copy_bidirectional(&mut client, &mut TcpStream::connect(server).await?).await.map(drop)
}
