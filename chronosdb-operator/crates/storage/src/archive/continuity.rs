//! Checks that the database still has the history that was archived. A volume that is rolled back to an earlier state
//! keeps its cluster ID, and its revisions catch up again. So the last archived changes are read again, and compared.

use std::collections::BTreeMap;

use anyhow::Result;
use chronosdb_etcd::{
    change::{Change, Operation},
    cluster::SourceMember,
    watch::{self, Past},
};
use ring::digest::{Context, SHA256};
use serde::{Deserialize, Serialize};

const COMPARED_REVISIONS: usize = 200;

/// The fingerprints of the last revisions that were archived.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(from = "Vec<(i64, u32, u32)>", into = "Vec<(i64, u32, u32)>")]
pub struct Fingerprints(BTreeMap<i64, Fingerprint>);

/// Compaction at a revision removes its deletes and keeps its puts, so the two are hashed separately. Zero means none.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
struct Fingerprint {
    puts: u32,
    deletes: u32,
}

impl Fingerprint {
    fn of(change: &Change) -> Self {
        let (puts, deletes) = change.operations.iter().partition(|operation| operation.value.is_some());
        Self { puts: sum(puts), deletes: sum(deletes) }
    }
}

/// Hashes only the last operation on each key, which is all that compaction keeps.
fn sum(operations: Vec<&Operation>) -> u32 {
    let by_key: BTreeMap<_, _> = operations.into_iter().map(|operation| (&operation.key, operation)).collect();
    let mut hash = Context::new(&SHA256);
    for Operation { key, value, lease, .. } in by_key.values() {
        for part in [key.as_slice(), value.as_deref().unwrap_or_default(), &lease.to_be_bytes()] {
            hash.update(&(part.len() as u64).to_be_bytes());
            hash.update(part);
        }
    }
    hash.finish().as_ref().first_chunk().filter(|_| !by_key.is_empty()).map_or(0, |bytes| u32::from_be_bytes(*bytes))
}

impl Fingerprints {
    pub fn note(&mut self, change: &Change) {
        self.0.entry(change.revision).or_insert_with(|| Fingerprint::of(change));
        if self.0.len() > COMPARED_REVISIONS {
            self.0.pop_first();
        }
    }

    pub fn has(&self, revision: i64) -> bool {
        self.0.contains_key(&revision)
    }

    /// Why `source_member` cannot be shown to continue an archive that ends at `position`. `None` if it does continue
    /// it.
    pub async fn break_with(&self, source_member: &SourceMember, position: i64) -> Result<Option<String>> {
        if source_member.revision < position {
            let present = source_member.revision;
            return Ok(Some(format!(
                "the archive had reached revision {position}, and the database is back at {present}"
            )));
        }
        if source_member.revision == position && self.0.is_empty() {
            return Ok(None);
        }
        let oldest = self.0.keys().next().map_or(position, |oldest| position.min(*oldest));
        let mut found = BTreeMap::new();
        let note = |change: Change| found.extend([(change.revision, Fingerprint::of(&change))]);
        Ok(match watch::read_past(source_member, oldest, position, note).await? {
            Past::Compacted => Some(compacted(position)),
            Past::ReadFrom(first) => self.difference(&found, first, position).map(|revision| {
                format!("revision {revision} of the database is not the one that was archived, as when a volume is put back in time")
            }),
        })
    }

    fn difference(&self, found: &BTreeMap<i64, Fingerprint>, first: i64, last: i64) -> Option<i64> {
        let differs = |revision: &i64| match (self.0.get(revision), found.get(revision).copied().unwrap_or_default()) {
            // Only the revision that a cluster begins with has no change.
            (None, found) => *revision == last && found != Fingerprint::default(),
            (Some(stored), found) => {
                stored.puts != found.puts || (*revision != first && stored.deletes != found.deletes)
            }
        };
        self.0.range(first..=last).map(|(revision, _)| *revision).chain([last]).find(differs)
    }
}

pub fn compacted(position: i64) -> String {
    format!("compaction removed the changes after revision {position} before they were archived")
}

impl From<Vec<(i64, u32, u32)>> for Fingerprints {
    fn from(list: Vec<(i64, u32, u32)>) -> Self {
        Self(list.into_iter().map(|(revision, puts, deletes)| (revision, Fingerprint { puts, deletes })).collect())
    }
}

impl From<Fingerprints> for Vec<(i64, u32, u32)> {
    fn from(recent: Fingerprints) -> Self {
        recent.0.into_iter().map(|(revision, it)| (revision, it.puts, it.deletes)).collect()
    }
}
