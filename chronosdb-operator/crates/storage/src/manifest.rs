//! The file beside a snapshot that describes it. It is written last, so a directory without one is not a backup.

use anyhow::{Context, Result, ensure};
use chrono::{DateTime, Utc};
use chronosdb_etcd::{Incarnation, Version};
use serde::{Deserialize, Serialize};
use strum::{IntoStaticStr, VariantArray};

use crate::{layout::BackupPath, store::Store, transfer::StoredFile};

pub const FORMAT_VERSION: u32 = 1;
/// It adds `recipient`, which the first release would ignore.
const ENCRYPTED_FORMAT_VERSION: u32 = 2;
/// No database gets this far. A stored revision is below it, so adding to one cannot overflow.
pub(crate) const REVISION_LIMIT: i64 = i64::MAX / 2;

/// The oldest format that can describe this file.
pub fn format_version(stored: &StoredFile) -> u32 {
    if stored.recipient.is_some() { ENCRYPTED_FORMAT_VERSION } else { FORMAT_VERSION }
}

/// Why a backup was taken.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, IntoStaticStr, VariantArray)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum Trigger {
    Schedule,
    /// The archive needed a base backup.
    Archive,
    Upgrade,
    Restore,
    #[serde(other)]
    Manual,
}

impl Trigger {
    /// Whether backups of this kind are taken repeatedly, so that retention applies to them.
    pub fn recurs(self) -> bool {
        matches!(self, Self::Schedule | Self::Archive)
    }
}

/// What is known of a backup before it is taken.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct BackupOrigin {
    pub namespace: String,
    pub database: String,
    pub name: String,
    pub incarnation: Incarnation,
    pub trigger: Trigger,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Manifest {
    pub format_version: u32,
    #[serde(flatten)]
    pub origin: BackupOrigin,
    #[serde(flatten)]
    pub stored: StoredFile,
    pub engine_version: Version,
    pub revision: i64,
    pub key_count: i64,
    /// Every write acknowledged before this time is in the snapshot, if the database had a quorum.
    pub start_time: DateTime<Utc>,
    /// No write made after this time is in the snapshot.
    pub snapshot_time: DateTime<Utc>,
    pub completion_time: DateTime<Utc>,
    /// Other members may have had newer data.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub without_quorum: bool,
    /// Whether etcd's own authentication is on in the snapshot.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub auth_enabled: bool,
}

impl Manifest {
    pub fn encode(&self) -> Result<Vec<u8>> {
        Ok([serde_json::to_vec_pretty(self)?, b"\n".into()].concat())
    }

    pub fn decode(bytes: &[u8]) -> Result<Self> {
        #[derive(Deserialize)]
        #[serde(rename_all = "camelCase")]
        struct Versioned {
            format_version: u32,
        }
        let Versioned { format_version } = serde_json::from_slice(bytes).context("it is corrupt")?;
        ensure!(
            (FORMAT_VERSION..=ENCRYPTED_FORMAT_VERSION).contains(&format_version),
            "it has format version {format_version}, and this operator reads up to {ENCRYPTED_FORMAT_VERSION}: upgrade it"
        );
        let manifest: Self = serde_json::from_slice(bytes).context("it is corrupt")?;
        ensure!((1..REVISION_LIMIT).contains(&manifest.revision), "it is corrupt: impossible revision");
        Ok(manifest)
    }

    pub async fn load(store: &Store, backup: &BackupPath) -> Result<Self> {
        let bytes = store.read(&backup.manifest()).await?;
        let bytes = bytes.with_context(|| format!("there is no backup at {backup}: it has no manifest"))?;
        Self::decode(&bytes).with_context(|| format!("cannot read the manifest of {backup}"))
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::fixtures::manifest;

    #[test]
    fn the_stored_format_stays_as_it_is() {
        insta::assert_snapshot!(String::from_utf8(manifest("1-k3x9qa", 42, 0).encode().unwrap()).unwrap());
    }

    #[test]
    fn a_later_format_is_refused_by_name() {
        let error = Manifest::decode(br#"{"formatVersion": 3}"#).unwrap_err();
        assert!(error.to_string().contains("format version 3"), "{error}");
    }

    proptest! {
        #[test]
        fn a_manifest_reads_back(revision in 1..i64::MAX / 2, second in 0..4_000_000_000_i64, name in ".*") {
            let mut manifest = manifest("7-abc123", revision, second);
            manifest.origin.name = name;
            prop_assert_eq!(Manifest::decode(&manifest.encode().unwrap()).unwrap(), manifest);
        }

        #[test]
        fn a_truncated_manifest_is_refused(cut: prop::sample::Index) {
            let bytes = manifest("1-k3x9qa", 42, 0).encode().unwrap();
            prop_assert!(Manifest::decode(&bytes[..cut.index(bytes.len() - 1)]).is_err());
        }

        #[test]
        fn a_damaged_manifest_is_refused_or_usable(at: prop::sample::Index, byte: u8) {
            let mut bytes = manifest("1-k3x9qa", 42, 0).encode().unwrap();
            *at.get_mut(&mut bytes) = byte;
            if let Ok(manifest) = Manifest::decode(&bytes) {
                prop_assert!((FORMAT_VERSION..=ENCRYPTED_FORMAT_VERSION).contains(&manifest.format_version) && manifest.revision > 0);
            }
        }
    }
}
