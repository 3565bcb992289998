//! A destination as a pod reaches it: a bucket, a mounted volume, or a volume that another pod serves.

use std::{io::ErrorKind, path::PathBuf, sync::Arc};

use anyhow::{Context, Result, anyhow, bail};
use bytes::Bytes;
use chrono::{DateTime, Utc};
use futures::{
    StreamExt, TryStreamExt,
    stream::{self, BoxStream},
};
use object_store::{GetOptions, MultipartUpload, ObjectStore, ObjectStoreExt, local::LocalFileSystem, path::Path};
use serde::{Deserialize, Serialize};

use crate::{
    backend::{
        s3::{self, S3Client, S3Config, transport::Unreachable},
        served::{self, ServedVolume},
    },
    layout::BackupPath,
};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum StoreConfig {
    Directory(PathBuf),
    S3(Box<S3Config>),
    /// Read-only. `tls` is a directory with ca.crt, tls.crt and tls.key.
    Served {
        url: String,
        tls: PathBuf,
    },
}

pub enum Store {
    Direct { objects: Arc<dyn ObjectStore>, medium: Medium },
    Served(ServedVolume),
}

pub enum Medium {
    Directory(PathBuf),
    Bucket(S3Client),
}

/// An object that may not be deleted yet.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[error("Object Lock does not allow deleting it yet")]
pub struct Locked {
    /// None for a legal hold, and if the storage does not say.
    pub until: Option<DateTime<Utc>>,
}

pub type Download = BoxStream<'static, Result<Bytes>>;

impl Store {
    pub fn open(access: &StoreConfig) -> Result<Self> {
        Ok(match access {
            StoreConfig::Directory(directory) => {
                let files = LocalFileSystem::new_with_prefix(directory).map_err(explain)?;
                Self::Direct { objects: Arc::new(files.with_fsync(true)), medium: Medium::Directory(directory.clone()) }
            }
            StoreConfig::S3(bucket) => {
                let client = bucket.open()?;
                Self::Direct { objects: client.objects(), medium: Medium::Bucket(client) }
            }
            StoreConfig::Served { url, tls } => Self::Served(ServedVolume::new(url, tls)?),
        })
    }

    /// The object's bytes from `offset` on. None if there is no such object.
    pub async fn download(&self, path: &Path, offset: u64) -> Result<Option<Download>> {
        let options = GetOptions::new().with_range((offset > 0).then_some(offset..));
        match self {
            Self::Served(reader) => reader.download(path, offset).await,
            Self::Direct { objects, .. } => match objects.get_opts(path, options).await {
                Ok(found) => Ok(Some(found.into_stream().map_err(explain).boxed())),
                Err(error @ object_store::Error::NotFound { .. }) if !s3::is_missing_bucket(&error) => Ok(None),
                Err(error) => Err(explain(error)),
            },
        }
    }

    pub async fn read(&self, path: &Path) -> Result<Option<Vec<u8>>> {
        let Some(mut download) = self.download(path, 0).await? else { return Ok(None) };
        let mut bytes = Vec::new();
        while let Some(piece) = download.try_next().await? {
            bytes.extend_from_slice(&piece);
        }
        Ok(Some(bytes))
    }

    /// Every object below `prefix`, in no order.
    pub async fn list(&self, prefix: &Path) -> Result<Vec<Path>> {
        match self {
            Self::Served(reader) => reader.list(served::OBJECTS, prefix).await,
            Self::Direct { objects, .. } => {
                objects.list(Some(prefix)).map_ok(|object| object.location).try_collect().await.map_err(explain)
            }
        }
    }

    /// The directories right below `prefix`, in no order.
    pub async fn directories(&self, prefix: &Path) -> Result<Vec<Path>> {
        match self {
            Self::Served(reader) => reader.list(served::DIRECTORIES, prefix).await,
            Self::Direct { objects, .. } => {
                Ok(objects.list_with_delimiter(Some(prefix)).await.map_err(explain)?.common_prefixes)
            }
        }
    }

    /// The object appears whole or not at all.
    pub async fn write(&self, path: &Path, bytes: Vec<u8>) -> Result<()> {
        self.writable()?.put(path, bytes.into()).await.map(drop).map_err(explain)
    }

    pub async fn upload(&self, path: &Path) -> Result<Box<dyn MultipartUpload>> {
        self.writable()?.put_multipart(path).await.map_err(explain)
    }

    pub async fn lock(&self, path: &Path) -> Result<Option<Locked>> {
        match self {
            Self::Direct { medium: Medium::Bucket(client), .. } => client.lock(path).await,
            Self::Direct { medium: Medium::Directory(_), .. } | Self::Served(_) => Ok(None),
        }
    }

    /// Objects that are gone already are no error. One that the storage protects is the error [`Locked`].
    pub async fn delete(&self, paths: Vec<Path>) -> Result<()> {
        let mut results = self.writable()?.delete_stream(stream::iter(paths).map(Ok).boxed());
        while let Some(result) = results.next().await {
            match result {
                Err(error @ object_store::Error::NotFound { .. }) if !s3::is_missing_bucket(&error) => {}
                Err(error) if s3::is_locked(&error) => return Err(Locked { until: None }.into()),
                other => drop(other.map_err(explain)?),
            }
        }
        Ok(())
    }

    /// Removes a backup, its manifest first, so that an interruption leaves nothing that looks whole.
    pub async fn discard(&self, backup: &BackupPath) -> Result<()> {
        self.delete(vec![backup.manifest()]).await?;
        self.delete(vec![backup.snapshot()]).await?;
        // On a volume, a killed upload leaves a staging file that no listing shows.
        if let Self::Direct { medium: Medium::Directory(root), .. } = self {
            match tokio::fs::remove_dir_all(root.join(backup.to_string())).await {
                Err(error) if error.kind() == ErrorKind::NotFound => {}
                other => other.with_context(|| format!("cannot remove {backup}"))?,
            }
        }
        Ok(())
    }

    fn writable(&self) -> Result<&dyn ObjectStore> {
        match self {
            Self::Direct { objects, .. } => Ok(objects.as_ref()),
            Self::Served(_) => bail!("a served volume is read-only"),
        }
    }
}

/// Puts a storage error in the user's terms.
pub(crate) fn explain(error: object_store::Error) -> anyhow::Error {
    if let Some(cause) = s3::explain(&error) {
        return anyhow!(cause);
    }
    let error = anyhow::Error::new(error);
    if let Some(cause) = error.chain().find_map(|cause| cause.downcast_ref::<Unreachable>()) {
        return anyhow!("{cause}");
    }
    if error.root_cause().to_string() == "tls handshake eof" {
        return anyhow!("the storage hangs up during the TLS handshake: check the scheme and port of s3.endpoint");
    }
    if error.chain().any(|cause| cause.to_string().starts_with("tunnel error")) {
        return anyhow!("cannot reach the storage through the proxy of spec.backup.env: {}", error.root_cause());
    }
    let full = |io: &std::io::Error| matches!(io.kind(), ErrorKind::StorageFull | ErrorKind::QuotaExceeded);
    if error.chain().any(|cause| cause.downcast_ref().is_some_and(full)) {
        return anyhow!(
            "the backup volume is full: raise spec.backup.destination.volume.size (or the size of your own claim), or \
             keep fewer backups. It needs room for one more than spec.backup.retention keeps"
        );
    }
    // Each level of these errors repeats the text of the next, but for the last.
    let (outer, root) = (error.to_string(), error.root_cause().to_string());
    if outer.contains(&root) { anyhow!(outer) } else { anyhow!("{outer}: {root}") }
}
