//! Pods whose labels a mutating webhook rewrites.

use std::{net::Ipv4Addr, sync::Arc};

use base64::{Engine, prelude::BASE64_STANDARD};
use bytes::Bytes;
use e2e::{Namespace, Object, eventually};
use http_body_util::{BodyExt, Full};
use hyper::{body::Incoming, server::conn::http1, service::service_fn};
use hyper_util::rt::TokioIo;
use rustls::{ServerConfig, crypto::CryptoProvider, pki_types::PrivateKeyDer};
use serde_json::{Value, json};
use tokio::net::TcpListener;
use tokio_rustls::TlsAcceptor;

use super::{created, full, start, template, wait_pods, workers};

async fn review(request: http::Request<Incoming>) -> hyper::Result<http::Response<Full<Bytes>>> {
    let asked: Value = serde_json::from_slice(&request.collect().await?.to_bytes()).expect("an AdmissionReview");
    let patch = json!([{"op": "add", "path": "/metadata/labels/version", "value": "rewritten"}]);
    let patch = BASE64_STANDARD.encode(patch.to_string());
    let response = json!({"uid": asked["request"]["uid"], "allowed": true, "patchType": "JSONPatch", "patch": patch});
    let answer = json!({"apiVersion": asked["apiVersion"], "kind": asked["kind"], "response": response});
    Ok(http::Response::new(answer.to_string().into()))
}

/// Until the test ends, rewrites the label `version` of the new pods of this namespace.
async fn rewrite_version(ns: &Namespace) {
    let issued = rcgen::generate_simple_self_signed(["127.0.0.1".into()]).expect("a certificate");
    let key = PrivateKeyDer::Pkcs8(issued.signing_key.serialize_der().into());
    let config = ServerConfig::builder_with_provider(CryptoProvider::get_default().expect("a TLS provider").clone());
    let config = config.with_safe_default_protocol_versions().expect("TLS versions that it supports");
    let config = config.with_no_client_auth().with_single_cert(vec![issued.cert.der().clone()], key);
    let acceptor = TlsAcceptor::from(Arc::new(config.expect("a matching key")));
    let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).await.expect("a loopback port");
    let url = format!("https://{}/", listener.local_addr().expect("an address"));
    tokio::spawn(async move {
        while let Ok((stream, _)) = listener.accept().await {
            if let Ok(stream) = acceptor.accept(stream).await {
                tokio::spawn(http1::Builder::new().serve_connection(TokioIo::new(stream), service_fn(review)));
            }
        }
    });

    let webhook = json!({
        "name": "labels.example.com", "admissionReviewVersions": ["v1"], "sideEffects": "None",
        "clientConfig": {"url": url, "caBundle": BASE64_STANDARD.encode(issued.cert.pem())},
        "rules": [{"apiGroups": [""], "apiVersions": ["v1"], "operations": ["CREATE"], "resources": ["pods"]}],
        "namespaceSelector": {"matchLabels": {"kubernetes.io/metadata.name": ns.name()}},
    });
    ns.create(json!({
        "apiVersion": "admissionregistration.k8s.io/v1", "kind": "MutatingWebhookConfiguration",
        "metadata": {"name": ns.name()}, "webhooks": [webhook],
    }))
    .await;
    let metadata = json!({"name": "probe", "labels": {"version": "1"}});
    let probe = json!({"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": template("a")["spec"]});
    let is_rewritten = |pod: &Value| pod["metadata"]["labels"]["version"] == "rewritten";
    eventually("the webhook to be in force", 60, async || ns.try_dry_run(&probe).await.ok().filter(is_rewritten)).await;
}

#[tokio::test]
async fn pod_whose_label_admission_rewrote_is_kept_and_can_still_be_released() {
    let (ns, operator) = start().await;
    rewrite_version(&ns).await;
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
