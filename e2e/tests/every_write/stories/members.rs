//! ChronosDB's operations with real members, on kind.

use e2e::kind::{self, Database};
use e2e::{Namespace, Object, Operator};
use serde_json::{Value, json};

use super::database::{NUDGES, complete, manifest, user};
use crate::run::Run;
use crate::story::{Exception, Place, Story};

const MEMBERS: Story = Story {
    name: "members-life",
    operator: Operator::ChronosDb,
    place: Place::Kind,
    play: |run| Box::pin(life(run)),
    exceptions: &[
        NUDGES,
        Exception {
            paths: &["ChronosDB/db.status.leader", "ChronosDB/db.status.members[*].role", "ChronosDB/db.status.*.node"],
            reason: "etcd elects the leader, and the scheduler chooses the nodes",
        },
        Exception {
            paths: &["Pod/db-*.metadata.annotations.db.novacraft.com/moved-at"],
            reason: "which pods get the new image in place depends on which member leads",
        },
        Exception {
            paths: &["*.status.sizeBytes", "ChronosDB/db.status.usage"],
            reason: "the size of etcd's file depends on which writes it committed together",
        },
    ],
};

pub(super) const STORIES: &[Story] =
    &[MEMBERS, Story { name: "members-data", play: |run| Box::pin(data(run)), ..MEMBERS }];

async fn life(run: &Run) {
    let [_, older, newer] = kind::etcd_versions();
    let database = run.database("db").await;
    let spec = json!({"version": older, "upgrade": {"backupFirst": false}});
    run.operation("create", create(run, spec)).await;
    put(&database, "before").await;
    for (name, spec) in [
        ("scale up", json!({"replicas": 3})),
        ("restart", json!({"restartedAt": "once"})),
        ("upgrade", json!({"version": newer})),
        ("scale down", json!({"replicas": 1})),
    ] {
        run.operation(name, change(run, spec)).await;
        assert_eq!(value(&database).await, "before", "after {name}");
    }
}

async fn data(run: &Run) {
    let [.., version] = kind::etcd_versions();
    let database = run.database("db").await;
    run.operation("create", create(run, json!({"version": version, "auth": {"enabled": true}}))).await;
    run.operation("add a user", declare_user(run, "first")).await;
    run.operation("rotate its credential", declare_user(run, "second")).await;
    let client = database.with_login(run.get("Secret", "app-credentials").await, "/app/");
    put(&client, "saved").await;
    run.operation("back up", complete(run, "ChronosDBBackup", "first", json!({}))).await;
    put(&client, "later").await;
    let restore = async {
        complete(run, "ChronosDBRestore", "undo", json!({"source": {"backupName": "first"}})).await;
        run.wait_ready("ChronosDB", "db").await;
    };
    run.operation("restore", restore).await;
    assert_eq!(value(&client).await, "saved");
    let remove = async {
        run.delete("ChronosDBUser", "app").await;
        let is_gone = async || {
            let users = database.client().await.user_list().await.ok()?;
            (users.users() == ["root"]).then_some(())
        };
        e2e::eventually("etcd to have no user but root", 180, is_gone).await;
    };
    run.operation("remove the user", remove).await;
}

async fn create(ns: &Namespace, mut spec: Value) {
    (spec["replicas"], spec["storage"]) = (json!(1), json!({"size": "1Gi"}));
    spec["resources"] = json!({"requests": {"cpu": "10m"}});
    ns.create(manifest("ChronosDB", "db", spec)).await;
    converged(ns).await;
}

async fn change(ns: &Namespace, spec: Value) {
    ns.patch("ChronosDB", "db", json!({"spec": spec})).await;
    converged(ns).await;
}

async fn converged(ns: &Namespace) {
    let replicas = ns.wait_ready("ChronosDB", "db").await["spec"]["replicas"].take();
    for kind in ["Pod", "PersistentVolumeClaim"] {
        ns.wait_list(kind, "db.novacraft.com/database=db", "one for each member", |all| replicas == all.len()).await;
    }
}

async fn declare_user(ns: &Namespace, rotated_at: &str) {
    let mut user = user();
    user["spec"]["rotatedAt"] = json!(rotated_at);
    let old = ns.find("Secret", "app-credentials").await.map(|secret| secret.entry("username"));
    ns.apply(user).await;
    ns.wait("Secret", "app-credentials", "a new name", |secret| Some(secret.entry("username")) != old).await;
    ns.wait_ready("ChronosDBUser", "app").await;
}

async fn put(database: &Database, value: &str) {
    database.client().await.put("/app/key", value, None).await.expect("a write");
}

async fn value(database: &Database) -> String {
    let value = database.dump("/app/").await.into_values().next().expect("the key");
    String::from_utf8(value).expect("text")
}
