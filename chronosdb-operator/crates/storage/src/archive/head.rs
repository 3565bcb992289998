//! `head.json`: how far a run of the archive has got, and what an archiver needs to resume it.

use anyhow::{Result, ensure};
use chrono::{DateTime, Utc};
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use super::{continuity::Fingerprints, growth::Growth};
use crate::manifest::REVISION_LIMIT;

const FORMAT_VERSION: u64 = 1;
const MOST_ABSENCES: usize = 200;

/// Every revision above `revision` was committed after `time`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Checkpoint {
    pub revision: i64,
    pub time: DateTime<Utc>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Head {
    /// The latest checkpoint. It extends the restorable window of an idle database, for which no segments are written.
    #[serde(flatten)]
    pub mark: Checkpoint,
    /// When the run began. An earlier backup may belong to another history.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub since: Option<DateTime<Utc>>,
    /// Why the run before it ended.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub cause: Option<String>,
    /// While etcd's authentication is on: the last point at which it may have been off.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub auth_after: Option<Checkpoint>,
    /// Periods when the archiver was not watching. A backup from such a period may hold changes that were undone before
    /// it ended.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub absences: Vec<Absence>,
    #[serde(default)]
    pub recent: Fingerprints,
    /// Takes the place of `recent` in an encrypted archive: an age file, in base64.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub encrypted_recent: Option<String>,
    #[serde(default, skip_serializing_if = "Growth::is_empty")]
    pub growth: Growth,
    /// Fields that a later release has added, and `formatVersion`. They are kept when the head is rewritten.
    #[serde(flatten)]
    pub rest: Map<String, Value>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Absence {
    pub after: Checkpoint,
    pub until: DateTime<Utc>,
}

impl Head {
    pub const FILE_NAME: &str = "head.json";

    /// Merges absences that touch. If there are too many, it also merges the oldest two, which is safe: it only rules
    /// out more backups as a base for replay.
    pub fn note_absence(&mut self, absence: Absence) {
        self.absences.push(absence);
        self.absences.dedup_by(|next, earlier| {
            let touches = next.after.time <= earlier.until;
            earlier.until = if touches { next.until } else { earlier.until };
            touches
        });
        if self.absences.len() > MOST_ABSENCES
            && let [oldest, next, ..] = &mut self.absences[..]
        {
            next.after = oldest.after;
            self.absences.remove(0);
        }
    }

    /// `None` if it is damaged: the segments alone still say what is stored.
    pub fn decode(bytes: &[u8]) -> Result<Option<Self>> {
        let json: Value = serde_json::from_slice(bytes).unwrap_or_default();
        let version = json["formatVersion"].as_u64().unwrap_or(FORMAT_VERSION);
        ensure!(version <= FORMAT_VERSION, "{} has format version {version}: upgrade the operator", Self::FILE_NAME);
        Ok(Self::deserialize(json).ok().filter(|head| (0..REVISION_LIMIT).contains(&head.mark.revision)))
    }

    pub fn encode(&self) -> Result<Vec<u8>> {
        let mut json = serde_json::to_value(self)?;
        json["formatVersion"] = FORMAT_VERSION.into();
        Ok(serde_json::to_vec(&json)?)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_head_without_a_version_is_read_and_a_later_one_refused() {
        let head = Head::decode(br#"{"revision": 7, "time": "1970-01-01T00:00:01Z", "later": 1}"#).unwrap().unwrap();
        assert_eq!(head.mark, Checkpoint { revision: 7, time: DateTime::from_timestamp(1, 0).unwrap() });
        let written: Value = serde_json::from_slice(&head.encode().unwrap()).unwrap();
        assert_eq!(
            (&written["later"], &written["formatVersion"], &written["revision"]),
            (&1.into(), &1.into(), &7.into())
        );
        assert!(Head::decode(br#"{"formatVersion": 2}"#).unwrap_err().to_string().contains("upgrade the operator"));
        assert_eq!(Head::decode(b"{").unwrap(), None);
    }

    #[test]
    fn a_head_with_an_impossible_revision_is_damaged() {
        for revision in [-1, i64::MAX] {
            let head = Head { mark: Checkpoint { revision, ..Checkpoint::default() }, ..Head::default() };
            assert_eq!(Head::decode(&head.encode().unwrap()).unwrap(), None);
        }
    }
}
