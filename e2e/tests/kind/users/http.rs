//! HTTP requests with no header but those that are named. HTTP libraries add `Accept`, which changes whom etcd takes a
//! request for.

use std::net::SocketAddr;
use std::sync::Arc;

use e2e::Object;
use rustls::crypto::CryptoProvider;
use rustls::pki_types::{CertificateDer, PrivateKeyDer, pem::PemObject};
use rustls::{ClientConfig, RootCertStore};
use serde_json::Value;
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt};
use tokio::net::TcpStream;
use tokio_rustls::TlsConnector;

pub(super) struct Port {
    pub(super) address: SocketAddr,
    /// A Secret with the CA and a client certificate, for a port with TLS.
    pub(super) tls: Option<Value>,
}

impl Port {
    /// The whole response, as text.
    pub(super) async fn get(&self, path: &str) -> String {
        self.send(format!("GET {path} HTTP/1.1\r\nHost: db\r\nConnection: close\r\n\r\n")).await
    }

    pub(super) async fn post(&self, path: &str, token: Option<&str>, body: &Value) -> String {
        let (token, body) =
            (token.map(|token| format!("Authorization: {token}\r\n")).unwrap_or_default(), body.to_string());
        let headers = format!("Host: db\r\nConnection: close\r\nContent-Length: {}\r\n{token}", body.len());
        self.send(format!("POST {path} HTTP/1.1\r\n{headers}\r\n{body}")).await
    }

    async fn send(&self, request: String) -> String {
        let connection = TcpStream::connect(self.address).await.expect("the tunnel listens");
        let Some(secret) = &self.tls else { return exchange(connection, request).await };
        let certificates =
            |key| CertificateDer::pem_slice_iter(secret.entry(key).as_bytes()).flatten().collect::<Vec<_>>();
        let mut roots = RootCertStore::empty();
        roots.add_parsable_certificates(certificates("ca.crt"));
        let key = PrivateKeyDer::from_pem_slice(secret.entry("tls.key").as_bytes()).expect("a key");
        let builder = ClientConfig::builder_with_provider(CryptoProvider::get_default().expect("a provider").clone());
        let builder = builder.with_safe_default_protocol_versions().expect("TLS versions");
        let config = builder.with_root_certificates(roots).with_client_auth_cert(certificates("tls.crt"), key);
        let connector = TlsConnector::from(Arc::new(config.expect("a certificate")));
        let name = "db-client".try_into().expect("a host name");
        exchange(connector.connect(name, connection).await.expect("a handshake"), request).await
    }
}

async fn exchange(mut connection: impl AsyncRead + AsyncWrite + Unpin, request: String) -> String {
    connection.write_all(request.as_bytes()).await.expect("the request is sent");
    let mut response = Vec::new();
    // A server may close without saying so. What it sent before is judged by the caller.
    connection.read_to_end(&mut response).await.ok();
    String::from_utf8_lossy(&response).into_owned()
}

pub(super) fn is_ok(response: &str) -> bool {
    response.starts_with("HTTP/1.1 200")
}
