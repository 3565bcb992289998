//! A real Traefik that serves the Ingresses and HTTPRoutes of the test's namespace.

use std::net::SocketAddr;
use std::time::Duration;

use serde_json::{Value, json};

use super::environment::fixture_pod;
use crate::{Namespace, Object, eventually, gateway_api};

const IMAGE: &str = "docker.io/library/traefik:v3.7.1";
/// The entry point's port. Traefik refuses a listener on any other.
const PORT: u16 = 8000;
const PING_PORT: u16 = 8080;

/// The pod and the Service are named `traefik`. The Gateway `public` has one listener, `http`, which takes routes of
/// its own namespace for any host name.
#[derive(Clone)]
pub struct Traefik {
    class: String,
    address: String,
    tunnel: SocketAddr,
    client: reqwest::Client,
}

impl Traefik {
    /// The name of the IngressClass, and of the GatewayClass. An Ingress without a class is not served.
    pub fn class(&self) -> &str {
        &self.class
    }

    /// The IP address that Traefik writes into the status of Ingresses and Gateways. It is that of its Service.
    pub fn address(&self) -> &str {
        &self.address
    }

    /// Where the test's process reaches Traefik, without a final slash. Requests need a `Host` header.
    pub fn url(&self) -> String {
        format!("http://{}", self.tunnel)
    }

    /// The body of a 2xx answer to one GET, on a new connection. A redirect is an error too.
    pub async fn get(&self, host: &str, path: &str) -> Result<String, String> {
        let failed = |error: reqwest::Error| format!("GET {host}{path}: {error:?}");
        let request = self.client.get(format!("{}{path}", self.url())).header("host", host);
        let answer = request.send().await.map_err(failed)?;
        let status = answer.status();
        let body = answer.text().await.map_err(failed)?;
        if status.is_success() { Ok(body) } else { Err(format!("GET {host}{path}: {status}: {}", body.trim())) }
    }
}

impl Namespace {
    /// Returns once the Gateway is `Programmed` and Traefik answers at its URL.
    pub async fn traefik(&self) -> Traefik {
        self.install_gateway_api().await;
        let class = format!("traefik-{}", self.name());
        let namespace = self.get("Namespace", self.name()).await;
        for object in cluster_objects(&class, &namespace).into_iter().chain(namespaced_objects(&class)) {
            self.apply(object).await;
        }
        let address = self.get("Service", "traefik").await["spec"]["clusterIP"].text().to_owned();
        self.apply(pod(self.name(), &class, &address)).await;

        let tunnel = self.tunnel("traefik", PORT).await;
        self.wait_condition("Gateway", "public", "Programmed", "True").await;
        let traefik = Traefik { class, address, tunnel, client: client() };
        let answers = async || traefik.client.get(traefik.url()).send().await.ok();
        eventually("Traefik to answer", self.timeout_seconds, answers).await;
        traefik
    }

    /// Installs or updates the stand-in CRDs, and leaves real ones as they are.
    async fn install_gateway_api(&self) {
        let mut stand_ins = Vec::new();
        for crd in gateway_api::crds() {
            match self.find("CustomResourceDefinition", crd.name()).await {
                Some(real) if !gateway_api::is_stand_in(&real) => {
                    let version = &crd["spec"]["versions"][0]["name"];
                    let mut versions = real["spec"]["versions"].items().iter();
                    assert!(
                        versions.any(|it| it["name"] == *version && it["served"] == true),
                        "the cluster's CRD {} does not serve {version}, which Traefik watches: install Gateway API 1.5",
                        crd.name()
                    );
                }
                _ => stand_ins.push(crd),
            }
        }
        self.cluster().install_crds(&stand_ins).await;
    }
}

/// Each Traefik has its own, so no two write one status. The namespace owns them, so they are deleted with it.
fn cluster_objects(class: &str, namespace: &Value) -> [Value; 4] {
    let owner = json!({"apiVersion": "v1", "kind": "Namespace", "name": namespace.name(), "uid": namespace.uid()});
    let metadata = json!({"name": class, "labels": {"fixture": class}, "ownerReferences": [owner]});
    let rules = json!([
        watch("", &["namespaces", "nodes"]),
        watch("networking.k8s.io", &["ingressclasses"]),
        watch("gateway.networking.k8s.io", &["gatewayclasses"]),
        {
            "apiGroups": ["gateway.networking.k8s.io"], "resources": ["gatewayclasses/status"],
            "resourceNames": [class], "verbs": ["update"],
        },
    ]);
    [
        json!({
            "apiVersion": "rbac.authorization.k8s.io/v1", "kind": "ClusterRole", "metadata": metadata, "rules": rules,
        }),
        json!({
            "apiVersion": "rbac.authorization.k8s.io/v1", "kind": "ClusterRoleBinding", "metadata": metadata,
            "roleRef": {"apiGroup": "rbac.authorization.k8s.io", "kind": "ClusterRole", "name": class},
            "subjects": [{"kind": "ServiceAccount", "name": "traefik", "namespace": namespace.name()}],
        }),
        json!({
            "apiVersion": "networking.k8s.io/v1", "kind": "IngressClass", "metadata": metadata,
            "spec": {"controller": "traefik.io/ingress-controller"},
        }),
        json!({
            "apiVersion": "gateway.networking.k8s.io/v1", "kind": "GatewayClass", "metadata": metadata,
            "spec": {"controllerName": "traefik.io/gateway-controller"},
        }),
    ]
}

fn namespaced_objects(class: &str) -> [Value; 5] {
    let metadata = json!({"name": "traefik"});
    let rules = json!([
        watch("", &["services", "secrets", "configmaps"]),
        watch("discovery.k8s.io", &["endpointslices"]),
        watch("networking.k8s.io", &["ingresses"]),
        watch(
            "gateway.networking.k8s.io",
            &["gateways", "httproutes", "grpcroutes", "tlsroutes", "backendtlspolicies", "referencegrants"]
        ),
        {
            "apiGroups": ["networking.k8s.io", "gateway.networking.k8s.io"], "resources": ["*/status"],
            "verbs": ["update"],
        },
    ]);
    [
        json!({"apiVersion": "v1", "kind": "ServiceAccount", "metadata": metadata}),
        json!({"apiVersion": "rbac.authorization.k8s.io/v1", "kind": "Role", "metadata": metadata, "rules": rules}),
        json!({
            "apiVersion": "rbac.authorization.k8s.io/v1", "kind": "RoleBinding", "metadata": metadata,
            "roleRef": {"apiGroup": "rbac.authorization.k8s.io", "kind": "Role", "name": "traefik"},
            "subjects": [{"kind": "ServiceAccount", "name": "traefik"}],
        }),
        json!({
            "apiVersion": "v1", "kind": "Service", "metadata": metadata,
            "spec": {"selector": {"fixture": "traefik"}, "ports": [{"port": PORT}]},
        }),
        json!({
            "apiVersion": "gateway.networking.k8s.io/v1", "kind": "Gateway", "metadata": {"name": "public"},
            "spec": {"gatewayClassName": class, "listeners": [{"name": "http", "protocol": "HTTP", "port": PORT}]},
        }),
    ]
}

fn watch(group: &str, resources: &[&str]) -> Value {
    json!({"apiGroups": [group], "resources": resources, "verbs": ["get", "list", "watch"]})
}

fn pod(namespace: &str, class: &str, address: &str) -> Value {
    let args = json!([
        "--global.checknewversion=false",
        "--global.sendanonymoususage=false",
        "--log.level=INFO",
        "--log.nocolor=true",
        "--ping=true",
        format!("--entrypoints.traefik.address=:{PING_PORT}"),
        format!("--entrypoints.web.address=:{PORT}"),
        "--providers.providersthrottleduration=100ms",
        format!("--providers.kubernetesingress.namespaces={namespace}"),
        format!("--providers.kubernetesingress.ingressclass={class}"),
        format!("--providers.kubernetesingress.ingressendpoint.ip={address}"),
        format!("--providers.kubernetesgateway.namespaces={namespace}"),
        format!("--providers.kubernetesgateway.labelselector=fixture={class}"),
        format!("--providers.kubernetesgateway.statusaddress.ip={address}"),
    ]);
    let probe = json!({"httpGet": {"path": "/ping", "port": PING_PORT}, "periodSeconds": 1, "timeoutSeconds": 5});
    let mut pod = fixture_pod("traefik", json!({"image": IMAGE, "args": args, "readinessProbe": probe}));
    pod["spec"]["serviceAccountName"] = json!("traefik");
    // Without a request it would get next to no CPU beside a busy API server, and go on sending to pods that are gone.
    pod["spec"]["containers"][0]["resources"] = json!({"requests": {"cpu": "100m"}});
    pod
}

/// Like [`crate::http_client`], but it follows no redirect, which would lead out of the tunnel.
fn client() -> reqwest::Client {
    let builder = reqwest::Client::builder().no_proxy().tls_certs_only([]).pool_max_idle_per_host(0);
    builder
        .redirect(reqwest::redirect::Policy::none())
        .timeout(Duration::from_secs(20))
        .build()
        .expect("an HTTP client")
}
