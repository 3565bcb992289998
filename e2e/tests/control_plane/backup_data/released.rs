//! The backups and the archive that the first release wrote still restore.

use e2e::programs::{command, run};
use e2e::{Object, fixture};
use serde_json::{Value, json};

use super::test_env::{Contents, Engine, TestEnv};

fn read(path: &str) -> Value {
    serde_json::from_slice(&std::fs::read(fixture(path)).expect("a fixture")).expect("JSON")
}

/// A copy of the destination, so that no worker can change the fixture.
async fn destination(env: &TestEnv) -> Value {
    let (store, directory) = env.volume();
    run(command("cp").arg("-R").arg(fixture("destination/shop")).arg(directory)).await;
    store
}

fn keys_at(revision: i64) -> Contents {
    let entry = |(key, stored): (&String, &Value)| {
        let [created, changed, lease] =
            ["createRevision", "modRevision", "lease"].map(|field| stored[field].as_i64().expect("a number"));
        (key.as_bytes().to_vec(), (stored["value"].text().as_bytes().to_vec(), created, changed, lease))
    };
    read("keys.json")[revision.to_string()].as_object().expect("a listed revision").iter().map(entry).collect()
}

async fn assert_is_at(revision: i64, restored: Result<(Value, Engine), String>) {
    let (report, engine) = restored.expect("a restore");
    assert_eq!(report["sourceRevision"], revision);
    assert_eq!(engine.contents(0).await, keys_at(revision));
}

#[tokio::test]
async fn a_released_snapshot_restores_exactly() {
    let env = TestEnv::new();
    let scope = json!({"backup": read("objects/chronosdbbackup.json")["status"]["path"]});
    let content = json!({"stored": {"store": destination(&env).await, "scope": scope, "target": "snapshot"}});
    assert_is_at(5, env.seed(&env.seed_args(content)).await).await;
}

#[tokio::test]
async fn a_released_archive_restores_exactly_to_a_revision_and_to_its_end() {
    let env = TestEnv::new();
    let store = destination(&env).await;
    assert_is_at(11, env.restore_to(&store, json!({"revision": 11})).await).await;
    assert_is_at(13, env.restore_to(&store, json!("latest")).await).await;
}

#[tokio::test]
async fn a_released_head_extends_the_window_past_the_last_segment() {
    let env = TestEnv::new();
    let time = read("destination/shop/orders/archive/1-ubahzp/head.json")["time"].take();
    assert_is_at(13, env.restore_to(&destination(&env).await, json!({"time": time})).await).await;
}
