//! A destination for the tests that go by manifests and by the names of segments.

use tempfile::TempDir;

use super::{catalog, segment::Span};
use crate::{
    backup::fixtures::{INCARNATION, at},
    store::{
        Store, StoreConfig,
        layout::{BackupPath, DatabasePath, RunName},
        manifest::tests::manifest,
    },
};

/// What `shop/orders` has stored. Revision n was made at second n.
pub struct TestStore(pub TempDir);

impl TestStore {
    pub async fn with(backups: &[i64], segments: &[(i64, i64)]) -> Self {
        let test_store = Self(TempDir::new().unwrap());
        for &revision in backups {
            let manifest = manifest(INCARNATION, revision, revision).encode().unwrap();
            test_store.store().write(&Self::backup(revision).manifest(), manifest).await.unwrap();
        }
        for &(first, last) in segments {
            let name = Span { first, last, seen: last * 1_000_000 }.file_name();
            let file = Self::database().archive(&Self::run()).join(name);
            test_store.store().write(&file, Vec::new()).await.unwrap();
        }
        test_store
    }

    pub fn database() -> DatabasePath {
        DatabasePath::new("shop", "orders")
    }

    pub fn run() -> RunName {
        RunName::parse(INCARNATION).unwrap()
    }

    pub fn backup(revision: i64) -> BackupPath {
        Self::database().backup("b", "uid", at(revision))
    }

    pub fn access(&self) -> StoreConfig {
        StoreConfig::Directory(self.0.path().into())
    }

    pub fn store(&self) -> Store {
        Store::open(&self.access()).unwrap()
    }

    pub async fn segments(&self) -> Vec<(i64, i64)> {
        let run = catalog::run(&self.store(), &Self::database(), Self::run()).await.unwrap();
        run.spans().iter().map(|span| (span.first, span.last)).collect()
    }
}
