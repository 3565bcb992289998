//! Of two replicas, one works at a time.

use e2e::control_plane::{self, Process};
use e2e::{Namespace, Object, Operator, eventually};
use rustix::process::Signal;

const SET: &str = "example-podset";

async fn leads(replica: &Process) -> bool {
    replica.metrics().await.sum("leader_election_master_status", &[]) == 1.0
}

async fn wait_for_lead(replica: &Process) {
    eventually("the standby to lead", 60, async || leads(replica).await.then_some(())).await;
}

async fn scale(ns: &Namespace, replicas: i32) {
    ns.scale("PodSet", SET, replicas).await;
    ns.wait("PodSet", SET, "scaled", |set| set["status"]["replicas"] == replicas).await;
}

/// A leader that has done some work, and a standby that is ready.
async fn pair() -> (Namespace, Process, Process) {
    let ns = control_plane::namespace().await;
    let leader = ns.operator(Operator::PodSet).arg("--leader-elect").start().await;
    let standby = ns.operator(Operator::PodSet).arg("--leader-elect").start().await;
    ns.apply(Operator::PodSet.sample()).await;
    scale(&ns, 3).await;
    leader.settle().await;
    assert!(leads(&leader).await && !leads(&standby).await);
    (ns, leader, standby)
}

#[tokio::test]
async fn leader_releases_the_lease_on_sigterm() {
    let (ns, mut leader, standby) = pair().await;
    assert_eq!(standby.writes(), []);
    assert_eq!(leader.metrics().await.get("podset_desired_replicas", &[("name", SET)]), Some(3.0));
    assert_eq!(standby.metrics().await.get("podset_desired_replicas", &[]), None);

    let holder = async || ns.list("Lease", "").await.remove(0)["spec"]["holderIdentity"].take();
    let before = holder().await;
    assert!(leader.terminate().await.success());
    assert_ne!(holder().await, before);
    wait_for_lead(&standby).await;
    scale(&ns, 4).await;
}

#[tokio::test]
async fn leader_that_is_cut_off_stops_before_another_starts() {
    let (ns, leader, mut standby) = pair().await;
    leader.proxy().go_away();
    wait_for_lead(&standby).await;
    assert!(!leads(&leader).await);
    assert_eq!(leader.metrics().await.get("podset_ready", &[]), None);

    let writes = leader.writes();
    leader.proxy().come_back();
    scale(&ns, 4).await;
    assert_eq!(leader.writes(), writes);

    // It is a standby now, and can lead again.
    standby.terminate().await;
    scale(&ns, 5).await;
    assert_eq!(ns.list("Pod", "").await.len(), 5);
}

#[tokio::test]
async fn leader_that_wakes_from_a_freeze_writes_nothing() {
    let (ns, leader, _standby) = pair().await;
    let writes = leader.writes();
    leader.signal(Signal::STOP);
    // The frozen leader's watch holds this change when it wakes.
    scale(&ns, 5).await;
    leader.signal(Signal::CONT);
    eventually("the old leader to step down", 60, async || (!leads(&leader).await).then_some(())).await;
    leader.settle().await;
    assert_eq!(leader.writes(), writes);
    assert_eq!(ns.list("Pod", "").await.len(), 5);
}

#[tokio::test]
async fn replicas_that_watch_different_namespaces_share_a_named_lease() {
    let ns = control_plane::namespace().await;
    let other = ns.sibling().await;
    let launch = || ns.operator(Operator::PodSet).arg("--leader-elect").arg("--leader-election-id=shared");
    let old = launch().start().await;
    wait_for_lead(&old).await;
    let new = launch().arg(&format!("--namespace={}", other.name())).start().await;
    assert!(!leads(&new).await);
    assert_eq!(ns.list("Lease", "").await.iter().map(Object::name).collect::<Vec<_>>(), ["shared"]);
}
