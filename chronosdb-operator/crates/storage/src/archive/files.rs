//! Reads and writes the files of one run, and encrypts them if the store has a key.

use anyhow::{Context, Result};
use base64::{Engine, prelude::BASE64_STANDARD};
use object_store::path::Path;

use super::{
    check::{Check, Finding},
    continuity::Fingerprints,
    head::Head,
    segment::{self, Segment, Span},
};
use crate::{
    layout::{DatabasePath, RunName},
    store::Store,
};

/// A segment that was read to its end, or is known to be absent, cannot be used. Trying again will not help.
#[derive(Debug, thiserror::Error)]
pub enum BadSegment {
    #[error("the segment {0} is missing")]
    Missing(Path),
    #[error("cannot use the segment {0}: {1:#}")]
    Damaged(Path, anyhow::Error),
}

#[derive(Clone)]
pub struct RunFiles {
    pub store: Store,
    pub database: DatabasePath,
    pub run: RunName,
}

impl RunFiles {
    pub fn new(store: &Store, database: &DatabasePath, run: &RunName) -> Self {
        Self { store: store.clone(), database: database.clone(), run: run.clone() }
    }

    pub fn segment_path(&self, span: Span) -> Path {
        self.database.archive(&self.run).join(span.file_name())
    }

    pub fn check_path(&self, check: Check) -> Path {
        self.database.checks(&self.run).join(check.file_name())
    }

    /// `None` for a segment without changes, which is not stored.
    pub async fn write_segment(&self, segment: &Segment) -> Result<Option<Span>> {
        let Some(mut span) = segment.span() else { return Ok(None) };
        let mut bytes = segment.to_bytes()?;
        if let Some(key) = self.store.keys().for_writing()? {
            (bytes, span.key) = (key.encrypt(&bytes)?, Some(key.id()));
        }
        self.store.write(&self.segment_path(span), bytes).await.context("cannot store a segment")?;
        Ok(Some(span))
    }

    /// Fails with [`BadSegment`] if the fault is the file's.
    pub async fn read_segment(&self, span: Span) -> Result<Segment> {
        let path = self.segment_path(span);
        let key = span.key.map(|id| self.store.keys().find(id)).transpose();
        let key = key.with_context(|| format!("cannot read the segment {path}"))?;
        let Some(bytes) = self.store.read_start(&path, segment::MOST_BYTES).await? else {
            return Err(BadSegment::Missing(path).into());
        };
        let bytes = match key {
            Some(key) => key.decrypt(&bytes),
            None => Ok(bytes),
        };
        let segment = bytes.and_then(|bytes| Segment::from_bytes(&bytes, &self.run.incarnation, span));
        Ok(segment.map_err(|error| BadSegment::Damaged(path, error))?)
    }

    /// The fingerprints are encrypted too, since a guess at a value could be checked against them.
    pub async fn write_head(&self, head: &Head) -> Result<()> {
        let mut head = head.clone();
        if let Some(key) = self.store.keys().for_writing()? {
            let recent = serde_json::to_vec(&std::mem::take(&mut head.recent))?;
            head.encrypted_recent = Some(BASE64_STANDARD.encode(key.encrypt(&recent)?));
        }
        let path = self.database.archive(&self.run).join(Head::FILE_NAME);
        self.store.write(&path, head.encode()?).await.context("cannot store the archive's head")
    }

    /// Undoes the encryption of [`Self::write_head`]. Without the key, the head has no fingerprints.
    pub fn decrypt_head(&self, head: &mut Head) {
        let Some(file) = head.encrypted_recent.take().and_then(|text| BASE64_STANDARD.decode(text).ok()) else {
            return;
        };
        let text = self.store.keys().all().iter().find_map(|key| key.decrypt(&file).ok());
        head.recent = text.and_then(|text| serde_json::from_slice::<Fingerprints>(&text).ok()).unwrap_or_default();
    }

    pub async fn write_check(&self, check: Check, finding: &Finding) -> Result<()> {
        self.store.write(&self.check_path(check), serde_json::to_vec(finding)?).await.context("cannot store the result")
    }

    pub async fn read_check(&self, check: Check) -> Result<Finding> {
        let bytes = self.store.read(&self.check_path(check)).await?.unwrap_or_default();
        serde_json::from_slice(&bytes).with_context(|| format!("cannot read {}", self.check_path(check)))
    }
}
