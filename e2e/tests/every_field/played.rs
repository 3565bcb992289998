//! Plays what the control plane lacks: a kubelet, a load balancer, a Gateway, and a server for a release's checks.
//!
//! A ChronosDB's Jobs start and never end. Its other pods never start, nor does a WebApp's Job.

use std::{convert::Infallible, net::Ipv4Addr, sync::Arc};

use bytes::Bytes;
use chrono::{SecondsFormat, Utc};
use e2e::{Cluster, Object};
use http_body_util::Full;
use hyper::{body::Incoming, server::conn::http1, service::service_fn};
use hyper_util::rt::TokioIo;
use serde_json::{Value, json};
use tokio::{net::TcpListener, sync::mpsc::UnboundedReceiver, task::JoinSet};

pub(crate) struct Played {
    /// It serves as every app's pod, and as Prometheus.
    pub(crate) server_port: u16,
    _tasks: JoinSet<()>,
}

impl Played {
    pub(crate) async fn start(cluster: &Cluster, mut changes: UnboundedReceiver<Arc<Value>>) -> Self {
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).await.expect("a free port");
        let (server_port, client) = (listener.local_addr().expect("an address").port(), cluster.client());
        let mut tasks = JoinSet::new();
        tasks.spawn(async move {
            while let Ok((stream, _)) = listener.accept().await {
                tokio::spawn(http1::Builder::new().serve_connection(TokioIo::new(stream), service_fn(answer)));
            }
        });
        tasks.spawn(async move {
            while let Some(object) = changes.recv().await {
                let (Some(request), client) = (reaction(&object), client.clone()) else { continue };
                // It fails if the object has changed or gone, and then that change follows.
                tokio::spawn(async move { client.request_text(request).await.ok() });
            }
        });
        Self { server_port, _tasks: tasks }
    }
}

async fn answer(request: http::Request<Incoming>) -> Result<http::Response<Full<Bytes>>, Infallible> {
    let one =
        json!({"status": "success", "data": {"resultType": "vector", "result": [{"metric": {}, "value": [0, "1"]}]}});
    let mut response = http::Response::new(Full::from(one.to_string()));
    if request.uri().path() == "/missing" || request.headers().contains_key("x-missing") {
        *response.status_mut() = http::StatusCode::NOT_FOUND;
    }
    Ok(response)
}

fn reaction(object: &Value) -> Option<http::Request<Vec<u8>>> {
    let (metadata, status) = (&object["metadata"], &object["status"]);
    let is_started = is_of_database(object) == (metadata["ownerReferences"][0]["kind"] == "Job");
    let has_address = status["loadBalancer"]["ingress"].is_array();
    let address = || json!({"loadBalancer": {"ingress": [{"hostname": "balancer.example.com"}]}});
    let (group, plural, new) = match object["kind"].text() {
        "Pod" if object.is_terminating() => ("api", "pods", None),
        "Pod" if is_started && status["phase"] == "Pending" => ("api", "pods", Some(running(object))),
        "Service" if object["spec"]["type"] == "LoadBalancer" && !has_address => ("api", "services", Some(address())),
        "Ingress" if !has_address => ("apis", "ingresses", Some(address())),
        "HTTPRoute" if status["parents"][0]["conditions"][0]["observedGeneration"] != metadata["generation"] => {
            ("apis", "httproutes", Some(accepted(object)))
        }
        _ => return None,
    };
    let (version, namespace) = (object["apiVersion"].text(), metadata["namespace"].text());
    let path = format!("/{group}/{version}/namespaces/{namespace}/{plural}/{}", object.name());
    let (request, body) = match new {
        Some(status) => (
            http::Request::patch(format!("{path}/status")).header("content-type", "application/merge-patch+json"),
            json!({"metadata": {"resourceVersion": metadata["resourceVersion"]}, "status": status}),
        ),
        None => (
            http::Request::delete(path).header("content-type", "application/json"),
            json!({"gracePeriodSeconds": 0, "preconditions": {"uid": metadata["uid"]}}),
        ),
    };
    Some(request.body(body.to_string().into_bytes()).expect("a valid path"))
}

fn is_of_database(object: &Value) -> bool {
    object["metadata"]["labels"]["db.novacraft.com/database"].is_string()
}

fn now() -> String {
    Utc::now().to_rfc3339_opts(SecondsFormat::Secs, true)
}

fn running(pod: &Value) -> Value {
    let conditions = ["PodScheduled", "Initialized", "ContainersReady", "Ready"]
        .map(|type_| json!({"type": type_, "status": "True", "lastTransitionTime": now()}));
    let container = |it: &Value| {
        json!({
            "name": it["name"], "image": it["image"], "imageID": "",
            "ready": true, "started": true, "restartCount": 0, "state": {"running": {"startedAt": now()}},
        })
    };
    let containers: Vec<_> = pod["spec"]["containers"].items().iter().map(container).collect();
    // Only an app's port is the played server's.
    let address = (!is_of_database(pod)).then_some("127.0.0.1");
    json!({"phase": "Running", "podIP": address, "conditions": conditions, "containerStatuses": containers})
}

fn accepted(route: &Value) -> Value {
    let conditions = ["Accepted", "ResolvedRefs"].map(|type_| {
        json!({
            "type": type_, "status": "True", "reason": type_, "message": "",
            "observedGeneration": route["metadata"]["generation"], "lastTransitionTime": now(),
        })
    });
    let parent =
        |it: &Value| json!({"parentRef": it, "controllerName": "example.com/played", "conditions": conditions});
    json!({"parents": route["spec"]["parentRefs"].items().iter().map(parent).collect::<Value>()})
}
