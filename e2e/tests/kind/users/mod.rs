//! ChronosDBUsers and authentication, with the database and each team in a namespace of their own.

mod clients;
mod credentials;
mod http;
mod switching;
mod tenants;

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

use e2e::kind::{self, Database, plugin, plugin_says};
use e2e::{Namespace, Object, Operator, eventually};
use serde_json::{Value, json};
use tokio::task::JoinHandle;

const KIND: &str = "ChronosDB";
const USER: &str = "ChronosDBUser";
const NAME: &str = "db";

/// The database `db`, and two tenants that may have `/a/` and `/b/`.
struct Platform {
    ns: Namespace,
    teams: [Namespace; 2],
    root: Database,
}

impl Platform {
    async fn start(spec: Value) -> Self {
        Self::start_with(spec, json!({})).await
    }

    /// `values` are the chart's.
    async fn start_with(mut spec: Value, mut values: Value) -> Self {
        let ns = kind::namespace(&[]).await;
        ns.restrict().await;
        let teams = [ns.sibling().await, ns.sibling().await];
        values["watchNamespaces"] = json!([ns.name(), teams[0].name(), teams[1].name()]);
        ns.install(Operator::ChronosDb, values).await;

        spec["auth"]["tenants"] = json!([tenant(&teams[0], "/a/"), tenant(&teams[1], "/b/")]);
        (spec["resources"], spec["storage"]) = (json!({"requests": {"cpu": "10m"}}), json!({"size": "1Gi"}));
        ns.create(manifest(KIND, NAME, spec)).await;
        ns.wait_ready(KIND, NAME).await;
        Self { root: ns.database(NAME).await, ns, teams }
    }

    async fn change(&self, spec: Value) {
        self.ns.patch(KIND, NAME, json!({"spec": spec})).await;
    }

    /// A user that may read and write under `prefix`, unless `spec` says otherwise.
    fn user(&self, name: &str, prefix: &str, spec: Value) -> Value {
        let mut whole =
            json!({"database": NAME, "databaseNamespace": self.ns.name(), "permissions": [may("ReadWrite", prefix)]});
        spec.as_object().into_iter().flatten().for_each(|(field, value)| whole[field] = value.clone());
        manifest(USER, name, whole)
    }

    /// Creates such a user, and returns the database as its clients see it.
    async fn add_user(&self, team: &Namespace, name: &str, prefix: &str, spec: Value) -> Database {
        team.create(self.user(name, prefix, spec)).await;
        self.root.with_login(secret_of(team, name).await, prefix)
    }

    /// Scales the operator to this many pods, and waits for that.
    async fn run_operators(&self, count: usize) {
        self.ns.scale("Deployment", Operator::ChronosDb.name(), count.try_into().expect("a small number")).await;
        let are_there = |pods: &[Value]| pods.len() == count && pods.iter().all(|pod| pod.is("Ready"));
        self.ns.wait_list("Pod", "app.kubernetes.io/name=chronosdb-operator", "the operators", are_there).await;
    }

    async fn is_auth_on(&self) -> bool {
        plugin_says(&self.ns, &["ctl", "--", "auth", "status"]).await.contains("Status: true")
    }
}

fn manifest(kind: &str, name: &str, spec: Value) -> Value {
    json!({"apiVersion": "db.novacraft.com/v1alpha1", "kind": kind, "metadata": {"name": name}, "spec": spec})
}

fn tenant(team: &Namespace, prefix: &str) -> Value {
    json!({"namespace": team.name(), "prefix": prefix})
}

fn may(access: &str, prefix: &str) -> Value {
    json!({"prefix": prefix, "access": access})
}

/// The user's Secret, once the user is ready.
async fn secret_of(team: &Namespace, user: &str) -> Value {
    team.get("Secret", team.wait_ready(USER, user).await["status"]["secret"].text()).await
}

/// One read, over a new connection.
async fn read(client: &Database, key: &str) -> Result<(), String> {
    let read = async { client.connect(client.tls().await).await?.get(key, None).await };
    read.await.map(drop).map_err(|error| error.to_string())
}

/// Whether etcd itself said no, as opposed to not answering.
fn is_denial<T, E: ToString>(outcome: &Result<T, E>) -> bool {
    let denials = ["permission denied", "authentication failed", "user name is empty", "user name not found"];
    outcome.as_ref().is_err_and(|error| denials.iter().any(|words| error.to_string().contains(words)))
}

async fn wait_until_denied(client: &Database, key: &str) {
    eventually(&format!("a read of {key} to be denied"), 60, async || {
        is_denial(&read(client, key).await).then_some(())
    })
    .await;
}

/// A client that keeps trying to read a key that it must never get.
struct ForbiddenRead {
    attempts: Arc<AtomicUsize>,
    task: JoinHandle<()>,
}

impl ForbiddenRead {
    fn start(client: Database, key: &'static str) -> Self {
        let attempts = Arc::<AtomicUsize>::default();
        let counted = attempts.clone();
        let task = tokio::spawn(async move {
            while !matches!(tokio::time::timeout(Duration::from_secs(2), read(&client, key)).await, Ok(Ok(()))) {
                counted.fetch_add(1, Ordering::Relaxed);
                tokio::time::sleep(Duration::from_millis(100)).await;
            }
        });
        Self { attempts, task }
    }

    async fn assert_never_succeeded(self) {
        let before = self.attempts.load(Ordering::Relaxed);
        let has_tried_again = || self.attempts.load(Ordering::Relaxed) > before + 1 || self.task.is_finished();
        eventually("one more attempt", 60, async || has_tried_again().then_some(())).await;
        assert!(!self.task.is_finished(), "a forbidden read succeeded");
    }
}

impl Drop for ForbiddenRead {
    fn drop(&mut self) {
        self.task.abort();
    }
}
