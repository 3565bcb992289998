//! The fixtures that other tests rely on really work.

use std::time::Duration;

use e2e::{Object, eventually, kind};
use serde_json::json;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;

#[tokio::test]
async fn fixtures_are_reached_through_their_service() {
    let ns = kind::namespace(&[]).await;
    ns.restrict().await;
    ns.minio().await;
    ns.fetch("minio", 9000, "/minio/health/ready").await;
}

#[tokio::test]
async fn a_tunnel_outlasts_idleness_and_the_reset_of_another_connection() {
    let ns = kind::namespace(&[]).await;
    ns.minio().await;
    let is_served = async |connection: &mut TcpStream| {
        connection.write_all(b"GET /minio/health/ready HTTP/1.1\r\nHost: minio\r\n\r\n").await.ok()?;
        let mut answer = Vec::new();
        while !answer.ends_with(b"\r\n\r\n") {
            answer.push(connection.read_u8().await.ok()?);
        }
        answer.starts_with(b"HTTP/1.1 200").then_some(())
    };
    let exercise = async |address| {
        let connect = async || {
            let mut connection = TcpStream::connect(address).await.ok()?;
            is_served(&mut connection).await.map(|()| connection)
        };
        let mut lasting = eventually("the Service to answer", 60, connect).await;
        let mut other = connect().await.expect("a second connection");
        other.write_all(b"GET / HTTP/1.1\r\nHost: minio\r\n\r\n").await.unwrap();
        // Closing with an unread answer resets.
        other.peek(&mut [0]).await.unwrap();
        drop(other);
        tokio::time::sleep(Duration::from_secs(3)).await;
        assert!(is_served(&mut lasting).await.is_some(), "the connection through {address} has ended");
    };
    let (usual, by_api) = (ns.tunnel("minio", 9000).await, ns.tunnel_by_api("minio", 9000).await);
    tokio::join!(exercise(usual), exercise(by_api));
}

#[tokio::test]
async fn traefik_serves_an_ingress_and_a_route_and_writes_their_status() {
    let ns = kind::namespace(&[]).await;
    let (metadata, labels) = (json!({"name": "hello"}), json!({"app": "hello"}));
    let container = json!({"name": "main", "image": "nginxdemos/hello", "imagePullPolicy": "IfNotPresent"});
    let template = json!({"metadata": {"labels": labels}, "spec": {"containers": [container]}});
    let spec = json!({"selector": {"matchLabels": labels}, "template": template});
    ns.apply(json!({"apiVersion": "apps/v1", "kind": "Deployment", "metadata": metadata, "spec": spec})).await;
    let spec = json!({"selector": labels, "ports": [{"port": 80}]});
    ns.apply(json!({"apiVersion": "v1", "kind": "Service", "metadata": metadata, "spec": spec})).await;
    let traefik = ns.traefik().await;
    assert!(traefik.get("ingress.example.com", "/").await.unwrap_err().contains("404 Not Found"));

    let backend = json!({"service": {"name": "hello", "port": {"number": 80}}});
    let http = json!({"paths": [{"path": "/", "pathType": "Prefix", "backend": backend}]});
    let spec = json!({"ingressClassName": traefik.class(), "rules": [{"host": "ingress.example.com", "http": http}]});
    ns.apply(json!({"apiVersion": "networking.k8s.io/v1", "kind": "Ingress", "metadata": metadata, "spec": spec}))
        .await;
    let route = json!({
        "apiVersion": "gateway.networking.k8s.io/v1", "kind": "HTTPRoute", "metadata": metadata,
        "spec": {
            "parentRefs": [{"name": "public"}], "hostnames": ["route.example.com"],
            "rules": [{"backendRefs": [{"name": "hello", "port": 80}]}],
        },
    });
    let defaulted = json!({
        "matches": [{"path": {"type": "PathPrefix", "value": "/"}}],
        "backendRefs": [{"group": "", "kind": "Service", "name": "hello", "port": 80, "weight": 1}],
    });
    assert_eq!(ns.apply(route).await["spec"]["rules"], json!([defaulted]));

    for host in ["ingress.example.com", "route.example.com"] {
        let page = eventually(&format!("{host} to be served"), 120, async || traefik.get(host, "/").await.ok()).await;
        assert!(page.to_lowercase().contains("hello"), "{page}");
    }
    ns.wait("Ingress", "hello", "to have Traefik's address", |ingress| {
        ingress["status"]["loadBalancer"]["ingress"][0]["ip"] == traefik.address()
    })
    .await;
    ns.wait("HTTPRoute", "hello", "to be accepted, with its backend", |route| {
        let parent = json!({"status": route["status"]["parents"][0]});
        parent.is("Accepted") && parent.is("ResolvedRefs")
    })
    .await;
}

#[test]
fn engines_are_read_as_people_write_them() {
    let engines = kind::parse_engines("v3.5.33, 3.6.14=example.com:5000/etcd:own  3.7.1=/opt/etcd,").unwrap();
    let engines = engines.each_ref().map(|engine| (engine.version.as_str(), engine.source.as_deref()));
    assert_eq!(
        engines,
        [("3.5.33", None), ("3.6.14", Some("example.com:5000/etcd:own")), ("3.7.1", Some("/opt/etcd"))]
    );
}

#[test]
fn a_list_that_the_upgrade_tests_cannot_use_is_refused() {
    for (list, cause) in [
        ("3.6.14,3.7.1", "three releases"),
        ("3.5.33,3.6,3.7.1", "'3.6'"),
        ("3.7.1,3.6.14,3.5.33", "oldest"),
        ("3.6.9,3.6.11,3.6.14", "two minor versions"),
    ] {
        assert!(kind::parse_engines(list).unwrap_err().contains(cause), "{list}");
    }
}
