//! Reaching a Service from outside the cluster, the way that a pod does.
//!
//! A port-forward would pick one pod and bypass the Service. So a relay pod opens each connection to the Service's
//! name, through cluster DNS and kube-proxy, and the test reaches the relay by a node port.

use std::net::{Ipv4Addr, SocketAddr};
use std::process::Stdio;
use std::time::Duration;

use serde_json::json;
use tokio::net::TcpStream;

use super::fixture_pod;
use crate::control_plane::free_port;
use crate::{Namespace, Object, eventually};

const RELAY_PORT: u16 = 9000;

impl Namespace {
    /// An address whose connections go to a port of a Service, which need not exist yet. A pod's DNS name works too.
    pub async fn tunnel(&self, service: &str, port: u16) -> SocketAddr {
        let name = format!("relay-{port}-{}", service.replace('.', "-"));
        let (listen, port) = (RELAY_PORT.to_string(), port.to_string());
        let command = ["nc", "-ll", "-p", &listen, "-e", "nc", "-w", "1", service, &port];
        if self.find("Pod", &name).await.is_none() {
            self.apply(fixture_pod(&name, json!({"image": "busybox", "command": command}))).await;
        }
        let spec = json!({"type": "NodePort", "selector": {"fixture": name}, "ports": [{"port": RELAY_PORT}]});
        let door =
            self.apply(json!({"apiVersion": "v1", "kind": "Service", "metadata": {"name": name}, "spec": spec})).await;
        let pod = self.wait_ready("Pod", &name).await;

        let node = pod["status"]["hostIP"].text().parse().expect("the node's address");
        let node_port = serde_json::from_value(door["spec"]["ports"][0]["nodePort"].clone()).expect("a node port");
        // Docker Desktop and most real clusters keep their nodes out of reach.
        let direct = cfg!(target_os = "linux") && super::foreign_kubeconfig().is_none();
        let address = if direct { SocketAddr::new(node, node_port) } else { self.forward(&name) };
        let connects =
            async || tokio::time::timeout(Duration::from_secs(1), TcpStream::connect(address)).await.ok()?.ok();
        eventually(&format!("the relay to {service} to listen"), 60, connects).await;
        address
    }

    /// Forwards a loopback port to the relay, for as long as the test's runtime lives.
    fn forward(&self, relay: &str) -> SocketAddr {
        let port = free_port();
        let mut kubectl = self.cluster().command("kubectl");
        kubectl.args(["-n", self.name(), "port-forward", relay, &format!("{port}:{RELAY_PORT}")]);
        kubectl.stdout(Stdio::null()).stderr(Stdio::null());
        // kubectl gives up when one connection is reset.
        tokio::spawn(async move {
            while kubectl.status().await.is_ok() {
                tokio::time::sleep(Duration::from_millis(100)).await;
            }
        });
        (Ipv4Addr::LOCALHOST, port).into()
    }

    /// Waits until a Service answers a GET with success, and returns the body.
    pub async fn fetch(&self, service: &str, port: u16, path: &str) -> String {
        let url = format!("http://{}{path}", self.tunnel(service, port).await);
        let get = async || crate::http_client().get(&url).send().await.ok()?.error_for_status().ok()?.text().await.ok();
        eventually(&format!("{service}:{port}{path} to answer"), self.patience, get).await
    }
}
