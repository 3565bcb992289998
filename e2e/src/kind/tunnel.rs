//! Reaching a Service from outside the cluster, the way that a pod does.
//!
//! A port-forward would pick one pod and bypass the Service. So a relay pod opens each connection to the Service's
//! name, through cluster DNS and kube-proxy.

use std::net::{Ipv4Addr, SocketAddr};
use std::process::Stdio;
use std::time::Duration;

use serde_json::{Value, json};
use tokio::net::{TcpListener, TcpStream};
use tokio::process::Command;

use super::environment::{fixture_pod, is_offline};
use crate::{Namespace, Object, eventually};

const RELAY_IMAGE: &str = "docker.io/alpine/socat:1.8.0.3";
const RELAY_PORT: u16 = 9000;

impl Namespace {
    /// An address whose connections go to a port of a Service, which need not exist yet. A pod's DNS name works too.
    pub async fn tunnel(&self, service: &str, port: u16) -> SocketAddr {
        // Docker Desktop, WSL2, rootless Docker and most real clusters keep their nodes out of reach.
        if is_offline() {
            self.tunnel_by_node_port(service, port).await
        } else {
            self.tunnel_by_api(service, port).await
        }
    }

    /// Frees the pod and the port of a tunnel, for a test that opens many.
    pub async fn close_tunnel(&self, service: &str, port: u16) {
        for kind in ["Service", "Pod"] {
            self.delete(kind, &relay_name(service, port)).await;
        }
    }

    /// A tunnel that needs only the API server. Each connection has a `kubectl exec` of its own, since a shared
    /// `kubectl port-forward` drops all its connections when one is reset.
    pub async fn tunnel_by_api(&self, service: &str, port: u16) -> SocketAddr {
        let relay = self.relay(service, port).await;
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).await.expect("a free port");
        let address = listener.local_addr().expect("the listener's address");
        let (cluster, namespace, target) = (self.cluster().clone(), self.name().to_owned(), target(service, port));
        tokio::spawn(async move {
            while let Ok((connection, _)) = listener.accept().await {
                let mut kubectl = cluster.command("kubectl");
                kubectl.args(["-n", &namespace, "exec", "-i", relay.name(), "--", "socat", "STDIO", &target]);
                tokio::spawn(pipe(connection, kubectl));
            }
        });
        address
    }

    /// A tunnel whose connections cost no process.
    async fn tunnel_by_node_port(&self, service: &str, port: u16) -> SocketAddr {
        let relay = self.relay(service, port).await;
        let metadata = json!({"name": relay.name()});
        let spec = json!({"type": "NodePort", "selector": {"fixture": relay.name()}, "ports": [{"port": RELAY_PORT}]});
        let door = self.apply(json!({"apiVersion": "v1", "kind": "Service", "metadata": metadata, "spec": spec})).await;

        let node = relay["status"]["hostIP"].text().parse().expect("the node's address");
        let node_port = serde_json::from_value(door["spec"]["ports"][0]["nodePort"].clone()).expect("a node port");
        let address = SocketAddr::new(node, node_port);
        let connects =
            async || tokio::time::timeout(Duration::from_secs(1), TcpStream::connect(address)).await.ok()?.ok();
        eventually(&format!("the relay to {service} to listen"), 60, connects).await;
        address
    }

    /// The relay's pod, once it runs.
    async fn relay(&self, service: &str, port: u16) -> Value {
        let name = relay_name(service, port);
        let command =
            ["socat", &format!("TCP4-LISTEN:{RELAY_PORT},fork,reuseaddr,nodelay,backlog=128"), &target(service, port)];
        if self.find("Pod", &name).await.is_none() {
            self.apply(fixture_pod(&name, json!({"image": RELAY_IMAGE, "command": command}))).await;
        }
        self.wait_ready("Pod", &name).await
    }

    /// Waits until a Service answers a GET with success, and returns the body.
    pub async fn fetch(&self, service: &str, port: u16, path: &str) -> String {
        let url = format!("http://{}{path}", self.tunnel(service, port).await);
        let get = async || crate::http_client().get(&url).send().await.ok()?.error_for_status().ok()?.text().await.ok();
        eventually(&format!("{service}:{port}{path} to answer"), self.timeout_seconds, get).await
    }
}

fn relay_name(service: &str, port: u16) -> String {
    format!("relay-{port}-{}", service.replace('.', "-"))
}

/// A Service as socat names it. Only connecting has a time limit: a connection may be idle for ever.
fn target(service: &str, port: u16) -> String {
    format!("TCP4:{service}:{port},connect-timeout=1,nodelay")
}

/// Joins a connection to a program's input and output, until the program ends or the connection breaks.
async fn pipe(mut connection: TcpStream, mut program: Command) -> std::io::Result<()> {
    connection.set_nodelay(true)?;
    let mut child = program.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::null()).spawn()?;
    let (mut input, mut output) = child.stdin.take().zip(child.stdout.take()).expect("both are piped");
    let (mut from_client, mut to_client) = connection.split();
    let send = async move {
        tokio::io::copy(&mut from_client, &mut input).await.ok();
        drop(input);
        std::future::pending().await
    };
    tokio::select! {
        received = tokio::io::copy(&mut output, &mut to_client) => received.map(drop),
        never = send => never,
    }
}
