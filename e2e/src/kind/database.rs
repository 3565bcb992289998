//! A ChronosDB as its clients see it: the client Service, and the client Secret or a user's.

use std::collections::BTreeMap;
use std::net::SocketAddr;
use std::time::Duration;

use etcd_client::{Certificate, Client, ConnectOptions, GetOptions, Identity, TlsOptions};
use serde_json::Value;

use crate::object::decoded;
use crate::{Namespace, Object, eventually};

#[derive(Clone)]
pub struct Database {
    namespace: Namespace,
    name: String,
    address: SocketAddr,
    /// A user's Secret. Without one, clients are root.
    login: Option<Value>,
    /// Where a [`super::Writer`] may write.
    pub(super) prefix: String,
}

impl Namespace {
    pub async fn database(&self, name: &str) -> Database {
        let address = self.tunnel(&format!("{name}-client"), 2379).await;
        Database::at(address, self, name)
    }
}

impl Database {
    pub(super) fn at(address: SocketAddr, namespace: &Namespace, name: &str) -> Self {
        Self { namespace: namespace.clone(), name: name.into(), address, login: None, prefix: String::new() }
    }

    /// For a client that has read this Secret of a user, and never reads it again.
    pub fn with_login(&self, secret: Value, prefix: &str) -> Self {
        Self { login: Some(secret), prefix: prefix.into(), ..self.clone() }
    }

    /// For a client that connects to this address, such as a tunnel to one member.
    pub fn via(&self, address: SocketAddr) -> Self {
        Self { address, ..self.clone() }
    }

    /// Where its client Service is reached from here.
    pub fn address(&self) -> SocketAddr {
        self.address
    }

    /// The client Secret as it is now.
    pub async fn tls(&self) -> TlsOptions {
        let secret = match &self.login {
            Some(secret) => secret.clone(),
            None => self.namespace.wait("Secret", &format!("{}-client-tls", self.name), "to exist", |_| true).await,
        };
        let [ca, certificate, key] = ["ca.crt", "tls.crt", "tls.key"].map(|key| decoded(&secret, key));
        TlsOptions::new()
            .domain_name(format!("{}-client.{}.svc", self.name, self.namespace.name()))
            .ca_certificate(Certificate::from_pem(ca))
            .identity(Identity::from_pem(certificate, key))
    }

    /// A client with these credentials, which connects at its first call.
    pub async fn connect(&self, tls: TlsOptions) -> Result<Client, etcd_client::Error> {
        let mut options = ConnectOptions::new().with_tls(tls).with_connect_timeout(Duration::from_secs(3));
        if let Some(secret) = self.login.as_ref().filter(|secret| secret["data"]["password"].is_string()) {
            options = options.with_user(secret.entry("username"), secret.entry("password"));
        }
        Client::connect([format!("https://{}", self.address)], Some(options.with_timeout(Duration::from_secs(30))))
            .await
    }

    /// A client that has made a linearizable read. Waits until the database serves one.
    pub async fn client(&self) -> Client {
        let last_error = parking_lot::Mutex::new(String::new());
        eventually(&format!("{} to serve a read", self.name), self.namespace.timeout_seconds, async || {
            let read = async {
                let mut client = self.connect(self.tls().await).await?;
                client.get(format!("{}any", self.prefix), None).await.map(|_| client)
            };
            let outcome = tokio::time::timeout(Duration::from_secs(5), read).await.ok()?;
            outcome.map_err(|error| note_change(&mut last_error.lock(), format!("{}: {error}", self.name))).ok()
        })
        .await
    }

    /// Every key with this prefix, and its value.
    pub async fn dump(&self, prefix: &str) -> BTreeMap<Vec<u8>, Vec<u8>> {
        let mut client = self.client().await.kv_client().max_decoding_message_size(usize::MAX);
        let response = client.get(prefix, Some(GetOptions::new().with_prefix())).await.expect("a read of all keys");
        response.kvs().iter().map(|pair| (pair.key().to_vec(), pair.value().to_vec())).collect()
    }
}

fn note_change(last: &mut String, message: String) {
    if *last != message {
        eprintln!("{message}");
        *last = message;
    }
}
