//! `make demo`: installs the three operators on the kind cluster, and proves their samples.

use chrono::Utc;
use e2e::{Namespace, Object, Operator, demo, kind};
use futures::future::join_all;
use serde_json::json;

const NEXT: &str = r#"
The samples are running. Try next:

  export KUBECONFIG=$PWD/target/kubeconfig PATH=$PATH:CACHE/bin
  kubectl get webapps,podsets,chronosdbs
  kubectl scale chronosdb my-chronos-instance --replicas=5 && kubectl get chronosdbs --watch
  kubectl delete pod my-chronos-instance-0
  kubectl explain chronosdb.spec.backup

`make down` deletes the cluster."#;

#[tokio::main(flavor = "current_thread")]
async fn main() {
    let started = std::env::var("NOVACRAFT_STARTED").ok().and_then(|seconds| seconds.parse().ok());
    let started = started.unwrap_or(Utc::now().timestamp());
    let say = |text: &str| println!("[{:3}s] {text}", Utc::now().timestamp() - started);

    let _turn = kind::sole_turn().await;
    let home = Namespace::named(kind::cluster().await, demo::NAMESPACE).await;
    home.restrict().await;
    say("Loading the operators' images, and installing their charts");
    join_all(Operator::ALL.map(async |operator| {
        home.install_for_cluster(operator, &operator.chart(), json!({})).await;
        say(&format!("{operator} is ready"));
    }))
    .await;

    let ns = Namespace::named(kind::cluster().await, "default").await;
    join_all(Operator::ALL.map(|operator| demo::prove(operator, &ns, &say))).await;
    for relay in ns.list("Pod", "fixture").await {
        ns.delete("Pod", relay.name()).await;
        ns.delete("Service", relay.name()).await;
    }
    say("Done");
    println!("{}", NEXT.replace("CACHE", &e2e::programs::cache().to_string_lossy()));
}
