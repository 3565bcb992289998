//! A mutating admission webhook.

use std::net::Ipv4Addr;
use std::sync::Arc;

use base64::{Engine, prelude::BASE64_STANDARD};
use bytes::Bytes;
use http_body_util::{BodyExt, Full};
use hyper::{body::Incoming, server::conn::http1, service::service_fn};
use hyper_util::rt::TokioIo;
use rustls::{ServerConfig, crypto::CryptoProvider, pki_types::PrivateKeyDer};
use serde_json::{Value, json};
use tokio::net::TcpListener;
use tokio_rustls::TlsAcceptor;

use crate::{Namespace, eventually};

async fn review(request: http::Request<Incoming>) -> hyper::Result<http::Response<Full<Bytes>>> {
    let asked: Value = serde_json::from_slice(&request.collect().await?.to_bytes()).expect("an AdmissionReview");
    let patch = json!([{"op": "add", "path": "/metadata/labels/version", "value": "rewritten"}]);
    let patch = BASE64_STANDARD.encode(patch.to_string());
    let response = json!({"uid": asked["request"]["uid"], "allowed": true, "patchType": "JSONPatch", "patch": patch});
    let answer = json!({"apiVersion": asked["apiVersion"], "kind": asked["kind"], "response": response});
    Ok(http::Response::new(answer.to_string().into()))
}

impl Namespace {
    /// Until the test ends, sets the label `version` of this namespace's new pods to `rewritten`.
    pub async fn rewrite_version_label(&self) {
        let issued = rcgen::generate_simple_self_signed(["127.0.0.1".into()]).expect("a certificate");
        let key = PrivateKeyDer::Pkcs8(issued.signing_key.serialize_der().into());
        let config =
            ServerConfig::builder_with_provider(CryptoProvider::get_default().expect("a TLS provider").clone());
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
            "namespaceSelector": {"matchLabels": {"kubernetes.io/metadata.name": self.name()}},
        });
        self.create(json!({
            "apiVersion": "admissionregistration.k8s.io/v1", "kind": "MutatingWebhookConfiguration",
            "metadata": {"name": self.name()}, "webhooks": [webhook],
        }))
        .await;
        let metadata = json!({"name": "probe", "labels": {"version": "1"}});
        let spec = json!({"containers": [{"name": "main", "image": "a"}]});
        let probe = json!({"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": spec});
        let is_rewritten = |pod: &Value| pod["metadata"]["labels"]["version"] == "rewritten";
        eventually("the webhook to be in force", 60, async || self.try_dry_run(&probe).await.ok().filter(is_rewritten))
            .await;
    }
}
