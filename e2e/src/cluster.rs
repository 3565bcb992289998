//! A connection to an API server, which finds a kind's address by discovery.

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use http::Method;
use kube::config::{KubeConfigOptions, Kubeconfig};
use kube::discovery::{Discovery, Scope};
use operator_core::{build_client, install_tls_provider};
use parking_lot::Mutex;
use serde_json::Value;
use tokio::process::Command;

use crate::{Object, eventually, programs};

pub(crate) const JSON: &str = "application/json";
pub(crate) const MERGE: &str = "application/merge-patch+json";
const APPLY: &str = "application/apply-patch+yaml";

#[derive(Clone)]
pub struct Cluster {
    client: kube::Client,
    kubeconfig: PathBuf,
    routes: Arc<Mutex<HashMap<String, Route>>>,
}

#[derive(Clone)]
struct Route {
    prefix: String,
    plural: String,
    namespaced: bool,
}

/// Why a request failed. Without an answer from the server, the code is 0.
pub(crate) struct Failure {
    pub(crate) code: u16,
    pub(crate) message: String,
}

impl Cluster {
    /// A client is tied to the runtime that created it, so each test makes its own connection.
    pub async fn connect(kubeconfig: &Path) -> Self {
        install_tls_provider();
        let file = Kubeconfig::read_from(kubeconfig)
            .unwrap_or_else(|error| panic!("cannot read {}: {error}; `make cluster` writes it", kubeconfig.display()));
        let config = kube::Config::from_custom_kubeconfig(file, &KubeConfigOptions::default()).await;
        let client = build_client(config.expect("a usable kubeconfig")).expect("a usable kubeconfig");
        Self { client, kubeconfig: kubeconfig.to_owned(), routes: Arc::default() }
    }

    pub fn client(&self) -> kube::Client {
        self.client.clone()
    }

    pub fn kubeconfig(&self) -> &Path {
        &self.kubeconfig
    }

    /// A command, such as `kubectl` or `helm`, that is pointed at this cluster.
    pub fn command(&self, program: impl AsRef<std::ffi::OsStr>) -> Command {
        let mut command = programs::command(program);
        command.env("KUBECONFIG", &self.kubeconfig).env("KUBECACHEDIR", self.kubeconfig.with_extension("cache"));
        command
    }

    /// The text at a path of the API server, such as `/metrics`.
    pub async fn text(&self, path: &str) -> Result<String, String> {
        self.send(Method::GET, path, JSON, &Value::Null).await.map_err(|failure| failure.message)
    }

    /// Applies CRDs, and waits until their kinds are served.
    pub async fn install_crds(&self, crds: &[Value]) {
        for crd in crds {
            self.apply("", crd).await.unwrap_or_else(|error| panic!("the CRD {} is refused: {error}", crd.name()));
        }
        for crd in crds {
            self.route(crd["spec"]["names"]["kind"].text()).await;
        }
    }

    pub(crate) async fn apply(&self, namespace: &str, object: &Value) -> Result<Value, String> {
        let collection = self.collection(namespace, object["kind"].text()).await;
        let path = format!("{collection}/{}?fieldManager=e2e&force=true&fieldValidation=Strict", object.name());
        self.request(Method::PATCH, &path, APPLY, object).await.map_err(|failure| failure.message)
    }

    /// The path of a kind's objects in a namespace, or in all of them if it is empty.
    pub(crate) async fn collection(&self, namespace: &str, kind: &str) -> String {
        match self.route(kind).await {
            Route { prefix, plural, namespaced: true } if !namespace.is_empty() => {
                format!("{prefix}/namespaces/{namespace}/{plural}")
            }
            Route { prefix, plural, .. } => format!("{prefix}/{plural}"),
        }
    }

    pub(crate) async fn request(
        &self,
        method: Method,
        path: &str,
        type_: &str,
        body: &Value,
    ) -> Result<Value, Failure> {
        let text = self.send(method, path, type_, body).await?;
        serde_json::from_str(&text).map_err(|error| Failure { code: 0, message: format!("{path}: {error}") })
    }

    async fn send(&self, method: Method, path: &str, type_: &str, body: &Value) -> Result<String, Failure> {
        let body = if body.is_null() { Vec::new() } else { body.to_string().into_bytes() };
        let request = http::Request::builder().method(method).uri(path).header("content-type", type_).body(body);
        let answer = self.client.request_text(request.expect("a valid path"));
        match tokio::time::timeout(Duration::from_secs(70), answer).await {
            Ok(Ok(text)) => Ok(text),
            Ok(Err(kube::Error::Api(status))) => Err(Failure { code: status.code, message: status.message }),
            Ok(Err(error)) => Err(Failure { code: 0, message: format!("{path}: {error}") }),
            Err(_) => Err(Failure { code: 0, message: format!("{path}: no answer") }),
        }
    }

    async fn route(&self, kind: &str) -> Route {
        eventually(&format!("the API server to know the kind '{kind}'"), 120, async || {
            if !self.routes.lock().contains_key(kind) {
                self.discover().await;
            }
            self.routes.lock().get(kind).cloned()
        })
        .await
    }

    async fn discover(&self) {
        let Ok(discovery) = Discovery::new(self.client()).run_aggregated().await else { return };
        let mut routes = self.routes.lock();
        // The core group sorts first, so `Event` is its kind, under which all Events show.
        for group in discovery.groups_alphabetical() {
            for (resource, capabilities) in group.resources_by_stability() {
                let root = if resource.group.is_empty() { "api" } else { "apis" };
                routes.entry(resource.kind).or_insert(Route {
                    prefix: format!("/{root}/{}", resource.api_version),
                    plural: resource.plural,
                    namespaced: capabilities.scope == Scope::Namespaced,
                });
            }
        }
    }
}
