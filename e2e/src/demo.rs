//! Proves each basic sample on a cluster where its operator runs. `make demo` shows this, and the kind suite runs it.

use std::collections::BTreeSet;

use serde_json::{Value, json};

use crate::{Namespace, Object, Operator};

/// Where `make demo` installs the operators.
pub const NAMESPACE: &str = "novacraft";

/// Applies the operator's sample, checks its main features, and leaves it running. `say` is called with each result.
pub async fn prove(operator: Operator, ns: &Namespace, say: &dyn Fn(&str)) {
    let sample = ns.apply(operator.sample()).await;
    let say = |text: &str| say(&format!("{} {}: {text}", operator.kind(), sample.name()));
    match operator {
        Operator::WebApp => webapp(ns, sample.name(), &say).await,
        Operator::PodSet => podset(ns, sample.name(), &say).await,
        Operator::ChronosDb => chronosdb(ns, sample.name(), &say).await,
    }
}

async fn webapp(ns: &Namespace, name: &str, say: &dyn Fn(&str)) {
    let runs = async |count: i32| {
        ns.wait_ready("WebApp", name).await;
        let all = |it: &Value| it["status"]["readyReplicas"] == count && it["status"]["replicas"] == count;
        ns.wait("Deployment", name, &format!("{count}/{count}"), all).await;
    };
    runs(2).await;
    say("its Deployment is 2/2");
    let page = ns.fetch(name, 80, "/").await;
    assert!(page.to_lowercase().contains("hello"), "the Service answered with another page: {page}");
    say("fetched its page through the Service on port 80");

    let mut larger = Operator::WebApp.sample();
    larger["spec"]["replicas"] = json!(3);
    ns.apply(larger).await;
    runs(3).await;
    say("applying replicas: 3 scaled it to 3/3");

    ns.delete("WebApp", name).await;
    ns.wait_gone("Deployment", name).await;
    ns.wait_gone("Service", name).await;
    say("deleting it removed the Deployment and the Service");
    ns.apply(Operator::WebApp.sample()).await;
    runs(2).await;
}

async fn podset(ns: &Namespace, name: &str, say: &dyn Fn(&str)) {
    let runs = async |count: usize| {
        let is_running = |pod: &&Value| pod["status"]["phase"] == "Running";
        let living = |pods: &[Value]| pods.iter().filter(|pod| !pod.is_terminating()).cloned().collect::<Vec<_>>();
        let all =
            |pods: &[Value]| living(pods).len() == count && living(pods).iter().filter(is_running).count() == count;
        let pods = living(&ns.wait_list("Pod", &format!("app={name}"), &format!("{count} running"), all).await);
        let names: Vec<_> = pods.iter().map(|pod| pod.name().to_owned()).collect();
        ns.wait("PodSet", name, "podNames names its pods", |set| set["status"]["podNames"] == json!(names)).await;
        names
    };
    let before = runs(3).await;
    say(&format!("three pods run, named in status.podNames: {}", before.join(", ")));

    ns.delete("Pod", &before[0]).await;
    assert!(!runs(3).await.contains(&before[0]));
    say(&format!("deleted {}, and it was replaced", before[0]));

    for count in [5, 3] {
        ns.scale("PodSet", name, count).await;
        runs(count.unsigned_abs() as usize).await;
        say(&format!("scaled to {count}"));
    }
}

async fn chronosdb(ns: &Namespace, name: &str, say: &dyn Fn(&str)) {
    let database = ns.database(name).await;
    let status = ns.wait_ready("ChronosDB", name).await["status"].take();
    ns.wait("StatefulSet", name, "3/3", |set| set["status"]["readyReplicas"] == 3).await;
    let leaders = status["members"].items().iter().filter(|member| member["role"] == "Leader").count();
    let mut client = database.client().await;
    let members = client.member_list().await.expect("the list of members");
    assert_eq!((members.members().len(), leaders), (3, 1), "expected three members and one leader: {status}");
    say(&format!("three etcd members on volumes, led by {}", status["leader"].text()));

    let value = format!("hello at {}", chrono::Utc::now().to_rfc3339());
    client.put("demo", value.as_str(), None).await.expect("a write through the client Service");
    say("wrote a key through the client Service, under mutual TLS with the client Secret");

    let selector = format!("db.novacraft.com/database={name},db.novacraft.com/component=member");
    let pods = ns.list("Pod", &selector).await;
    let old: BTreeSet<_> = pods.iter().map(Object::uid).collect();
    futures::future::join_all(pods.iter().map(|pod| ns.delete("Pod", pod.name()))).await;
    let replaced = |pods: &[Value]| pods.iter().filter(|pod| !old.contains(pod.uid()) && pod.is("Ready")).count() == 3;
    ns.wait_list("Pod", &selector, "three new ones ready", replaced).await;
    assert_eq!(database.dump("demo").await.get(&b"demo"[..]), Some(&value.into_bytes()), "the key is lost");
    ns.wait_ready("ChronosDB", name).await;
    say("deleted all three pods at once, and read the key back");
}
