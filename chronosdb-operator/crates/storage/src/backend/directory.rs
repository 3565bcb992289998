//! A backup volume that is mounted in the pod.

use std::{
    io::ErrorKind,
    path::{Path, PathBuf},
};

use anyhow::{Context, Result, anyhow};
use object_store::{ObjectStore, local::LocalFileSystem};

use super::interface::{Backend, plain};

pub(super) struct Directory {
    root: PathBuf,
    files: LocalFileSystem,
}

impl Directory {
    pub(super) fn open(root: &Path) -> Result<Self> {
        let files = LocalFileSystem::new_with_prefix(root).map_err(|error| plain(error.into()))?;
        Ok(Self { root: root.into(), files: files.with_fsync(true) })
    }
}

#[async_trait::async_trait]
impl Backend for Directory {
    fn objects(&self) -> Result<&dyn ObjectStore> {
        Ok(&self.files)
    }

    fn explain(&self, error: object_store::Error) -> anyhow::Error {
        let error = anyhow::Error::new(error);
        let full = |io: &std::io::Error| matches!(io.kind(), ErrorKind::StorageFull | ErrorKind::QuotaExceeded);
        if error.chain().any(|cause| cause.downcast_ref().is_some_and(full)) {
            return anyhow!(
                "the backup volume is full: raise spec.backup.destination.volume.size (or the size of your own claim), or \
             keep fewer backups. It needs room for one more than spec.backup.retention keeps"
            );
        }
        plain(error)
    }

    /// A killed upload leaves a staging file.
    async fn remove_leftovers(&self, directory: &str) -> Result<()> {
        match tokio::fs::remove_dir_all(self.root.join(directory)).await {
            Err(error) if error.kind() == ErrorKind::NotFound => Ok(()),
            other => other.with_context(|| format!("cannot remove {directory}")),
        }
    }
}
