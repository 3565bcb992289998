//! All three operators, installed for the whole cluster, and a namespace with a resource of each.

use std::collections::BTreeMap;
use std::ops::Deref;

use e2e::kind::{self, Database, Disturbance};
use e2e::{Namespace, Object, Operator, Release};
use futures::future::join_all;
use serde_json::{Value, json};

pub(crate) const DATABASE: &str = "ChronosDB";
pub(crate) const BACKUP: &str = "ChronosDBBackup";
pub(crate) const RESTORE: &str = "ChronosDBRestore";
pub(crate) const CLAIM: &str = "PersistentVolumeClaim";
pub(crate) const ORDERS: &str = "orders";
pub(crate) const RECORD: &str = "orders-record";

pub(crate) type Keys = BTreeMap<Vec<u8>, Vec<u8>>;

/// Dereferences to the workloads' namespace. The fields are dropped in this order.
pub(crate) struct Installation {
    pub(crate) orders: Database,
    workloads: Namespace,
    _charts: Disturbance,
    operators: Namespace,
}

impl Drop for Installation {
    fn drop(&mut self) {
        // The operators' logs go with their charts.
        if std::thread::panicking() {
            self.operators.print_diagnostics();
        }
    }
}

impl Deref for Installation {
    type Target = Namespace;

    fn deref(&self) -> &Namespace {
        &self.workloads
    }
}

impl Installation {
    /// Installs a release, and under it a WebApp, a PodSet and a database of three members with an archive.
    pub(crate) async fn of(release: Release) -> Self {
        let operators = kind::exclusive_namespace(&[]).await;
        let charts = operators.cluster_wide_leftovers();
        let workloads = operators.sibling().await;
        let site = Self { orders: workloads.database(ORDERS).await, workloads, operators, _charts: charts };
        site.install(release).await;

        site.apply(Operator::WebApp.sample()).await;
        site.apply(Operator::PodSet.sample()).await;
        site.create_database(ORDERS, json!({"replicas": 3, "backup": {"continuous": {"enabled": true}}})).await;
        site.wait_all_ready().await;
        site.wait_archived().await;
        site
    }

    async fn install(&self, release: Release) {
        join_all(Operator::ALL.map(|operator| self.operators.install_release(release, operator))).await;
    }

    /// Replaces the operators, charts and CRDs, and waits until the new operators have reconciled each resource.
    pub(crate) async fn move_to(&self, release: Release) {
        eprintln!("moving to {}", release.name());
        self.install(release).await;
        for (kind, name) in resources() {
            self.patch_status(kind, &name, json!({"observedGeneration": 0})).await;
            self.wait(kind, &name, "to be reconciled", Object::is_observed).await;
        }
    }

    pub(crate) async fn wait_all_ready(&self) {
        for (kind, name) in resources() {
            self.wait_ready(kind, &name).await;
        }
    }

    /// The database's status, once it is Ready.
    pub(crate) async fn ready(&self) -> Value {
        self.wait_ready(DATABASE, ORDERS).await["status"].take()
    }

    /// Waits until the archive's window has the present revision, and returns the window.
    pub(crate) async fn wait_archived(&self) -> Value {
        let revision = self.revision().await;
        let covers = |it: &Value| {
            it.is("Archiving") && it["status"]["backup"]["window"]["toRevision"].as_i64() >= Some(revision)
        };
        let what = format!("revision {revision} to be archived");
        self.wait(DATABASE, ORDERS, &what, covers).await["status"]["backup"]["window"].take()
    }

    /// The UID and the restart counts of each pod of a workload, member or archiver, once all are ready.
    pub(crate) async fn pods(&self) -> BTreeMap<String, Value> {
        let lasts = |pod: &&Value| pod["spec"]["restartPolicy"] == "Always";
        let are_ready = |pods: &[Value]| pods.iter().filter(lasts).all(|pod| pod.is("Ready") && !pod.is_terminating());
        let identity = |pod: &Value| {
            let restarts = pod["status"]["containerStatuses"].items().iter().map(|it| &it["restartCount"]);
            (pod.name().to_owned(), json!({"uid": pod.uid(), "restarts": restarts.collect::<Vec<_>>()}))
        };
        self.wait_list("Pod", "!fixture", "all to be ready", are_ready)
            .await
            .iter()
            .filter(lasts)
            .map(identity)
            .collect()
    }

    pub(crate) async fn record(&self) -> Value {
        record_in(&self.get("ConfigMap", RECORD).await)
    }

    pub(crate) async fn revision(&self) -> i64 {
        let answer = self.orders.client().await.get("any", None).await.expect("a read");
        answer.header().expect("a header").revision()
    }

    /// Writes 20 keys, and returns all that the database then holds.
    pub(crate) async fn fill(&self, prefix: &str) -> Keys {
        let mut client = self.orders.client().await;
        for key in 0..20 {
            client.put(format!("{prefix}{key}"), rand::random::<[u8; 16]>(), None).await.expect("a write");
        }
        self.orders.dump("").await
    }

    pub(crate) async fn assert_holds(&self, keys: &Keys) {
        let stored = self.orders.dump("").await;
        let lost = keys.iter().filter(|(key, value)| stored.get(*key) != Some(*value));
        let lost: Vec<_> = lost.map(|(key, _)| String::from_utf8_lossy(key)).collect();
        assert!(lost.is_empty(), "these keys are lost or changed: {lost:?}");
    }

    pub(crate) async fn back_up(&self, name: &str) {
        self.complete(BACKUP, name, json!({"database": ORDERS})).await;
    }

    /// Restores in place, and waits until all members have joined.
    pub(crate) async fn restore(&self, name: &str, source: Value) {
        let before = self.get(DATABASE, ORDERS).await["status"]["clusterId"].take();
        self.complete(RESTORE, name, json!({"database": ORDERS, "source": source})).await;
        let is_restored = |it: &Value| it.is("Ready") && it["status"]["clusterId"] != before;
        self.wait(DATABASE, ORDERS, "to be Ready on the restored data", is_restored).await;
    }

    /// Restores a backup into a new database, and returns what that holds.
    pub(crate) async fn copy_of(&self, backup: &str) -> Keys {
        let name = format!("copy-of-{backup}");
        self.create_database(&name, json!({"replicas": 1, "restoreFrom": {"backupName": backup}})).await;
        self.wait_ready(DATABASE, &name).await;
        self.database(&name).await.dump("").await
    }

    /// Runs a shell script in the directory of a claim, and returns what it printed.
    pub(crate) async fn on_volume(&self, claim: &str, script: &str) -> String {
        let (node, path) = self.volume_path(claim).await;
        self.on_node(&node, &["sh", "-ec", &format!("cd \"$1\"; {script}"), "sh", &path]).await
    }

    async fn create_database(&self, name: &str, mut spec: Value) {
        spec["storage"] = json!({"size": "1Gi"});
        spec["resources"] = json!({"requests": {"cpu": "10m"}});
        self.create(manifest(DATABASE, name, spec)).await;
    }

    async fn complete(&self, kind: &str, name: &str, spec: Value) {
        self.create(manifest(kind, name, spec)).await;
        let has_ended = |it: &Value| ["Completed", "Failed"].contains(&it["status"]["phase"].text());
        let status = self.wait(kind, name, "to end", has_ended).await["status"].take();
        assert_eq!(status["phase"], "Completed", "{kind} {name}: {status:#}");
    }
}

/// Null if it is no JSON.
pub(crate) fn record_in(config_map: &Value) -> Value {
    serde_json::from_str(config_map["data"]["record.json"].text()).unwrap_or_default()
}

fn resources() -> [(&'static str, String); 3] {
    let sample = |operator: Operator| (operator.kind(), operator.sample().name().to_owned());
    [sample(Operator::WebApp), sample(Operator::PodSet), (DATABASE, ORDERS.into())]
}

fn manifest(kind: &str, name: &str, spec: Value) -> Value {
    json!({"apiVersion": "db.novacraft.com/v1alpha1", "kind": kind, "metadata": {"name": name}, "spec": spec})
}
