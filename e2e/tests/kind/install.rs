//! Installing, upgrading and removing the operators as a platform team does.

use std::collections::BTreeMap;

use chrono::{DateTime, TimeDelta, Utc};
use e2e::kind::{self, Image};
use e2e::programs::{command, run};
use e2e::{Namespace, Object, Operator, demo};
use futures::future::join_all;
use serde_json::{Value, json};

const DATABASE: &str = "my-chronos-instance";

/// Each workload pod's identity, and how often its containers have started.
async fn running(ns: &Namespace) -> BTreeMap<String, Value> {
    let pods = ns.wait_list("Pod", "!fixture", "2 + 3 + 3 pods", |pods| {
        let lasting = pods.iter().filter(|pod| pod["status"]["phase"] != "Succeeded");
        lasting.map(|pod| pod.is("Ready") && !pod.is_terminating()).eq([true; 8])
    });
    let ready = pods.await.into_iter().filter(|pod| pod.is("Ready"));
    ready.map(|pod| (pod.uid().into(), pod["status"]["containerStatuses"][0]["restartCount"].clone())).collect()
}

/// Waits until each operator has planned for its sample once more, as it does for a new generation or a lost status.
async fn reconcile_anew(ns: &Namespace) {
    for operator in Operator::ALL {
        let name = operator.sample().name().to_owned();
        ns.patch_status(operator.kind(), &name, json!({"observedGeneration": 0})).await;
        ns.wait_ready(operator.kind(), &name).await;
    }
}

#[tokio::test]
async fn packaged_charts_run_the_samples_through_upgrade_uninstall_and_reinstall() {
    let folder = tempfile::tempdir().unwrap();
    run(command("helm").args(["package", "-d"]).arg(folder.path()).args(Operator::ALL.map(Operator::chart))).await;
    let newer = join_all(Operator::ALL.map(|operator| Image::load(operator, "-next"))).await;

    let home = kind::exclusive_namespace(&[]).await;
    home.restrict().await;
    let _leftovers = home.cluster_wide_leftovers();
    let install = async |operator: Operator, values| {
        let chart = folder.path().join(format!("{operator}-{}.tgz", env!("CARGO_PKG_VERSION")));
        home.install_for_cluster(operator, &chart, values).await;
    };
    let upgrade =
        async |operator: Operator| install(operator, json!({"image": newer[operator as usize].values()})).await;
    join_all(Operator::ALL.map(|operator| install(operator, json!({})))).await;

    let (ns, doomed) = (home.sibling().await, home.sibling().await);
    doomed.restrict().await;
    let mut small = Operator::ChronosDb.sample();
    small["spec"]["replicas"] = json!(1);
    doomed.apply(small).await;
    doomed.apply(Operator::PodSet.sample()).await;
    join_all(Operator::ALL.map(|operator| demo::prove(operator, &ns, &|text| eprintln!("{text}")))).await;
    doomed.wait_ready("ChronosDB", DATABASE).await;
    let pods = running(&ns).await;
    let writer = ns.database(DATABASE).await.writer().await;

    join_all(Operator::ALL.map(upgrade)).await;
    let is_newer = |pod: &Value| pod["spec"]["containers"][0]["image"].text().ends_with("-next");
    home.wait_list("Pod", "", "only new operators", |pods| pods.iter().all(is_newer)).await;
    reconcile_anew(&ns).await;
    assert_eq!(running(&ns).await, pods, "upgrading the operators restarted a pod");

    home.helm(&[&["uninstall", "--wait"][..], &Operator::ALL.map(Operator::name)].concat()).await.unwrap();
    home.wait_list("Pod", "", "no operator", <[_]>::is_empty).await;
    doomed.delete("Namespace", doomed.name()).await;
    ns.fetch("my-webapp", 80, "/").await;
    writer.wait_for_write().await;
    home.wait_gone("Namespace", doomed.name()).await;

    join_all(Operator::ALL.map(upgrade)).await;
    reconcile_anew(&ns).await;
    assert_eq!(running(&ns).await, pods, "removing and installing the operators restarted a pod");
    writer.verify().await;
}

#[tokio::test]
async fn two_namespaced_installs_keep_to_their_own() {
    let first = kind::namespace(&[Operator::PodSet]).await;
    let second = first.sibling().await;
    let set = second.apply(Operator::PodSet.sample()).await;
    first.apply(Operator::PodSet.sample()).await;
    first.wait_ready("PodSet", set.name()).await;
    assert!(!second.get("PodSet", set.name()).await.is_observed());
    let account = format!("--as=system:serviceaccount:{}:podset-operator", first.name());
    assert!(second.try_kubectl(&["get", "pods", &account]).await.unwrap_err().contains("Forbidden"));

    second.install(Operator::PodSet, json!({})).await;
    second.wait_ready("PodSet", set.name()).await;
}

#[tokio::test]
async fn leader_is_succeeded_within_3_s_of_a_shutdown_and_20_s_of_a_kill() {
    // The promise needs an API server that answers, and other tests can starve it for seconds.
    let ns = kind::exclusive_namespace(&[]).await;
    ns.install(Operator::PodSet, json!({"replicas": 2, "leaderElection": true})).await;
    let held_by_other = async |than: &Value| {
        let holder = |lease: &Value| lease["spec"]["holderIdentity"].clone();
        let taken = |leases: &[Value]| leases.iter().map(holder).any(|holder| holder != *than && holder != "");
        ns.wait_list("Lease", "", "a new holder", taken).await.remove(0)["spec"].take()
    };
    let mut lease = held_by_other(&Value::Null).await;
    for (signal, seconds) in [("TERM", 3), ("KILL", 20)] {
        let holder = lease["holderIdentity"].clone();
        let (pod, _) = holder.text().split_once('_').unwrap();
        ns.wait_ready("Pod", pod).await;
        ns.signal_containers(pod, signal).await;
        let signalled = Utc::now();
        lease = held_by_other(&holder).await;
        let gap = lease["acquireTime"].text().parse::<DateTime<Utc>>().unwrap() - signalled;
        eprintln!("succeeded {} ms after SIG{signal}", gap.num_milliseconds());
        assert!(gap < TimeDelta::seconds(seconds));
    }
    let set = ns.apply(Operator::PodSet.sample()).await;
    ns.wait_ready("PodSet", set.name()).await;
}

#[tokio::test]
async fn a_static_operator_loads_none_of_the_hosts_name_services() {
    let ns = kind::namespace(&[]).await;
    // Under these rules, a program that tries the module finds no name at all. On a host that has it, it crashes.
    let data = json!({"nsswitch.conf": "hosts: myhostname [UNAVAIL=return] files\n"});
    ns.apply(json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "names"}, "data": data})).await;
    let Image { repository, tag } = kind::image(Operator::PodSet).await;
    let container =
        json!({"image": format!("{repository}:{tag}"), "args": ["--metrics-bind-address=localhost:8080", "crd"]});
    let mut pod = kind::fixture_pod("look-up", container);
    pod["spec"]["restartPolicy"] = json!("Never");
    pod["spec"]["volumes"] = json!([{"name": "names", "configMap": {"name": "names"}}]);
    pod["spec"]["containers"][0]["volumeMounts"] =
        json!([{"name": "names", "mountPath": "/etc/nsswitch.conf", "subPath": "nsswitch.conf"}]);
    ns.apply(pod).await;
    let has_ended = |pod: &Value| ["Succeeded", "Failed"].contains(&pod["status"]["phase"].text());
    assert_eq!(ns.wait("Pod", "look-up", "to end", has_ended).await["status"]["phase"], "Succeeded");
}
