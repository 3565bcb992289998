//! Remembers finished backups and failed restores, in case their objects are created again with only their spec.

use chronosdb_api::destination::Destination;
use serde::{Deserialize, Serialize};

/// How many entries a list keeps. The record is copied into an annotation, and a claim's annotations are limited to 256
/// KiB in total.
pub const REMEMBERED: usize = 200;
const REMEMBERED_DESTINATIONS: usize = 20;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct Ledger {
    /// The identity of each failed restore, with the UID that its object had. Newest last.
    failed_restores: Vec<(String, String)>,
    /// Where the manual backups are stored. The most recently used destination is last.
    backups: Vec<Stored>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
struct Stored {
    destination: Destination,
    names: Vec<String>,
}

impl Ledger {
    pub fn is_empty(&self) -> bool {
        *self == Self::default()
    }

    /// If the restore with this identity has failed, the UID that its object had then.
    pub fn failed_as(&self, restore: &str) -> Option<&str> {
        self.failed_restores.iter().find(|(failed, _)| failed == restore).map(|(_, uid)| uid.as_str())
    }

    pub fn note_failed(&mut self, restore: String, uid: String) {
        push_within(&mut self.failed_restores, (restore, uid), REMEMBERED);
    }

    pub fn destination_of(&self, backup: &str) -> Option<&Destination> {
        self.backups.iter().find(|stored| stored.names.iter().any(|name| name == backup)).map(|it| &it.destination)
    }

    pub fn note_backup(&mut self, name: String, destination: Destination) {
        let earlier = self.backups.extract_if(.., |stored| stored.destination == destination);
        let names = earlier.flat_map(|stored| stored.names).chain([name]).collect();
        push_within(&mut self.backups, Stored { destination, names }, REMEMBERED_DESTINATIONS);
        if self.backups.iter().map(|stored| stored.names.len()).sum::<usize>() > REMEMBERED {
            if let Some(oldest) = self.backups.iter_mut().find(|stored| !stored.names.is_empty()) {
                oldest.names.remove(0);
            }
            self.backups.retain(|stored| !stored.names.is_empty());
        }
    }
}

pub fn push_within<T>(list: &mut Vec<T>, item: T, most: usize) {
    list.push(item);
    list.drain(..list.len().saturating_sub(most));
}

#[cfg(test)]
mod tests {
    use chronosdb_storage::fixtures::from;
    use serde_json::json;

    use super::*;

    #[test]
    fn the_oldest_backup_is_forgotten_also_behind_a_destination_without_names() {
        let names: Vec<_> = (0..REMEMBERED).map(|nth| nth.to_string()).collect();
        let stored = json!([{"destination": {"volume": {}}, "names": []}, {"destination": {}, "names": names}]);
        let mut ledger: Ledger = from(json!({"backups": stored}));
        ledger.note_backup("new".into(), from(json!({})));
        assert_eq!(["0", "1", "new"].map(|name| ledger.destination_of(name).is_some()), [false, true, true]);
    }
}
