//! Pods whose labels a mutating webhook rewrites.

use e2e::Object;
use serde_json::{Value, json};

use super::{created, full, start, wait_pods, workers};

#[tokio::test]
async fn pod_whose_label_admission_rewrote_is_kept_and_can_still_be_released() {
    let (ns, operator) = start().await;
    ns.rewrite_version_label().await;
    ns.apply(workers(json!({"replicas": 2}))).await;
    let names = full(&ns, 2).await;
    operator.settle().await;
    assert_eq!(created(&operator), 2);

    for (name, edit) in names.iter().zip(["app=debug", "version=debug"]) {
        assert_eq!(ns.get("Pod", name).await["metadata"]["labels"]["version"].text(), "rewritten");
        ns.kubectl(&["label", "--overwrite", "pod", name, edit]).await;
        ns.wait("Pod", name, "to have no owner", |pod| pod["metadata"]["ownerReferences"].is_null()).await;
    }
    wait_pods(&ns, 2, |name| !names.iter().any(|released| released == name)).await;
}

#[tokio::test]
async fn such_a_pod_is_kept_also_if_the_answer_to_its_create_is_lost() {
    let (ns, operator) = start().await;
    ns.rewrite_version_label().await;
    operator.proxy().drop_responses("POST", "/pods", 2);
    ns.apply(workers(json!({"replicas": 2}))).await;
    for name in full(&ns, 2).await {
        let is_recorded =
            |pod: &Value| pod["metadata"]["annotations"]["app.example.com/labels"].text().contains("version=rewritten");
        ns.wait("Pod", &name, "its labels to be recorded", is_recorded).await;
    }
    operator.settle().await;
    assert_eq!(created(&operator), 2);
}
