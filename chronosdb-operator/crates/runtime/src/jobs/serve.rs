//! Serves a backup volume, read-only and over mutual TLS, to a restore whose own volume is on another node.

use std::{path::Path as FilePath, sync::Arc};

use anyhow::{Context, Result};
use axum::{
    Router,
    body::Body,
    extract::{Query, State},
    http::StatusCode,
    routing::get,
};
use chronosdb_protocol::jobs::serve::ServeArgs;
use chronosdb_storage::{
    Store, StoreConfig,
    backend::served::{DIRECTORIES, OBJECT, OBJECTS},
    layout,
};
use hyper_util::{rt::TokioIo, service::TowerToHyperService};
use object_store::path::Path;
use rustls::{
    RootCertStore, ServerConfig,
    crypto::CryptoProvider,
    pki_types::{CertificateDer, PrivateKeyDer, pem::PemObject},
    server::WebPkiClientVerifier,
};
use serde::Deserialize;
use tokio_rustls::TlsAcceptor;

use crate::listener;

pub(super) async fn serve(args: ServeArgs) -> Result<()> {
    let store = Arc::new(Store::open(&StoreConfig::Directory(args.directory))?);
    let router = Router::new().route(OBJECT, get(object)).route(OBJECTS, get(list));
    let router = router.route(DIRECTORIES, get(directories)).with_state(store);
    let acceptor = TlsAcceptor::from(Arc::new(server_config(&args.tls).context("cannot load the certificates")?));
    let listener = listener::listen(args.listen).await?;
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
