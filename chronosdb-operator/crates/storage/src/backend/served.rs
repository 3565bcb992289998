//! Reads a backup volume that another pod serves over mutual TLS.

use std::{path::Path as FilePath, time::Duration};

use anyhow::{Context, Result, bail};
use futures::{StreamExt, TryStreamExt};
use http::StatusCode;
use object_store::{ObjectStore, path::Path};
use reqwest::{Certificate, Client, Identity, Response, Url};
use tokio::time::Instant;

use super::interface::{Backend, Download};
use crate::layout;

pub const OBJECTS: &str = "/v1/list";
pub const DIRECTORIES: &str = "/v1/directories";
pub const OBJECT: &str = "/v1/object";
/// The server starts at the same time as its client, and its Service takes a moment to route to it.
const REACH_WITHIN: Duration = Duration::from_secs(120);

#[derive(Debug, thiserror::Error)]
#[error("cannot reach the pod that serves the backup volume")]
pub struct VolumeServerUnreachable;

pub(super) struct ServedVolume {
    client: Client,
    url: Url,
}

impl ServedVolume {
    pub(super) fn new(url: &str, tls: &FilePath) -> Result<Self> {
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

    async fn paths(&self, route: &str, prefix: &Path) -> Result<Vec<Path>> {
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
                // An evicted server drops its open connections.
                Err(error) if !error.is_connect() && breaks < 3 => breaks += 1,
                other => break other.context(VolumeServerUnreachable)?,
            }
        };
        match response.status() {
            StatusCode::OK => Ok(Some(response)),
            StatusCode::NOT_FOUND => Ok(None),
            _ => bail!("cannot read the backup volume: {}", response.text().await?),
        }
    }
}

#[async_trait::async_trait]
impl Backend for ServedVolume {
    fn objects(&self) -> Result<&dyn ObjectStore> {
        bail!("a served volume is read-only")
    }

    async fn download(&self, path: &Path, offset: u64) -> Result<Option<Download>> {
        Ok(self.get(OBJECT, path, offset).await?.map(|response| response.bytes_stream().err_into().boxed()))
    }

    async fn list(&self, prefix: &Path) -> Result<Vec<Path>> {
        self.paths(OBJECTS, prefix).await
    }

    async fn directories(&self, prefix: &Path) -> Result<Vec<Path>> {
        self.paths(DIRECTORIES, prefix).await
    }
}
