//! Who is let in, and rotating the CAs.

use std::time::Duration;

use etcd_client::{Certificate, Identity, TlsOptions};
use rcgen::{BasicConstraints, CertificateParams, IsCa, KeyPair};

use super::*;

async fn is_let_in(site: &Site, tls: TlsOptions) -> bool {
    let database = site.database(NAME).await;
    async { database.connect(tls).await?.get("key", None).await }.await.is_ok()
}

async fn credentials(site: &Site, ca: &[u8], secret: &str, stem: &str) -> TlsOptions {
    let (certificate, key) =
        (site.secret(secret, &format!("{stem}.crt")).await, site.secret(secret, &format!("{stem}.key")).await);
    let tls = TlsOptions::new().domain_name("db-client").ca_certificate(Certificate::from_pem(ca));
    tls.identity(Identity::from_pem(certificate, key))
}

/// Asks the peer port of `db-0` for its version. A refusal has no fixed form: under TLS 1.3, the reset of the connection
/// can overtake the alert.
async fn ask_peer_port(site: &Site, secret: &str, stem: &str) -> reqwest::Result<String> {
    let identity =
        [site.secret(secret, &format!("{stem}.crt")).await, site.secret(secret, &format!("{stem}.key")).await];
    let (host, address) = (format!("db-0.db-peers.{}.svc", site.name()), site.tunnel("db-0.db-peers", 2380).await);
    let client = reqwest::Client::builder()
        .tls_certs_only(reqwest::Certificate::from_pem_bundle(&site.secret("db-member-tls", "peer-ca.crt").await)?)
        .identity(reqwest::Identity::from_pem(&identity.join(&b'\n'))?)
        .resolve(&host, address)
        // The port offers HTTP/2, and does not speak it.
        .http1_only()
        .no_proxy()
        .timeout(Duration::from_secs(20));
    let url = format!("https://{host}:{}/version", address.port());
    client.build()?.get(url).send().await?.text().await
}

#[tokio::test]
async fn the_cas_rotate_with_no_outage_and_the_old_client_is_shut_out() {
    let site = Site::new().await;
    let alarms = site.watch_alarms(NAME).await;
    let writer = site.start(json!({"tls": {"rotationGrace": "1s"}, "auth": {"enabled": true}})).await;
    let old_ca = site.secret("db-client-tls", "ca.crt").await;
    let old = Identity::from_pem(
        site.secret("db-client-tls", "tls.crt").await,
        site.secret("db-client-tls", "tls.key").await,
    );

    site.change(json!({"tls": {"rotatedAt": "now"}})).await;
    site.wait_condition(KIND, NAME, "RotatingCA", "True").await;
    site.within(300).wait(KIND, NAME, "the rotation to end", |it| !it.is("RotatingCA") && it.is("Ready")).await;
    note_pause(&writer, "a rotation of the CAs").await;

    let new_ca = String::from_utf8(site.secret("db-client-tls", "ca.crt").await).unwrap();
    assert!(new_ca.matches("BEGIN").count() == 1 && new_ca.as_bytes() != old_ca);
    let new = site.database(NAME).await.tls().await;
    assert!(is_let_in(&site, new.clone()).await);
    assert!(!is_let_in(&site, new.identity(old)).await);
    writer.verify().await;
    alarms.assert_none().await;
}

#[tokio::test]
async fn a_brought_ca_signs_and_renews_and_each_certificate_has_one_role() {
    let site = Site::new().await;
    site.declare(json!({"replicas": 1, "tls": {"caSecret": "own", "extraNames": ["DB.example.com"], "certificateLifetime": "1m"}})).await;
    assert!(site.stalled("InvalidCA").await.contains("Secret own"));
    let (key, mut params) = (KeyPair::generate().unwrap(), CertificateParams::default());
    params.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
    let ca = params.self_signed(&key).unwrap().pem();
    let data = json!({"tls.crt": ca, "tls.key": key.serialize_pem()});
    site.create(json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "own"}, "stringData": data})).await;
    site.ready().await;
    let alarms = site.watch_alarms(NAME).await;
    let pod = site.get("Pod", "db-0").await;
    let term = async || site.database(NAME).await.client().await.status().await.unwrap().raft_term();
    let first_term = term().await;

    let client = credentials(&site, ca.as_bytes(), "db-client-tls", "tls").await;
    assert!(is_let_in(&site, client.domain_name("db.example.com")).await);
    let peer = format!("peer-{}", pod["metadata"]["labels"]["db.novacraft.com/incarnation"].text());
    for stem in ["server", &peer] {
        assert!(!is_let_in(&site, credentials(&site, ca.as_bytes(), "db-member-tls", stem).await).await, "{stem}");
    }

    // The peer port takes the peers' certificate, and not a client's.
    let version = ask_peer_port(&site, "db-member-tls", &peer).await.unwrap();
    assert!(version.contains("etcdserver"), "{version}");
    ask_peer_port(&site, "db-client-tls", "tls").await.unwrap_err();
    let is_refusal = |line: &str| line.contains("rejected connection on peer endpoint") && line.contains("x509");
    e2e::eventually("etcd to log that it refused the certificate", 60, async || {
        site.kubectl(&["logs", "db-0", "-c", "etcd"]).await.lines().any(is_refusal).then_some(())
    })
    .await;

    // Two renewals on, the first certificates have run out.
    for _ in 0..2 {
        let old = site.get("Secret", "db-member-tls").await;
        site.wait("Secret", "db-member-tls", "a renewal", |new| new["data"]["server.crt"] != old["data"]["server.crt"])
            .await;
    }
    assert_eq!(term().await, first_term, "a restart would have begun a new term");
    alarms.assert_none().await;
}
