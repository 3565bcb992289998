//! The database under test, with its user, its bucket and its key, and the little that its owner does for it.

use std::ops::Deref;

use e2e::{Namespace, Object, Operator, kind, programs};
use serde_json::{Value, json};

use crate::{clock, history::PREFIX, volumes};

pub(crate) const KIND: &str = "ChronosDB";
pub(crate) const BACKUP: &str = "ChronosDBBackup";
pub(crate) const RESTORE: &str = "ChronosDBRestore";
pub(crate) const NAME: &str = "db";
pub(crate) const USER: &str = "app";
pub(crate) const MEMBERS: &str = "db.novacraft.com/database=db,db.novacraft.com/component=member";
pub(crate) const MOST_MEMBERS: usize = 5;
pub(crate) const HEAL_WITHIN: u64 = 600;
const REBUILT: &str = "rebuilt";

#[derive(Clone)]
pub(crate) struct Site(Namespace);

impl Deref for Site {
    type Target = Namespace;

    fn deref(&self) -> &Namespace {
        &self.0
    }
}

pub(crate) fn resource(kind: &str, name: &str, spec: Value) -> Value {
    json!({"apiVersion": "db.novacraft.com/v1alpha1", "kind": kind, "metadata": {"name": name}, "spec": spec})
}

/// The two releases that upgrades go between. Of the default ones only the newest may have authentication, so there
/// they go between two images of it.
pub(crate) fn releases() -> [String; 2] {
    let [_, middle, newest] = kind::etcd_versions();
    if kind::has_named_engines() { [middle, newest] } else { [newest, REBUILT.into()] }
}

impl Site {
    /// Returns once the database is created, before it is ready.
    pub(crate) async fn new() -> Self {
        let site = Self(kind::exclusive_namespace(&[]).await.within(HEAL_WITHIN));
        let newest = &kind::etcd_versions()[2];
        let rebuilt = json!({"version": newest, "image": format!("quay.io/coreos/etcd:v{newest}")});
        site.install(Operator::ChronosDb, json!({"catalog": {REBUILT: rebuilt}})).await;
        volumes::remove_all(&site).await;
        volumes::provide(&site).await;
        let minio = site.minio().await;
        let key = json!({"identity": programs::age_key().await.0});
        site.create(json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "key"}, "stringData": key}))
            .await;
        let s3 =
            json!({"bucket": minio.bucket, "endpoint": minio.endpoint, "credentialsSecret": minio.credentials_secret});
        let spec = json!({
            "version": releases()[0],
            "storage": {"size": "1Gi", "storageClassName": volumes::CLASS},
            "auth": {"enabled": true},
            "tls": {"rotationGrace": "5s"},
            "backup": {"destination": {"s3": s3}, "continuous": {"enabled": true}, "encryption": {"secret": "key"}},
        });
        site.create(resource(KIND, NAME, spec)).await;
        let permissions = json!([{"prefix": PREFIX, "access": "ReadWrite"}]);
        site.create(resource("ChronosDBUser", USER, json!({"database": NAME, "permissions": permissions}))).await;
        site
    }

    pub(crate) async fn change(&self, spec: Value) {
        self.patch(KIND, NAME, json!({"spec": spec})).await;
    }

    /// For readers that go on while the API server is away.
    pub(crate) async fn fetch_json(&self, group: &str, path: &str) -> Option<Value> {
        serde_json::from_str(&self.cluster().text(&format!("/{group}/namespaces/{}/{path}", self.name())).await.ok()?)
            .ok()
    }

    /// Waits until the database passes `check`. Meanwhile it does two things that the status asks of the user: it
    /// deletes an upgrade's failed backup, and discards set-aside data. It repairs nothing else.
    pub(crate) async fn tend_until(&self, what: &str, check: impl Fn(&Value) -> bool) -> Value {
        loop {
            let to_discard =
                |it: &Value| json!(it["status"]["setAside"].items().iter().map(|it| &it["name"]).collect::<Vec<_>>());
            let is_discarded = |it: &Value| to_discard(it).items() == it["spec"]["storage"]["discard"].items();
            let needs_user = |it: &Value| it.is_stalled_by("UpgradeBackupFailed") || !is_discarded(it);
            let database = self.wait(KIND, NAME, what, |it| it.is_observed() && (check(it) || needs_user(it))).await;
            if !is_discarded(&database) {
                self.change(json!({"storage": {"discard": to_discard(&database)}})).await;
            } else if check(&database) {
                return database;
            } else {
                clock::log("  The upgrade's backup has failed, and is deleted");
                self.delete(BACKUP, database["status"]["upgrade"]["backup"].text()).await;
                self.wait(KIND, NAME, "another backup", |it| !it.is_stalled_by("UpgradeBackupFailed")).await;
            }
        }
    }

    pub(crate) async fn wait_healthy(&self) {
        self.tend_until("to heal", |it| it.is("Ready") && !it.is("RotatingCA") && it["status"]["phase"] == "Running")
            .await;
        self.wait_list("Pod", MEMBERS, "to be ready", |pods| pods.iter().all(|pod| pod.is("Ready"))).await;
        self.wait_ready("ChronosDBUser", USER).await;
    }

    /// The status of a backup or a restore, once it has ended.
    pub(crate) async fn end_of(&self, kind: &str, name: &str) -> Value {
        let has_ended = |it: &Value| ["Completed", "Failed"].contains(&it["status"]["phase"].text());
        let status = self.wait(kind, name, "to end", has_ended).await["status"].take();
        clock::log(format!("  {kind} {name}: {}, {}", status["phase"].text(), status["message"].text()));
        status
    }
}
