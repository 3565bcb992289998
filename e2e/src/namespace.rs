//! A test's own namespace, and reading and writing the objects in it.

use std::fs::File;
use std::sync::Arc;

use http::Method;
use serde_json::{Value, json};

use crate::cluster::{Failure, JSON, MERGE};
use crate::waiting::{Poll, eventually};
use crate::{Cluster, Manifest, Object, diagnostics, programs};

/// Marks the namespaces that the harness made, and may therefore delete.
pub(crate) const TEST_LABEL: &str = "e2e.novacraft.com/test";

/// Kinds are named as in a manifest (`"Pod"`, `"WebApp"`). Cluster-scoped ones work too.
#[derive(Clone)]
pub struct Namespace {
    shared: Arc<Shared>,
    pub(crate) timeout_seconds: u64,
}

struct Shared {
    name: String,
    cluster: Cluster,
    /// On kind, the test's lock on the cluster. A namespace that has one is deleted when it is dropped.
    cluster_lock: Option<File>,
}

impl Namespace {
    /// Creates a namespace that is named after the running test.
    pub(crate) async fn generate(cluster: Cluster, timeout_seconds: u64, cluster_lock: Option<File>) -> Self {
        let thread = std::thread::current();
        let test = thread.name().and_then(|name| name.rsplit("::").next()).unwrap_or("test");
        let test: String = test.chars().map(|c| if c.is_ascii_alphanumeric() { c } else { '-' }).take(24).collect();
        let name = format!("{}-{:05x}", test.trim_matches('-').to_lowercase(), rand::random::<u32>() >> 12);
        let namespace = Self { shared: Arc::new(Shared { name, cluster, cluster_lock }), timeout_seconds };
        let metadata = json!({"name": namespace.name(), "labels": {TEST_LABEL: "true"}});
        namespace.create(json!({"apiVersion": "v1", "kind": "Namespace", "metadata": metadata})).await;
        // Pods are refused until this exists.
        namespace.wait("ServiceAccount", "default", "to exist", |_| true).await;
        namespace
    }

    /// A namespace that outlives this handle. It is created if need be.
    pub async fn named(cluster: Cluster, name: &str) -> Self {
        let namespace =
            Self { shared: Arc::new(Shared { name: name.into(), cluster, cluster_lock: None }), timeout_seconds: 180 };
        namespace.apply(json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": name}})).await;
        namespace
    }

    /// A second namespace for the same test.
    pub async fn sibling(&self) -> Self {
        let cluster_lock =
            self.shared.cluster_lock.as_ref().map(|cluster_lock| cluster_lock.try_clone().expect("a file handle"));
        Self::generate(self.cluster().clone(), self.timeout_seconds, cluster_lock).await
    }

    pub fn name(&self) -> &str {
        &self.shared.name
    }

    pub fn cluster(&self) -> &Cluster {
        &self.shared.cluster
    }

    pub fn client(&self) -> kube::Client {
        self.cluster().client()
    }

    /// From now on, refuses pods that do not pass the `restricted` Pod Security level.
    pub async fn restrict(&self) {
        let labels = json!({"pod-security.kubernetes.io/enforce": "restricted"});
        self.patch("Namespace", self.name(), json!({"metadata": {"labels": labels}})).await;
    }

    /// Applies on the server, refusing unknown fields as kubectl does.
    pub async fn try_apply(&self, manifest: impl Manifest) -> Result<Value, String> {
        self.cluster().apply(self.name(), &manifest.into_value()).await
    }

    pub async fn apply(&self, manifest: impl Manifest) -> Value {
        self.try_apply(manifest).await.unwrap_or_else(|error| panic!("apply failed: {error}"))
    }

    pub async fn try_create(&self, manifest: impl Manifest) -> Result<Value, String> {
        let object = manifest.into_value();
        let created = self.request(Method::POST, object["kind"].text(), "?fieldValidation=Strict", JSON, &object).await;
        created.map_err(|failure| failure.message)
    }

    /// Creates an object in a dry run, which validation, admission and quotas still check.
    pub async fn try_dry_run(&self, object: &Value) -> Result<Value, String> {
        let answer = self.request(Method::POST, object["kind"].text(), "?dryRun=All", JSON, object).await;
        answer.map_err(|failure| failure.message)
    }

    pub async fn create(&self, manifest: impl Manifest) -> Value {
        self.try_create(manifest).await.unwrap_or_else(|error| panic!("create failed: {error}"))
    }

    /// Sends a JSON merge patch. `name` may end in a subresource, as in `web/scale`.
    pub async fn try_patch(&self, kind: &str, name: &str, patch: impl Manifest) -> Result<Value, String> {
        let rest = format!("/{name}?fieldManager=e2e&fieldValidation=Strict");
        self.request(Method::PATCH, kind, &rest, MERGE, &patch.into_value()).await.map_err(|failure| failure.message)
    }

    pub async fn patch(&self, kind: &str, name: &str, patch: impl Manifest) -> Value {
        self.try_patch(kind, name, patch).await.unwrap_or_else(|error| panic!("patch of {kind} {name} failed: {error}"))
    }

    /// Patches the status, given with or without the `status` key around it.
    pub async fn patch_status(&self, kind: &str, name: &str, patch: impl Manifest) -> Value {
        let patch = patch.into_value();
        let patch = if patch.get("status").is_some() { patch } else { json!({"status": patch}) };
        self.patch(kind, &format!("{name}/status"), patch).await
    }

    /// Scales through the `/scale` subresource.
    pub async fn scale(&self, kind: &str, name: &str, replicas: i32) {
        self.patch(kind, &format!("{name}/scale"), json!({"spec": {"replicas": replicas}})).await;
    }

    pub async fn find(&self, kind: &str, name: &str) -> Option<Value> {
        match self.request(Method::GET, kind, &format!("/{name}"), JSON, &Value::Null).await {
            Ok(object) => Some(object),
            Err(Failure { code: 404, .. }) => None,
            Err(Failure { message, .. }) => panic!("get of {kind} {name} failed: {message}"),
        }
    }

    pub async fn get(&self, kind: &str, name: &str) -> Value {
        self.find(kind, name).await.unwrap_or_else(|| panic!("there is no {kind} {name}"))
    }

    /// The objects that match a label selector; `""` matches all.
    pub async fn list(&self, kind: &str, selector: &str) -> Vec<Value> {
        let query = format!("?labelSelector={}", selector.replace(' ', "%20"));
        match self.request(Method::GET, kind, &query, JSON, &Value::Null).await {
            Ok(mut list) => serde_json::from_value(list["items"].take()).unwrap_or_default(),
            Err(Failure { message, .. }) => panic!("list of {kind} failed: {message}"),
        }
    }

    /// Deletes an object if it exists, and its dependents in the background, without waiting.
    pub async fn delete(&self, kind: &str, name: &str) {
        self.delete_with(kind, name, json!({"propagationPolicy": "Background"})).await;
    }

    /// Deletes with `DeleteOptions`, such as `{"gracePeriodSeconds": 0}`.
    pub async fn delete_with(&self, kind: &str, name: &str, options: Value) {
        match self.request(Method::DELETE, kind, &format!("/{name}"), JSON, &options).await {
            Ok(_) | Err(Failure { code: 404, .. }) => {}
            Err(Failure { message, .. }) => panic!("delete of {kind} {name} failed: {message}"),
        }
    }

    /// The Events about objects of this name, oldest first, in core/v1's form (`reason`, `message`, `type`).
    /// Those of the API server's address check are left out: it may race with any new Service, and then warns.
    pub async fn events(&self, name: &str) -> Vec<Value> {
        let mut events = self.list("Event", "").await;
        events.retain(|event| event["involvedObject"]["name"] == name);
        events.retain(|event| event["reportingComponent"] != "ipallocator-repair-controller");
        events.sort_by_key(|event| event["eventTime"].as_str().unwrap_or(event["firstTimestamp"].text()).to_owned());
        events
    }

    /// The first Event with this reason about the object of this name.
    pub async fn wait_event(&self, name: &str, reason: &str, seconds: u64) -> Value {
        let find = async || self.events(name).await.into_iter().find(|event| event["reason"] == reason);
        eventually(&format!("an Event {reason}"), seconds, find).await
    }

    /// One decoded value of a Secret.
    pub async fn secret(&self, name: &str, key: &str) -> Vec<u8> {
        crate::object::decoded(&self.get("Secret", name).await, key)
    }

    pub async fn try_kubectl(&self, arguments: &[&str]) -> Result<String, String> {
        programs::try_run(self.cluster().command("kubectl").args(["-n", self.name()]).args(arguments), "").await
    }

    pub async fn kubectl(&self, arguments: &[&str]) -> String {
        self.try_kubectl(arguments).await.unwrap_or_else(|error| panic!("{error}"))
    }

    /// Prints now what a failed test prints when the namespace is dropped.
    pub fn print_diagnostics(&self) {
        diagnostics::print(self.cluster(), self.name());
    }

    async fn request(
        &self,
        method: Method,
        kind: &str,
        rest: &str,
        type_: &str,
        body: &Value,
    ) -> Result<Value, Failure> {
        let collection = self.cluster().collection(self.name(), kind).await;
        self.cluster().request(method, &format!("{collection}{rest}"), type_, body).await
    }
}

impl Namespace {
    /// This namespace, with another deadline for its waits.
    pub fn within(&self, seconds: u64) -> Self {
        let mut namespace = self.clone();
        namespace.timeout_seconds = seconds;
        namespace
    }

    /// Waits until the object exists and passes `check`.
    pub async fn wait(&self, kind: &str, name: &str, what: &str, mut check: impl FnMut(&Value) -> bool) -> Value {
        let mut poll = Poll::new(self.timeout_seconds);
        loop {
            let last = match self.find(kind, name).await {
                Some(object) if check(&object) => return object,
                Some(object) => format!("its status is {:#}", object["status"]),
                None => "it does not exist".into(),
            };
            assert!(
                poll.again().await,
                "timed out after {} s waiting for {kind} {name}: {what}; {last}",
                self.timeout_seconds
            );
        }
    }

    /// Waits until the object is `Ready` at its present generation.
    pub async fn wait_ready(&self, kind: &str, name: &str) -> Value {
        self.wait(kind, name, "Ready", |object| object.is_observed() && object.is("Ready")).await
    }

    /// Waits until a condition has this status at the present generation, and returns the condition.
    pub async fn wait_condition(&self, kind: &str, name: &str, type_: &str, status: &str) -> Value {
        let holds = |object: &Value| {
            object.is_observed() && object.condition(type_).is_some_and(|condition| condition["status"] == status)
        };
        let object = self.wait(kind, name, &format!("{type_}={status}"), holds).await;
        object.condition(type_).cloned().unwrap_or_default()
    }

    pub async fn wait_gone(&self, kind: &str, name: &str) {
        let gone = async || self.find(kind, name).await.is_none().then_some(());
        eventually(&format!("{kind} {name} to be gone"), self.timeout_seconds, gone).await;
    }

    /// Waits until the objects that match a label selector pass `check`.
    pub async fn wait_list(
        &self,
        kind: &str,
        selector: &str,
        what: &str,
        mut check: impl FnMut(&[Value]) -> bool,
    ) -> Vec<Value> {
        let mut poll = Poll::new(self.timeout_seconds);
        loop {
            let items = self.list(kind, selector).await;
            if check(&items) {
                return items;
            }
            let names: Vec<_> = items.iter().map(Object::name).take(20).collect();
            assert!(
                poll.again().await,
                "timed out after {} s waiting for {kind}s: {what}; {names:?}",
                self.timeout_seconds
            );
        }
    }
}

impl Drop for Shared {
    fn drop(&mut self) {
        if std::thread::panicking() {
            diagnostics::print(&self.cluster, &self.name);
            if std::env::var_os("E2E_KEEP").is_some() {
                return;
            }
        }
        if self.cluster_lock.is_some() {
            programs::run_blocking(self.cluster.command("kubectl").args([
                "delete",
                "namespace",
                &self.name,
                "--wait=false",
            ]));
        }
    }
}
