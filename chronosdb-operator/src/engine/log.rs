//! Reads from etcd's last words why it ended, and whether its data is to blame.

use serde::Deserialize;

/// What etcd, its log and its storage library say of files that are broken.
const SIGNS_OF_DAMAGE: [&str; 22] = [
    "crc mismatch",
    "wal: conflicting metadata",
    "wal: file not found",
    "wal: snapshot not found",
    "wal: snapshot mismatch",
    "wal: slice bounds out of range",
    "wal: max entry size limit exceeded",
    "failed to read WAL, cannot be repaired",
    "failed to repair WAL",
    "failed to recover v3 backend",
    "failed to find database snapshot file",
    "invalid database",
    "checksum error",
    "file size too small",
    "freepages: failed",
    "invalid freelist page",
    "invalid page type",
    "already freed",
    "assertion failed: Page",
    "unexpected fault address",
    "Was the raft log corrupted",
    "permanently removed from the cluster",
];
const LONGEST: usize = 300;

/// Fed every line of a run, it keeps the one that says most about its end.
#[derive(Debug, Default)]
pub struct LastWords {
    text: String,
    weight: Weight,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
enum Weight {
    #[default]
    Nothing,
    Plain,
    Fatal,
    Damage,
}

impl LastWords {
    pub fn hear(&mut self, line: &str) {
        #[derive(Deserialize)]
        struct Entry {
            level: String,
            msg: String,
            error: Option<String>,
        }

        // Lower levels can quote a client's keys and values, which must never get a member replaced.
        let (weight, text) = match serde_json::from_str::<Entry>(line) {
            Ok(entry) if matches!(&*entry.level, "fatal" | "panic") || entry.msg == "server error" => {
                (Weight::Fatal, entry.error.map_or(entry.msg.clone(), |error| format!("{}: {error}", entry.msg)))
            }
            Ok(_) => return,
            Err(_) if line.trim().is_empty() || line.starts_with('{') => return,
            Err(_) if line.starts_with("panic:") || line.starts_with("flag provided") => (Weight::Fatal, line.into()),
            Err(_) => (Weight::Plain, line.into()),
        };
        let weight = if SIGNS_OF_DAMAGE.iter().any(|sign| text.contains(sign)) { Weight::Damage } else { weight };
        if weight > self.weight {
            *self = Self { text: text.trim().chars().take(LONGEST).collect(), weight };
        }
    }

    pub fn text(&self) -> &str {
        &self.text
    }

    pub fn blame_the_data(&self) -> bool {
        self.weight == Weight::Damage
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn hear(lines: &[&str]) -> (String, bool) {
        let mut words = LastWords::default();
        lines.iter().for_each(|line| words.hear(line));
        (words.text().into(), words.blame_the_data())
    }

    #[test]
    fn a_broken_file_is_damage() {
        let fatal = r#"{"level":"panic","msg":"failed to open database","error":"invalid database"}"#;
        assert_eq!(hear(&[fatal, "goroutine 1"]), ("failed to open database: invalid database".into(), true));
    }

    #[test]
    fn a_bad_flag_or_a_full_disk_is_not() {
        let unknown = "flag provided but not defined: -nope";
        assert_eq!(hear(&[unknown, "Usage:"]), (unknown.into(), false));
        assert!(!hear(&[r#"{"level":"fatal","msg":"failed to save","error":"no space left on device"}"#]).1);
    }

    #[test]
    fn a_clients_key_cannot_pass_for_damage() {
        assert_eq!(hear(&[r#"{"level":"warn","msg":"slow","error":"key crc mismatch"}"#]), (String::new(), false));
    }
}
