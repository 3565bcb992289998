//! The three kinds beside each other.

use e2e::{Object, Operator, control_plane};
use futures::future::join_all;

use super::{NAME, resource, wait_children, wait_idle};

#[tokio::test]
async fn three_resources_of_one_name_keep_to_their_own() {
    let ns = control_plane::namespace().await;
    let processes = join_all(Operator::ALL.map(|operator| ns.operator(operator).start())).await;
    join_all(Operator::ALL.map(|operator| ns.apply(resource(operator, NAME)))).await;
    join_all(Operator::ALL.map(|operator| wait_children(&ns, operator, NAME))).await;
    join_all(processes.iter().map(|process| wait_idle(&ns, process))).await;
    for (operator, process) in Operator::ALL.iter().zip(&processes) {
        assert!(!ns.get(operator.kind(), NAME).await.is("Stalled"), "{operator}");
        assert!(process.writes().iter().all(|write| write.method != "DELETE"), "{:#?}", process.writes());
    }

    // The database's members do not run yet, so their labels are taken from its template.
    let labels = |pod: &serde_json::Value| pod["metadata"]["labels"].clone();
    let podset = labels(&ns.list("Pod", "app.example.com/podset").await[0]);
    let webapp = labels(&ns.get("Deployment", NAME).await["spec"]["template"]);
    let database = labels(&ns.get("StatefulSet", NAME).await["spec"]["template"]);
    for kind in ["Service", "PodDisruptionBudget", "Deployment", "StatefulSet"] {
        for child in ns.list(kind, "").await {
            let selector = child["spec"]["selector"].get("matchLabels").unwrap_or(&child["spec"]["selector"]);
            let strangers = if child["metadata"]["ownerReferences"][0]["kind"] == "WebApp" {
                [&podset, &database]
            } else {
                [&podset, &webapp]
            };
            for pod in strangers {
                let selects = selector.as_object().is_some_and(|all| all.iter().all(|(key, value)| pod[key] == *value));
                assert!(!selects, "{kind} {} selects {pod}", child.name());
            }
        }
    }
}
