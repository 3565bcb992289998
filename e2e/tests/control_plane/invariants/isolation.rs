//! One broken resource never delays or stops the others.

use std::{net::Ipv4Addr, time::Duration};

use e2e::{Namespace, Object, Operator, control_plane, eventually};
use serde_json::{Value, json};
use tokio::{net::TcpListener, time::timeout};

use super::{NAME, for_every_operator, has_children, resource, wait_children};

for_every_operator!(broken_resources_hold_up_no_other);

const ADMISSION: &str = "admissionregistration.k8s.io/v1";

/// Matches the creation of children whose name holds `word`, in this namespace alone.
fn scope(ns: &Namespace, word: &str) -> (Value, Value, Value) {
    let resources = ["configmaps", "deployments", "pods", "secrets", "services", "statefulsets"];
    (
        json!([{"apiGroups": ["", "apps"], "apiVersions": ["v1"], "operations": ["CREATE"], "resources": resources}]),
        json!({"matchLabels": {"kubernetes.io/metadata.name": ns.name()}}),
        json!([{"name": "name", "expression": format!("request.name.contains('{word}')")}]),
    )
}

/// Creates nothing, and passes admission as a child named `name` would.
async fn try_child(ns: &Namespace, name: &str) -> Result<String, String> {
    ns.try_kubectl(&["create", "configmap", name, "--dry-run=server"]).await
}

async fn forbid(ns: &Namespace, word: &str) {
    let ((rules, namespaces, conditions), metadata) = (scope(ns, word), json!({"name": ns.name()}));
    let spec = json!({
        "matchConstraints": {"resourceRules": rules, "namespaceSelector": namespaces}, "matchConditions": conditions,
        "validations": [{"expression": "false", "message": "not on my watch", "reason": "Forbidden"}],
    });
    ns.create(
        json!({"apiVersion": ADMISSION, "kind": "ValidatingAdmissionPolicy", "metadata": metadata, "spec": spec}),
    )
    .await;
    let spec = json!({"policyName": ns.name(), "validationActions": ["Deny"]});
    ns.create(json!({"apiVersion": ADMISSION, "kind": "ValidatingAdmissionPolicyBinding", "metadata": metadata, "spec": spec})).await;
    let is_refused = async || try_child(ns, word).await.err().filter(|error| error.contains("not on my watch"));
    eventually("the policy to be in force", 60, is_refused).await;
}

/// Sends those requests to a webhook that never answers, for as long as the result lives.
async fn hang(ns: &Namespace, word: &str) -> TcpListener {
    let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).await.expect("a loopback port");
    let (rules, namespaces, conditions) = scope(ns, word);
    let webhook = json!({
        "name": "silent.example.com", "admissionReviewVersions": ["v1"], "sideEffects": "None", "timeoutSeconds": 30,
        "clientConfig": {"url": format!("https://{}/", listener.local_addr().expect("an address"))},
        "rules": rules, "namespaceSelector": namespaces, "matchConditions": conditions,
    });
    let metadata = json!({"name": ns.name()});
    ns.create(json!({"apiVersion": ADMISSION, "kind": "ValidatingWebhookConfiguration", "metadata": metadata, "webhooks": [webhook]})).await;
    let probes = eventually("the webhook to be in force", 60, async || try_child(ns, word).await.err());
    let hang_up = async {
        loop {
            drop(listener.accept().await);
        }
    };
    tokio::select! {
        refusal = probes => assert!(refusal.contains("silent.example.com"), "{refusal}"),
        () = hang_up => {}
    }
    listener
}

async fn broken_resources_hold_up_no_other(operator: Operator) {
    let (ns, kind) = (control_plane::namespace().await, operator.kind());
    forbid(&ns, "forbidden").await;
    let webhook = hang(&ns, "slow").await;
    for name in ["a-forbidden", "a-slow", "a-garbled"] {
        ns.apply(resource(operator, name)).await;
    }
    // The schema lets a count beyond 32 bits through, and the operators' types do not.
    ns.patch_status(kind, "a-garbled", json!({"readyReplicas": 5_000_000_000_u64})).await;
    let _process = ns.operator(operator).start().await;
    let _hanging = timeout(Duration::from_secs(60), webhook.accept()).await.expect("a-slow reaches the webhook");

    ns.apply(resource(operator, NAME)).await;
    wait_children(&ns, operator, NAME).await;
    assert!(!has_children(&ns, operator, "a-slow").await);

    for (name, cause) in [("a-forbidden", "not on my watch"), ("a-garbled", "5000000000")] {
        let stalled = ns.wait_condition(kind, name, "Stalled", "True").await;
        assert!(stalled["message"].text().contains(cause), "{stalled}");
    }
    ns.patch_status(kind, "a-garbled", json!({"readyReplicas": null})).await;
    wait_children(&ns, operator, "a-garbled").await;
    for kind in ["ValidatingAdmissionPolicyBinding", "ValidatingAdmissionPolicy", "ValidatingWebhookConfiguration"] {
        ns.delete(kind, ns.name()).await;
    }
}
