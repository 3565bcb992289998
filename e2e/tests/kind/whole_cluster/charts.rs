//! Installing, upgrading and removing the operators as a platform team does.

use std::collections::BTreeMap;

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
