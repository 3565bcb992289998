//! Serves a backup volume, read-only and over mutual TLS, to a restore whose own volume is on another node.

use std::{
    net::SocketAddr,
    path::{Path as FilePath, PathBuf},
    sync::Arc,
    time::Duration,
};

use anyhow::{Context, Result, bail};
use axum::{
    Router,
    body::Body,
    extract::{Query, State},
    http::StatusCode,
    routing::get,
};
use futures::{StreamExt, TryStreamExt};
use hyper_util::{rt::TokioIo, service::TowerToHyperService};
use object_store::path::Path;
use reqwest::{Certificate, Client, Identity, Response, Url};
use rustls::{
    RootCertStore, ServerConfig,
    crypto::CryptoProvider,
    pki_types::{CertificateDer, PrivateKeyDer, pem::PemObject},
    server::WebPkiClientVerifier,
};
use serde::{Deserialize, Serialize};
use tokio::time::Instant;
use tokio_rustls::TlsAcceptor;

use super::{Download, Store, StoreConfig, layout};
use crate::worker;

pub const OBJECTS: &str = "/v1/list";
pub const DIRECTORIES: &str = "/v1/directories";
pub const UNREACHABLE: &str = "cannot reach the pod that serves the backup volume";
/// The server starts beside its reader, and its Service takes a moment to route.
const REACH_WITHIN: Duration = Duration::from_secs(120);

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct ServeArgs {
    pub directory: PathBuf,
    pub listen: SocketAddr,
    /// A directory with server.crt, server.key and client-ca.crt.
    pub tls: PathBuf,
}

pub async fn serve(args: ServeArgs) -> Result<()> {
    let store = Arc::new(Store::open(&StoreConfig::Directory(args.directory))?);
    let router = Router::new().route("/v1/object", get(object)).route(OBJECTS, get(list));
    let router = router.route(DIRECTORIES, get(directories)).with_state(store);
    let acceptor = TlsAcceptor::from(Arc::new(server_config(&args.tls).context("cannot load the certificates")?));
    let listener = worker::listen(args.listen).await?;
    loop {
        let (connection, _) = listener.accept().await?;
        let (acceptor, service) = (acceptor.clone(), TowerToHyperService::new(router.clone()));
        tokio::spawn(async move {
            connection.set_nodelay(true)?;
            let connection = TokioIo::new(acceptor.accept(connection).await?);
            anyhow::Ok(hyper::server::conn::http1::Builder::new().serve_connection(connection, service).await?)
        });
    }
}

fn server_config(tls: &FilePath) -> Result<ServerConfig> {
    let certificates = |name| CertificateDer::pem_file_iter(tls.join(name))?.collect::<Result<Vec<_>, _>>();
    let mut clients = RootCertStore::empty();
    clients.add_parsable_certificates(certificates("client-ca.crt")?);
    let provider = CryptoProvider::get_default().context("no TLS provider is installed")?;
    Ok(ServerConfig::builder_with_provider(provider.clone())
        .with_safe_default_protocol_versions()?
        .with_client_cert_verifier(
            WebPkiClientVerifier::builder_with_provider(clients.into(), provider.clone()).build()?,
        )
        .with_single_cert(certificates("server.crt")?, PrivateKeyDer::from_pem_file(tls.join("server.key"))?)?)
}

#[derive(Deserialize)]
struct Request {
    path: String,
    offset: u64,
}

type Refusal = (StatusCode, String);

impl Request {
    fn path(&self) -> Result<Path, Refusal> {
        layout::parse(&self.path).map_err(|error| (StatusCode::BAD_REQUEST, error.to_string()))
    }
}

fn failure(error: anyhow::Error) -> Refusal {
    (StatusCode::INTERNAL_SERVER_ERROR, format!("{error:#}"))
}

async fn object(State(store): State<Arc<Store>>, Query(request): Query<Request>) -> Result<Body, Refusal> {
    let download = store.download(&request.path()?, request.offset).await.map_err(failure)?;
    download.map(Body::from_stream).ok_or((StatusCode::NOT_FOUND, String::new()))
}

async fn list(State(store): State<Arc<Store>>, Query(request): Query<Request>) -> Result<String, Refusal> {
    store.list(&request.path()?).await.map(lines).map_err(failure)
}

async fn directories(State(store): State<Arc<Store>>, Query(request): Query<Request>) -> Result<String, Refusal> {
    store.directories(&request.path()?).await.map(lines).map_err(failure)
}

fn lines(paths: Vec<Path>) -> String {
    paths.iter().map(|path| format!("{path}\n")).collect()
}

pub struct ServedVolume {
    client: Client,
    url: Url,
}

impl ServedVolume {
    pub fn new(url: &str, tls: &FilePath) -> Result<Self> {
        let read = |name| std::fs::read(tls.join(name)).with_context(|| format!("the client Secret lacks {name}"));
        let client = Client::builder()
            .tls_certs_only(Certificate::from_pem_bundle(&read("ca.crt")?)?)
            .identity(Identity::from_pem(&[read("tls.crt")?, read("tls.key")?].join(&b'\n'))?)
            .no_proxy()
            .connect_timeout(Duration::from_secs(3))
            .read_timeout(Duration::from_secs(120))
            .build()?;
        Ok(Self { client, url: url.parse()? })
    }

    pub async fn download(&self, path: &Path, offset: u64) -> Result<Option<Download>> {
        Ok(self.get("/v1/object", path, offset).await?.map(|response| response.bytes_stream().err_into().boxed()))
    }

    pub async fn list(&self, route: &str, prefix: &Path) -> Result<Vec<Path>> {
        let response = self.get(route, prefix, 0).await?.context("the backup volume's server cannot list")?;
        response.text().await?.lines().map(layout::parse).collect()
    }

    async fn get(&self, route: &str, path: &Path, offset: u64) -> Result<Option<Response>> {
        let mut url = self.url.join(route)?;
        url.query_pairs_mut().append_pair("path", path.as_ref()).append_pair("offset", &offset.to_string());
        let (deadline, mut breaks) = (Instant::now() + REACH_WITHIN, 0);
        let response = loop {
            match self.client.get(url.clone()).send().await {
                Err(error) if error.is_connect() && Instant::now() < deadline => {
                    tokio::time::sleep(Duration::from_millis(250)).await;
                }
                // A server that is evicted breaks the connections that it has.
                Err(error) if !error.is_connect() && breaks < 3 => breaks += 1,
                other => break other.context(UNREACHABLE)?,
            }
        };
        match response.status() {
            StatusCode::OK => Ok(Some(response)),
            StatusCode::NOT_FOUND => Ok(None),
            _ => bail!("cannot read the backup volume: {}", response.text().await?),
        }
    }
}
