//! Rebuilding a database from the files of one member.

use std::path::{Path, PathBuf};

use e2e::control_plane::free_port;
use e2e::programs::{command, etcd_versions, run};
use e2e::{Object, eventually};
use etcd_client::{Client, MemberAddOptions};
use futures::future::join_all;
use rustix::process::Signal;
use serde_json::{Value, json};
use tokio::process::Child;

use super::test_env::{Engine, INCARNATION, TestEnv, assert_refused, edit, files, signal};

struct Member {
    engine: Engine,
    volume: PathBuf,
    peer: String,
}

fn launch(env: &TestEnv, volume: &Path, peers: &[String], nth: usize, state: &str) -> (Child, String) {
    let all: Vec<_> = peers.iter().enumerate().map(|(nth, peer)| format!("{nth}={peer}")).collect();
    let flags = [
        format!("--name={nth}"),
        format!("--listen-peer-urls={}", peers[nth]),
        format!("--initial-advertise-peer-urls={}", peers[nth]),
        format!("--initial-cluster={}", all.join(",")),
        format!("--initial-cluster-state={state}"),
        "--unsafe-no-fsync=false".into(),
        "--pre-vote".into(),
    ];
    env.launch(&volume.join(INCARNATION), &flags.each_ref().map(String::as_str))
}

fn peer_url() -> String {
    format!("http://127.0.0.1:{}", free_port())
}

/// The leader comes first.
async fn cluster(env: &TestEnv, size: usize) -> Vec<Member> {
    let peers: Vec<_> = (0..size).map(|_| peer_url()).collect();
    let start = async |nth| {
        let volume = env.directory();
        let (process, url) = launch(env, &volume, &peers, nth, "new");
        let mut engine = Engine::connect(process, url).await;
        let status = engine.client.status().await.expect("a status");
        (
            status.header().expect("a header").member_id() != status.leader(),
            Member { engine, volume, peer: peers[nth].clone() },
        )
    };
    let mut members = join_all((0..size).map(start)).await;
    members.sort_by_key(|(follows, _)| *follows);
    members.into_iter().map(|(_, member)| member).collect()
}

fn rescue_args(env: &TestEnv, members: &[Member], volume: &Path) -> Value {
    let mut args = env.seed_args(json!({"survivor": {"directory": INCARNATION}}));
    args["volume"] = json!(volume);
    args["previous"] = json!({"remote": members[0].engine.remote(), "revision": 1});
    args["previous"]["remote"]["endpoints"] = members.iter().map(|member| member.engine.url.as_str()).collect();
    args
}

async fn inspect(env: &TestEnv, volume: &Path) -> Result<Value, String> {
    env.work("inspect", &json!({"volume": volume, "scratch": env.directory(), "incarnation": INCARNATION})).await
}

async fn checksums(volume: &Path) -> String {
    run(command("find").arg(volume.join(INCARNATION)).args(["-type", "f", "-exec", "cksum", "{}", "+"])).await
}

/// All at once, as in a power cut.
async fn cut_power(members: &mut [Member]) {
    members.iter().for_each(|member| signal(&member.engine.process, Signal::KILL));
    for member in members {
        member.engine.process.wait().await.expect("etcd ends");
    }
}

#[tokio::test]
async fn on_every_engine_a_follower_gives_each_write_in_its_log_and_its_files_stay_untouched() {
    for version in etcd_versions() {
        let env = TestEnv::of(&version);
        let mut members = cluster(&env, 3).await;
        // So every write that is acknowledged is in the other follower's log, which has yet to hear of the last commit.
        cut_power(&mut members[2..]).await;
        let revision = members[0].engine.fill("key/", 50, 100).await;
        cut_power(&mut members[..2]).await;

        let volume = &members[1].volume;
        let original = checksums(volume).await;
        let (report, rebuilt) = env.seed(&rescue_args(&env, &members, volume)).await.unwrap();
        assert_eq!((&report["sourceRevision"], &report["caveat"]), (&json!(revision), &Value::Null), "{version}");
        assert_eq!(rebuilt.contents(0).await.len(), 50);
        assert_ne!(rebuilt.cluster_id, members[1].engine.cluster_id);
        assert_eq!(checksums(volume).await, original);
    }
}

#[tokio::test]
async fn of_two_survivors_of_five_the_one_that_is_behind_has_the_shorter_log() {
    let env = TestEnv::new();
    let mut members = cluster(&env, 5).await;
    members[0].engine.fill("early/", 5, 100).await;
    cut_power(&mut members[3..]).await;
    let revision = members[0].engine.fill("late/", 5, 100).await;
    cut_power(&mut members[..3]).await;

    let (ahead, behind) = tokio::join!(inspect(&env, &members[2].volume), inspect(&env, &members[4].volume));
    let (ahead, behind) = (ahead.unwrap(), behind.unwrap());
    assert!(ahead["log"]["index"].as_u64() > behind["log"]["index"].as_u64(), "{ahead} {behind}");
    assert_eq!(ahead["revision"], revision);
    assert_eq!(inspect(&env, &env.directory()).await, Ok(Value::Null));
}

#[tokio::test]
async fn a_survivor_is_taken_only_once_the_quorum_is_lost_and_from_its_process_if_its_files_are_gone() {
    let env = TestEnv::new();
    let mut members = cluster(&env, 2).await;
    let revision = members[0].engine.fill("key/", 10, 100).await;
    let contents = members[0].engine.contents(0).await;
    let mut args = rescue_args(&env, &members, &members[0].volume);
    assert_refused(env.seed(&args).await, "has a quorum");

    cut_power(&mut members[1..]).await;
    let (report, rebuilt) = env.seed(&args).await.unwrap();
    assert_eq!((&report["sourceRevision"], &report["caveat"]), (&json!(revision), &Value::Null));
    assert_eq!(rebuilt.contents(0).await, contents);

    (args["volume"], args["content"]) = (json!(env.directory()), json!({"survivor": {}}));
    let (report, rebuilt) = env.seed(&args).await.unwrap();
    assert!(report["caveat"].text().contains("only its running process"), "{report}");
    assert_eq!(rebuilt.contents(0).await, contents);
}

#[tokio::test]
async fn on_every_engine_a_learner_is_a_survivor_too() {
    for version in etcd_versions() {
        let env = TestEnv::of(&version);
        let mut members = cluster(&env, 1).await;
        let (volume, peers) = (env.directory(), [members[0].peer.clone(), peer_url()]);
        let learner = Some(MemberAddOptions::new().with_is_learner());
        members[0].engine.client.member_add([&peers[1]], learner).await.unwrap();
        let (mut process, url) = launch(&env, &volume, &peers, 1, "existing");
        let revision = members[0].engine.fill("key/", 10, 100).await;
        eventually("the learner to catch up", 60, async || {
            let status = Client::connect([&url], None).await.ok()?.status().await.ok()?;
            (status.header()?.revision() == revision).then_some(())
        })
        .await;
        process.kill().await.unwrap();
        cut_power(&mut members).await;

        for volume in [&volume, &members[0].volume] {
            let found = inspect(&env, volume).await.unwrap();
            assert!(found["revision"] == revision && found["log"].is_object(), "{version}: {found}");
        }
    }
}

#[tokio::test]
async fn a_damaged_log_leaves_the_database_file_and_says_so() {
    let env = TestEnv::new();
    let mut members = cluster(&env, 1).await;
    members[0].engine.fill("key/", 10, 100).await;
    let contents = members[0].engine.contents(0).await;
    members[0].engine.stop().await;
    let member = members[0].volume.join(INCARNATION).join("member");
    let log = files(&member.join("wal")).into_iter().find(|name| name.ends_with(".wal")).unwrap();
    edit(&member.join("wal").join(log), |bytes| bytes[900..1100].fill(7));

    let (report, rebuilt) = env.seed(&rescue_args(&env, &members, &members[0].volume)).await.unwrap();
    assert!(report["caveat"].text().contains("is damaged"), "{report}");
    assert_eq!(rebuilt.contents(0).await, contents);

    edit(&member.join("snap/db"), |bytes| bytes.fill(7));
    assert_refused(inspect(&env, &members[0].volume).await, "cannot be opened alone");
}
