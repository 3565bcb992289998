//! Connections to etcd, and readable messages for its errors.

use std::{error::Error, path::Path, sync::Arc, time::Duration};

use anyhow::{Context, Result, anyhow};
use etcd_client::{Certificate, Client, ConnectOptions, Identity, TlsOptions};
use tokio::sync::OnceCell;
use tonic::{metadata::MetadataMap, transport::Channel};

pub(crate) const AUTH_IS_OFF: &str = "authentication is not enabled";

/// What a client needs, in PEM.
#[derive(Clone, PartialEq)]
pub struct Credentials {
    pub ca: String,
    pub certificate: String,
    pub key: String,
}

impl Credentials {
    /// From a mounted client Secret.
    pub fn read(directory: &Path) -> Result<Self> {
        let read = |name| {
            std::fs::read_to_string(directory.join(name)).with_context(|| format!("the client Secret lacks {name}"))
        };
        Ok(Self { ca: read("ca.crt")?, certificate: read("tls.crt")?, key: read("tls.key")? })
    }

    pub(crate) fn tls(&self) -> TlsOptions {
        TlsOptions::new()
            .ca_certificate(Certificate::from_pem(&self.ca))
            .identity(Identity::from_pem(&self.certificate, &self.key))
    }
}

/// A user of etcd with a password.
#[derive(Clone)]
pub(crate) struct Login {
    pub(crate) username: String,
    pub(crate) password: String,
}

/// Where to connect, and as whom.
#[derive(Clone, Default)]
pub(crate) struct Endpoint<'a> {
    pub(crate) url: &'a str,
    /// Without it, the connection is plain HTTP.
    pub(crate) tls: Option<TlsOptions>,
    /// The name to check the server's certificate against, if not the host of `url`.
    pub(crate) server_name: Option<&'a str>,
    /// Not used while etcd's authentication is off.
    pub(crate) login: Option<Login>,
    pub(crate) connect_timeout: Option<Duration>,
    /// How often to check, while a call is under way, that the server is still there.
    pub(crate) ping_every: Option<Duration>,
}

impl Endpoint<'_> {
    fn channel(&self) -> Result<Channel, etcd_client::Error> {
        let mut builder = Channel::builder(self.url.parse()?);
        if let Some(tls) = self.tls.clone() {
            builder = builder.tls_config(self.server_name.into_iter().fold(tls, TlsOptions::domain_name))?;
        }
        if let Some(timeout) = self.connect_timeout {
            builder = builder.connect_timeout(timeout);
        }
        if let Some(interval) = self.ping_every {
            builder = builder.http2_keep_alive_interval(interval).keep_alive_timeout(interval);
        }
        Ok(builder.connect_lazy())
    }
}

/// A connection that is made at first use, or to log in, and then stays open.
#[derive(Clone)]
pub(crate) struct Connection {
    pub(crate) client: Client,
    /// The same connection, and so the same member behind a Service, for the calls that etcd-client lacks.
    pub(crate) channel: etcd_client::Channel,
    login: Option<Login>,
    token: Arc<OnceCell<String>>,
}

impl Connection {
    pub(crate) async fn open(endpoint: Endpoint<'_>) -> Result<Self, etcd_client::Error> {
        Self::over(etcd_client::Channel::Tonic(endpoint.channel()?), endpoint.login).await
    }

    pub(crate) async fn over(channel: etcd_client::Channel, login: Option<Login>) -> Result<Self, etcd_client::Error> {
        let client = |options| Client::from_channel(channel.clone(), options);
        if let Some(login) = login {
            let options = ConnectOptions::new().with_user(&login.username, &login.password);
            match client(Some(options.with_auto_token_refresh(true))).await {
                Err(error) if error.to_string().contains(AUTH_IS_OFF) => {}
                client => return Ok(Self { client: client?, channel, login: Some(login), token: Arc::default() }),
            }
        }
        Ok(Self { client: client(None).await?, channel, login: None, token: Arc::default() })
    }

    /// What a call on `channel` must carry. etcd-client does not share its token, so this logs in once more.
    /// That token is not renewed, and so serves for the first minutes of a connection.
    pub(crate) async fn metadata(&self) -> Result<MetadataMap, etcd_client::Error> {
        let mut metadata = MetadataMap::new();
        if let Some(Login { username, password }) = self.login.clone() {
            let log_in =
                async || self.client.auth_client().authenticate(username, password).await.map(|it| it.token().into());
            metadata.insert("token", self.token.get_or_try_init(log_in).await?.parse()?);
        }
        Ok(metadata)
    }
}

/// An HTTP/2 connection to a member's client port, for passing on any request. It is made at first use.
pub fn relay_channel(url: &str, server_name: &str, credentials: &Credentials) -> Result<Channel> {
    let (tls, server_name) = (Some(credentials.tls()), Some(server_name));
    Endpoint { url, tls, server_name, ..Endpoint::default() }.channel().map_err(plain)
}

/// The message from etcd or from the network, without gRPC's wrapping.
pub fn plain(error: etcd_client::Error) -> anyhow::Error {
    let etcd_client::Error::GRpcStatus(status) = error else { return error.into() };
    let root = std::iter::successors(status.source(), |cause| Error::source(*cause)).last();
    anyhow!(root.map_or_else(|| status.message().to_owned(), ToString::to_string))
}
