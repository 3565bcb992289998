//! Moves a snapshot into and out of a store, compressing and hashing on the way, in constant memory.

use std::{fs::File, io::Write, path::Path};

use anyhow::{Context, Result, ensure};
use bytes::Bytes;
use futures::TryStreamExt;
use object_store::MultipartUpload;
use serde::{Deserialize, Serialize};
use tokio::{sync::mpsc, task::JoinSet};

use crate::{
    codec::{self, Checksum, Encoder},
    layout::BackupPath,
    store::Store,
};

/// S3 allows 10,000 parts, so this limits a compressed snapshot to 78 GiB. Some servers require parts of equal size.
const PART_BYTES: usize = 8 << 20;
const PARTS_IN_FLIGHT: usize = 2;

/// The size and checksum of the stored, compressed file.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct StoredFile {
    pub size_bytes: i64,
    pub checksum: String,
}

struct Digester {
    size_bytes: i64,
    checksum: Checksum,
}

impl Digester {
    fn new() -> Self {
        Self { size_bytes: 0, checksum: Checksum::of(&[]) }
    }

    fn add(&mut self, bytes: &[u8]) {
        self.size_bytes += bytes.len() as i64;
        self.checksum.add(bytes);
    }

    fn total(&self) -> StoredFile {
        StoredFile { size_bytes: self.size_bytes, checksum: self.checksum.text() }
    }
}

/// A snapshot that is being uploaded. It appears in the store only after `finish`.
pub struct Upload {
    target: Box<dyn MultipartUpload>,
    store: Store,
    encoder: Encoder,
    in_flight: JoinSet<object_store::Result<()>>,
    digester: Digester,
}

impl Upload {
    pub async fn begin(store: &Store, backup: &BackupPath) -> Result<Self> {
        Ok(Self {
            target: store.upload(&backup.snapshot()).await?,
            store: store.clone(),
            encoder: Encoder::new(part_buffer())?,
            in_flight: JoinSet::new(),
            digester: Digester::new(),
        })
    }

    pub async fn write(&mut self, bytes: &[u8]) -> Result<()> {
        self.encoder.write(bytes)?;
        self.send_full_parts().await
    }

    pub async fn finish(&mut self) -> Result<StoredFile> {
        self.encoder.finish()?;
        self.send_full_parts().await?;
        let rest = std::mem::take(self.encoder.output());
        if !rest.is_empty() {
            self.send(rest);
        }
        self.drain_to(0).await?;
        self.target.complete().await.map_err(|error| self.store.explain(error))?;
        Ok(self.digester.total())
    }

    /// Frees the parts that were sent.
    pub async fn abort(mut self) {
        self.in_flight.shutdown().await;
        if let Err(error) = self.target.abort().await {
            tracing::warn!("cannot abort the upload: {:#}", self.store.explain(error));
        }
    }

    async fn send_full_parts(&mut self) -> Result<()> {
        while self.encoder.output().len() >= PART_BYTES {
            self.drain_to(PARTS_IN_FLIGHT - 1).await?;
            let mut part = std::mem::replace(self.encoder.output(), part_buffer());
            self.encoder.output().extend(part.drain(PART_BYTES..));
            self.send(part);
        }
        Ok(())
    }

    fn send(&mut self, part: Vec<u8>) {
        self.digester.add(&part);
        self.in_flight.spawn(self.target.put_part(part.into()));
    }

    async fn drain_to(&mut self, parts: usize) -> Result<()> {
        while self.in_flight.len() > parts {
            self.in_flight.join_next().await.transpose()?.transpose().map_err(|error| self.store.explain(error))?;
        }
        Ok(())
    }
}

/// A buffer for one part, with spare room for the last block, which overshoots the part size.
fn part_buffer() -> Vec<u8> {
    Vec::with_capacity(PART_BYTES + (1 << 20))
}

/// Writes a backup's snapshot, uncompressed, to `file`. Fails unless the stored bytes are exactly those `expected`.
pub async fn download(store: &Store, backup: &BackupPath, expected: &StoredFile, file: &Path) -> Result<()> {
    let mut decoder = codec::decoder(File::create(file)?)?;
    let (sender, mut receiver) = mpsc::channel::<Bytes>(8);
    let unpacking = tokio::task::spawn_blocking(move || {
        while let Some(piece) = receiver.blocking_recv() {
            decoder.write_all(&piece)?;
        }
        decoder.flush()
    });
    let actual = fetch(store, backup, expected.size_bytes, sender).await?;
    let unpacked = unpacking.await?;
    compare(backup, &actual, expected)?;
    unpacked.context("cannot unpack the snapshot into the pod's scratch space")
}

/// Reads a backup's snapshot, and fails unless it is still the one that was verified.
pub async fn check(store: &Store, backup: &BackupPath, expected: &StoredFile) -> Result<()> {
    let (nowhere, _) = mpsc::channel(1);
    compare(backup, &fetch(store, backup, expected.size_bytes, nowhere).await?, expected)
}

fn compare(backup: &BackupPath, actual: &StoredFile, expected: &StoredFile) -> Result<()> {
    let (size, expected_size) = (actual.size_bytes, expected.size_bytes);
    ensure!(size >= expected_size, "the snapshot of {backup} is truncated: it has {size} of {expected_size} bytes");
    ensure!(
        actual == expected,
        "the snapshot of {backup} is corrupt: its checksum is {}, and should be {}",
        actual.checksum,
        expected.checksum
    );
    Ok(())
}

/// Resumes a broken download for as long as each attempt makes progress. The S3 client resumes only within three
/// minutes and a few retries for each request, which is not enough for a large snapshot.
async fn fetch(store: &Store, backup: &BackupPath, size_bytes: i64, sink: mpsc::Sender<Bytes>) -> Result<StoredFile> {
    let mut digester = Digester::new();
    loop {
        let offset = digester.size_bytes;
        let found = store.download(&backup.snapshot(), offset.unsigned_abs()).await?;
        let mut pieces = found.with_context(|| format!("the snapshot of {backup} is missing"))?;
        let error = loop {
            match pieces.try_next().await {
                Ok(Some(piece)) => {
                    digester.add(&piece);
                    // If unpacking has failed, the rest is still hashed: a wrong checksum is the better explanation.
                    let _ = sink.send(piece).await;
                }
                Ok(None) => return Ok(digester.total()),
                Err(error) => break error,
            }
        };
        if digester.size_bytes == offset || digester.size_bytes >= size_bytes {
            return Err(error);
        }
        tracing::warn!("resuming the download at byte {}: {error:#}", digester.size_bytes);
    }
}
