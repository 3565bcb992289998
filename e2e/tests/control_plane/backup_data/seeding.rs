//! Building a member's first data directory.

use std::path::{Path, PathBuf};

use e2e::eventually;
use e2e::programs::etcd_versions;
use etcd_client::CompactionOptions;
use serde_json::json;

use super::test_env::{TestEnv, assert_refused, backup_path, files, stored, write};

#[tokio::test]
async fn a_seed_adds_its_own_directory_and_removes_only_what_was_never_committed() {
    let env = TestEnv::new();
    let args = env.seed_args(json!("empty"));
    let volume = Path::new(args["volume"].as_str().unwrap());
    write(&volume.join("1-aaaaaa/seeded-at-serial"), "0");
    write(&volume.join("2-failed/seeded-at-serial"), "7");
    write(&volume.join("3-future/seeded-at-serial"), "9");
    write(&volume.join("2-killed.partial/member"), "an interrupted seed");

    let (report, engine) = env.seed(&args).await.unwrap();
    assert_eq!(files(volume), ["1-aaaaaa", report["incarnation"].as_str().unwrap(), "3-future"]);
    assert_eq!(engine.put("first", "write").await, 2);
}

#[tokio::test]
async fn revisions_do_not_go_backwards_through_two_restores_of_one_backup() {
    let env = TestEnv::new();
    let (mut engine, (store, _)) = (env.engine().await, env.volume());
    env.backup(&engine, &store, "old").await.unwrap();
    for _ in 0..2 {
        let seen = engine.fill("later/", 3, 10).await;
        let mut args = env.seed_args(stored(&store, json!({"backup": backup_path("old")}), json!("snapshot")));
        args["previous"] = json!({"remote": engine.remote(), "revision": 1});
        let report;
        (report, engine) = env.seed(&args).await.unwrap();
        assert_eq!(report["revision"], engine.revision().await);
        assert!(engine.revision().await > seen);
    }
}

#[tokio::test]
async fn revisions_do_not_go_backwards_when_every_key_was_deleted_and_compacted() {
    let env = TestEnv::new();
    let (first, (store, _)) = (env.engine().await, env.volume());
    env.backup(&first, &store, "low").await.unwrap();
    let (_, mut high) = env.restore(&store, "low").await.unwrap();
    high.put("only", "key").await;
    high.client.delete("only", None).await.unwrap();
    let seen = high.revision().await;
    high.client.compact(seen, Some(CompactionOptions::new().with_physical())).await.unwrap();
    env.backup(&high, &store, "high").await.unwrap();
    assert!(env.restore(&store, "high").await.unwrap().1.revision().await > seen);
}

#[tokio::test]
async fn a_backup_restores_into_the_next_series() {
    let (old, new) = (TestEnv::of(&etcd_versions()[0]), TestEnv::new());
    let (engine, (store, _)) = (old.engine().await, old.volume());
    engine.fill("key/", 5, 100).await;
    old.backup(&engine, &store, "b").await.unwrap();
    assert_eq!(new.restore(&store, "b").await.unwrap().1.contents(0).await, engine.contents(0).await);
}

#[tokio::test]
async fn a_database_that_ran_out_of_space_is_restored_writable() {
    let env = TestEnv::new();
    let (engine, (store, _)) =
        (env.engine_on(&env.directory(), &["--quota-backend-bytes=1000000"]).await, env.volume());
    eventually("the quota to be reached", 30, async || {
        engine.client.clone().put("k", vec![0; 200_000], None).await.err()
    })
    .await;
    env.backup(&engine, &store, "full").await.unwrap();
    env.restore(&store, "full").await.unwrap().1.put("room", "again").await;
}

#[tokio::test]
async fn data_beyond_the_quota_is_refused_unless_it_is_mere_history() {
    let env = TestEnv::new();
    let (engine, (store, _)) = (env.engine().await, env.volume());
    let restore = async |name: &str| {
        env.backup(&engine, &store, name).await.unwrap();
        let mut args = env.seed_args(stored(&store, json!({"backup": backup_path(name)}), json!("snapshot")));
        args["content"]["stored"]["quota"] = json!(2 << 20);
        env.seed(&args).await
    };
    for _ in 0..6 {
        engine.put("one", vec![0; 500_000]).await;
    }
    restore("history").await.unwrap();
    engine.fill("many/", 6, 500_000).await;
    assert_refused(restore("keys").await, "the database's quota is 2 MiB");
}

#[tokio::test]
async fn a_seed_that_runs_again_reports_what_it_has_built() {
    let env = TestEnv::new();
    let args = env.seed_args(json!("empty"));
    let report = env.work("seed", &args).await.unwrap();
    assert_eq!(env.work("seed", &args).await.unwrap(), report);
    assert_eq!(files(Path::new(args["volume"].as_str().unwrap())).len(), 1);
}

#[tokio::test]
async fn on_every_engine_a_directory_that_a_member_has_run_on_is_neither_removed_nor_seeded_beside() {
    for version in etcd_versions() {
        let env = TestEnv::of(&version);
        let (engine, (store, _)) = (env.engine().await, env.volume());
        env.backup(&engine, &store, "b").await.unwrap();
        let mut args = env.seed_args(stored(&store, json!({"backup": backup_path("b")}), json!("snapshot")));
        let volume = PathBuf::from(args["volume"].as_str().unwrap());
        env.work("seed", &args).await.unwrap();

        args["attempt"] = json!({"id": "second", "generation": 2, "serial": 9});
        let (served, _member) = env.seed(&args).await.unwrap();
        assert_eq!(files(&volume), [served["incarnation"].as_str().unwrap()], "the unused one is gone");

        // As with a record that has lost its cluster.
        args["attempt"] = json!({"id": "third", "generation": 2, "serial": 10});
        assert_refused(env.seed(&args).await, "holds the data of a database");
        args["content"] = json!("empty");
        assert_refused(env.seed(&args).await, "holds the data of a database");
        args["previous"] = json!({"remote": engine.remote(), "revision": 1});
        env.seed(&args).await.unwrap();
        assert_eq!(files(&volume).len(), 2);
    }
}
