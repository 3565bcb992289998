//! Operators that are installed beside others, or on unusual hosts.

use e2e::kind::{self, Image};
use e2e::{Object, Operator};
use serde_json::{Value, json};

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
