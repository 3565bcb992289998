//! An open destination: the operations on it that are the same for every backend.

use std::sync::Arc;

use anyhow::Result;
use futures::{StreamExt, TryStreamExt, stream};
use object_store::{MultipartUpload, ObjectStoreExt, path::Path};

use crate::{
    backend::{
        StoreConfig,
        interface::{Backend, Download, Locked},
    },
    keys::Keys,
    layout::BackupPath,
};

/// A manifest has under 4 KiB, and a head under 64 KiB.
const MOST_JSON_BYTES: u64 = 1 << 20;

#[derive(Clone)]
pub struct Store {
    backend: Arc<dyn Backend>,
    keys: Arc<Keys>,
}

impl Store {
    pub fn open(config: &StoreConfig) -> Result<Self> {
        let keys = if let StoreConfig::Encrypted { keys, .. } = config { keys.clone() } else { Keys::default() };
        Ok(Self { backend: config.open()?, keys: keys.into() })
    }

    /// The operations here store bytes as they are. Snapshots and segments are encrypted before that.
    pub fn keys(&self) -> &Keys {
        &self.keys
    }

    /// The object's bytes from `offset` on. None if there is no such object.
    pub async fn download(&self, path: &Path, offset: u64) -> Result<Option<Download>> {
        let store = self.clone();
        let explain = move |error: anyhow::Error| error.downcast().map_or_else(|other| other, |it| store.explain(it));
        Ok(self.backend.download(path, offset).await?.map(|pieces| pieces.map_err(explain).boxed()))
    }

    /// A manifest, a head or a check. One that is too long to be ours is cut, and so is read as a damaged one.
    pub async fn read(&self, path: &Path) -> Result<Option<Vec<u8>>> {
        self.read_start(path, MOST_JSON_BYTES).await
    }

    /// The object, or its first `most` bytes.
    pub(crate) async fn read_start(&self, path: &Path, most: u64) -> Result<Option<Vec<u8>>> {
        let Some(mut download) = self.download(path, 0).await? else { return Ok(None) };
        let (mut bytes, most) = (Vec::new(), usize::try_from(most).unwrap_or(usize::MAX));
        while bytes.len() < most
            && let Some(mut piece) = download.try_next().await?
        {
            piece.truncate(most - bytes.len());
            bytes.extend_from_slice(&piece);
        }
        Ok(Some(bytes))
    }

    /// Every object below `prefix`, in no order.
    pub async fn list(&self, prefix: &Path) -> Result<Vec<Path>> {
        self.backend.list(prefix).await
    }

    /// The directories right below `prefix`, in no order.
    pub async fn directories(&self, prefix: &Path) -> Result<Vec<Path>> {
        self.backend.directories(prefix).await
    }

    /// The write is atomic: the object appears complete or not at all.
    pub async fn write(&self, path: &Path, bytes: Vec<u8>) -> Result<()> {
        self.backend.objects()?.put(path, bytes.into()).await.map(drop).map_err(|error| self.explain(error))
    }

    pub(crate) async fn upload(&self, path: &Path) -> Result<Box<dyn MultipartUpload>> {
        self.backend.objects()?.put_multipart(path).await.map_err(|error| self.explain(error))
    }

    pub async fn lock(&self, path: &Path) -> Result<Option<Locked>> {
        self.backend.lock(path).await
    }

    /// Ignores objects that are already gone. Fails with [`Locked`] for one that the storage protects.
    pub async fn delete(&self, paths: Vec<Path>) -> Result<()> {
        let mut results = self.backend.objects()?.delete_stream(stream::iter(paths).map(Ok).boxed());
        while let Some(result) = results.next().await {
            match result {
                Ok(_) => {}
                Err(error) if self.backend.is_absent(&error) => {}
                Err(error) if self.backend.is_locked(&error) => return Err(Locked { until: None }.into()),
                Err(error) => return Err(self.explain(error)),
            }
        }
        Ok(())
    }

    /// Removes a backup, its manifest first, so that an interruption leaves nothing that looks complete.
    pub async fn discard(&self, backup: &BackupPath) -> Result<()> {
        self.delete(vec![backup.manifest()]).await?;
        self.delete(vec![backup.snapshot(false), backup.snapshot(true)]).await?;
        self.backend.remove_leftovers(&backup.to_string()).await
    }

    pub(crate) fn explain(&self, error: object_store::Error) -> anyhow::Error {
        self.backend.explain(error)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{catalog, fixtures::TestStore};

    #[tokio::test]
    async fn a_large_file_in_place_of_a_manifest_is_not_read_whole_and_hides_no_other_backup() {
        let test_store = TestStore::with(&[1, 2], &[]).await;
        let (store, path) = (test_store.store(), TestStore::backup(1).manifest());
        std::fs::File::create(test_store.0.path().join(path.as_ref())).unwrap().set_len(64 << 20).unwrap();
        assert_eq!(store.read(&path).await.unwrap().unwrap().len() as u64, MOST_JSON_BYTES);
        let bases = catalog::bases(&store, vec![TestStore::backup(1), TestStore::backup(2)]).await.unwrap();
        assert!(bases.iter().map(|base| base.manifest.revision).eq([2]));
    }
}
