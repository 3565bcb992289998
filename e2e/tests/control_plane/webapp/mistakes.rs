//! Mistakes that admission cannot see, and those that were stored before it could.

use e2e::control_plane::ControlPlane;
use e2e::{Object, Operator, eventually};
use serde_json::json;

use super::{apply, shop, start};

#[tokio::test]
async fn a_mistake_is_named_before_anything_rolls() {
    let (ns, _operator) = start().await;
    apply(&ns, json!({})).await;
    let app =
        apply(&ns, json!({"image": "shop:2", "resources": {"requests": {"cpu": 2}, "limits": {"cpu": 0.5}}})).await;
    assert!(app.is_stalled_by("InvalidSpec"), "{app:#}");
    assert!(ns.kubectl(&["get", "webapp"]).await.contains("spec.resources.requests.cpu, 2, is above its limit, 0.5"));
    assert_eq!(ns.get("Deployment", "shop").await["metadata"]["generation"], 1);
    assert!(!apply(&ns, json!({"image": "shop:2"})).await.is("Stalled"));
}

#[tokio::test]
async fn a_stored_mistake_leaves_the_rest_editable() {
    let plane = ControlPlane::start_with(&[], "serviceaccount", &[]).await;
    let (ns, crds) = (plane.namespace().await, Operator::WebApp.crds().await);
    let mut lenient = crds.clone();
    lenient[0]["spec"]["versions"][0]["schema"]["openAPIV3Schema"] =
        json!({"type": "object", "x-kubernetes-preserve-unknown-fields": true});
    ns.cluster().install_crds(&lenient).await;
    let mistakes = [
        json!({"resources": {"requests": {"memory": "1Gi"}, "limits": {"memory": "512m"}}, "strategy": {"type": "recreate"}}),
        json!({"resources": {"limits": {"memory": "512MB"}}, "volumeMounts": [{"name": "a", "mountPath": "/a"}]}),
    ];
    for (name, spec) in ["a", "b"].into_iter().zip(mistakes.clone()) {
        let mut app = shop(spec);
        app["metadata"]["name"] = name.into();
        ns.create(app).await;
    }
    ns.cluster().install_crds(&crds).await;
    eventually("the rules to hold", 60, async || ns.try_dry_run(&shop(mistakes[1].clone())).await.err()).await;

    for name in ["a", "b"] {
        ns.patch("WebApp", name, json!({"spec": {"image": "shop:2", "resources": {"requests": {"cpu": 1}}}})).await;
        ns.patch_status("WebApp", name, json!({"replicas": 1})).await;
    }
}

#[tokio::test]
async fn a_selector_may_be_corrected_until_it_has_made_a_deployment() {
    let (ns, _operator) = start().await;
    assert!(apply(&ns, json!({"selector": {"matchLabels": {"my tier": "web"}}})).await.is_stalled_by("Rejected"));
    let expression = json!({"matchExpressions": [{"key": "tier", "operator": "Exists"}]});
    assert!(apply(&ns, json!({"selector": expression})).await.is_stalled_by("InvalidSpec"));
    let selector = json!({"matchLabels": {"tier": "web"}});
    assert!(!apply(&ns, json!({"selector": selector})).await.is("Stalled"));
    assert_eq!(ns.get("Deployment", "shop").await["spec"]["selector"], selector);
    assert!(ns.try_apply(shop(json!({}))).await.unwrap_err().contains("spec.selector cannot be changed"));
}
