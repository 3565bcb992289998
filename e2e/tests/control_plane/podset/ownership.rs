//! Which pods are a set's.

use std::time::Duration;

use e2e::Object;
use serde_json::{Value, json};

use super::{POD_WATCH, created, deleted, full, start, template, wait_pods, workers};

#[tokio::test]
async fn orphans_of_an_earlier_set_are_adopted_also_when_the_watch_lags() {
    let (ns, operator) = start().await;
    ns.apply(workers(json!({"replicas": 3}))).await;
    let names = full(&ns, 3).await;
    operator.proxy().delay_watches_of(POD_WATCH, Duration::from_secs(2));
    ns.delete_with("PodSet", "workers", json!({"propagationPolicy": "Orphan"})).await;
    ns.wait_gone("PodSet", "workers").await;

    let set = ns.apply(workers(json!({"replicas": 3}))).await;
    assert_eq!(full(&ns, 3).await, names);
    for name in names {
        // The status counts a pod as soon as it is about to be adopted.
        ns.wait("Pod", &name, "to be adopted", |pod| pod["metadata"]["ownerReferences"][0]["uid"] == set.uid()).await;
    }
    assert_eq!([created(&operator), deleted(&operator)], [3, 0]);
}

#[tokio::test]
async fn pods_of_others_with_the_same_labels_are_not_counted_or_deleted() {
    let (ns, operator) = start().await;
    ns.apply(workers(json!({"replicas": 1}))).await;
    let ours = ns.get("Pod", &full(&ns, 1).await[0]).await["metadata"].take();
    let other = ns.create(json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "workers"}})).await;
    let owner =
        json!({"apiVersion": "v1", "kind": "ConfigMap", "name": "workers", "uid": other.uid(), "controller": true});
    let mut foreign_pods = Vec::new();
    for metadata in [
        json!({"name": "bare", "labels": ours["labels"]}),
        json!({"name": "owned", "labels": ours["labels"], "annotations": ours["annotations"], "ownerReferences": [owner]}),
    ] {
        foreign_pods.push(
            ns.create(json!({"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": template("a")["spec"]}))
                .await,
        );
    }
    for count in [2, 0] {
        ns.scale("PodSet", "workers", count).await;
        wait_pods(&ns, count as usize, |name| name.starts_with("workers-")).await;
    }
    operator.settle().await;
    for foreign in foreign_pods {
        assert_eq!(ns.get("Pod", foreign.name()).await, foreign);
    }
}

#[tokio::test]
async fn changing_a_label_releases_a_pod_and_adding_one_does_not() {
    let (ns, operator) = start().await;
    ns.apply(workers(json!({"replicas": 4}))).await;
    let names = full(&ns, 4).await;
    let edits = ["note=kept", "app=debug", "app.example.com/podset-", "app.example.com/podset=other"];
    for (name, edit) in names.iter().zip(edits) {
        ns.kubectl(&["label", "--overwrite", "pod", name, edit]).await;
    }
    assert!(wait_pods(&ns, 4, |name| !names[1..].iter().any(|released| released == name)).await.contains(&names[0]));
    for name in &names[1..] {
        ns.wait("Pod", name, "to have no owner", |pod| pod["metadata"]["ownerReferences"] == Value::Null).await;
    }
    operator.settle().await;
    assert_eq!(created(&operator), 7);

    ns.delete("PodSet", "workers").await;
    ns.wait_list("Pod", "", "only the released ones", |pods| pods.iter().map(Object::name).eq(&names[1..])).await;
}
