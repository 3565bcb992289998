//! The one way to connect to etcd, and readable messages for its errors.

use std::{
    error::Error,
    path::Path,
    sync::{Arc, OnceLock},
    time::Duration,
};

use anyhow::{Context, Result, anyhow};
use etcd_client::{Certificate, Client, ConnectOptions, Identity, TlsOptions};
use tonic::transport::{self, Channel};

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

    fn tls(&self) -> TlsOptions {
        TlsOptions::new()
            .ca_certificate(Certificate::from_pem(&self.ca))
            .identity(Identity::from_pem(&self.certificate, &self.key))
    }
}

/// Where to connect, and as whom.
#[derive(Clone, Copy, Default)]
pub(crate) struct Endpoint<'a> {
    pub(crate) url: &'a str,
    /// Without them, the connection is plain HTTP.
    pub(crate) credentials: Option<&'a Credentials>,
    /// The name to check the server's certificate against, if not the host of `url`.
    pub(crate) server_name: Option<&'a str>,
    pub(crate) connect_timeout: Option<Duration>,
    /// How often to check, while a call is under way, that the server is still there.
    pub(crate) ping_every: Option<Duration>,
}

/// A connection that is made at first use, and then stays open.
#[derive(Clone)]
pub(crate) struct Connection {
    pub(crate) client: Client,
    bare: Arc<BareChannel>,
}

struct BareChannel {
    url: String,
    tls: Option<TlsOptions>,
    channel: OnceLock<Channel>,
}

impl Connection {
    pub(crate) async fn open(endpoint: Endpoint<'_>) -> Result<Self, etcd_client::Error> {
        let tls =
            endpoint.credentials.map(|it| endpoint.server_name.into_iter().fold(it.tls(), TlsOptions::domain_name));
        let mut options = ConnectOptions::new();
        if let Some(tls) = &tls {
            options = options.with_tls(tls.clone());
        }
        if let Some(timeout) = endpoint.connect_timeout {
            options = options.with_connect_timeout(timeout);
        }
        if let Some(interval) = endpoint.ping_every {
            options = options.with_keep_alive(interval, interval).with_keep_alive_while_idle(false);
        }
        let client = Client::connect([endpoint.url], Some(options)).await?;
        Ok(Self { client, bare: BareChannel { url: endpoint.url.into(), tls, channel: OnceLock::new() }.into() })
    }

    /// A bare gRPC channel to the same server, for the calls that etcd-client lacks.
    pub(crate) fn channel(&self) -> Result<Channel, etcd_client::Error> {
        let BareChannel { url, tls, channel } = &*self.bare;
        if let Some(channel) = channel.get() {
            return Ok(channel.clone());
        }
        let new = lazy_channel(url, tls.clone())?;
        Ok(channel.get_or_init(|| new).clone())
    }
}

fn lazy_channel(url: &str, tls: Option<TlsOptions>) -> Result<Channel, etcd_client::Error> {
    let builder = tls.into_iter().try_fold(Channel::builder(url.parse()?), transport::Endpoint::tls_config)?;
    Ok(builder.connect_lazy())
}

/// An HTTP/2 connection to a member's client port, for passing on any request. It is made at first use.
pub fn relay_channel(url: &str, server_name: &str, credentials: &Credentials) -> Result<Channel> {
    lazy_channel(url, Some(credentials.tls().domain_name(server_name))).map_err(plain)
}

/// The message from etcd or from the network, without gRPC's wrapping.
pub fn plain(error: etcd_client::Error) -> anyhow::Error {
    let etcd_client::Error::GRpcStatus(status) = error else { return error.into() };
    let root = std::iter::successors(status.source(), |cause| Error::source(*cause)).last();
    anyhow!(root.map_or_else(|| status.message().to_owned(), ToString::to_string))
}
