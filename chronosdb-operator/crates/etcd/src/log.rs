//! Reads etcd's log to find out why it exited, and whether corrupt data was the cause.

use std::io::Write;

use serde::Deserialize;
use tokio::io::{AsyncBufReadExt, AsyncRead, AsyncReadExt, BufReader};

/// The error that a removed member gets from its former peers.
const REMOVED: &str = "permanently removed from the cluster";
/// Messages with which etcd, its write-ahead log and bbolt report corrupt files.
const SIGNS_OF_DAMAGE: [&str; 30] = [
    "crc mismatch",
    // The write-ahead log is empty, or has lost the record with its member ID.
    "cannot use none as id",
    // A record of the write-ahead log does not decode. etcd says "discovery failed" for any error during startup.
    "discovery failed: proto:",
    "discovery failed: unexpected block type",
    "discovery failed: record is missing type",
    "wal: file sequence numbers",
    "failed to unmarshal mvccpb.KeyValue",
    "wal: conflicting metadata",
    "wal: file not found",
    "wal: snapshot not found",
    "wal: snapshot mismatch",
    "wal: slice bounds out of range",
    "max entry size limit exceeded",
    "failed to read WAL, cannot be repaired",
    "failed to repair WAL",
    "failed to recover v3 backend",
    "failed to find database snapshot file",
    "of the backend is missing",
    "does not match with snapshot",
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
    REMOVED,
];
/// Errors of the environment. After one of these, etcd may report intact files as corrupt because it cannot read or
/// repair them.
const NOT_THE_DATA: [&str; 7] = [
    "no space left on device",
    "disk quota exceeded",
    "read-only file system",
    "permission denied",
    "too many open files",
    "cannot allocate memory",
    "out of memory",
];
/// How etcd's errors about invalid flags begin. They go on to quote the user's text.
const REFUSALS: [&str; 4] = ["flag provided", "invalid value", "invalid boolean", "failed to verify flags"];
/// Messages that etcd logs only as warnings, although it then exits.
const FATAL_WARNINGS: [&str; 3] = ["server error", "failed to verify flags", "failed to start"];
/// How the non-JSON line begins that Go's runtime, or one of etcd's tools, prints on a fatal error.
const FATAL_BEGINNINGS: [&str; 4] = ["panic:", "fatal error:", "unexpected fault address", "Error:"];
const LONGEST: usize = 300;
/// The rest of a longer line is only copied. It may quote a client, and must not be taken for a line of its own.
const LONGEST_LINE: u64 = 1 << 20;

/// Takes every log line of one etcd process, and keeps the one that best explains its exit.
#[derive(Debug, Default)]
pub struct ExitLog {
    text: String,
    weight: Weight,
    /// The first of [`NOT_THE_DATA`] that appeared in the log.
    environment_error: Option<&'static str>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
enum Weight {
    #[default]
    Nothing,
    Plain,
    Fatal,
    Damage,
}

impl ExitLog {
    /// Reads a log to its end, and copies it to `echo`.
    pub async fn read(log: impl AsyncRead + Unpin, mut echo: impl Write) -> Self {
        let (mut log, mut line, mut words) = (BufReader::new(log), Vec::new(), Self::default());
        let mut is_start = true;
        while (&mut log).take(LONGEST_LINE).read_until(b'\n', &mut line).await.is_ok_and(|read| read > 0) {
            echo.write_all(&line).ok();
            if is_start {
                words.hear(&String::from_utf8_lossy(&line));
            }
            is_start = line.ends_with(b"\n");
            line.clear();
        }
        words
    }

    pub fn hear(&mut self, line: &str) {
        #[derive(Deserialize)]
        struct Entry {
            level: String,
            msg: String,
            error: Option<String>,
            /// What a job panicked with. It may be of any type.
            panic: Option<serde_json::Value>,
        }

        let begins = |text: &str, starts: &[&str]| starts.iter().any(|start| text.trim_start().starts_with(start));
        // Lines of lower levels can quote a client's keys and values, which must never be mistaken for corruption and
        // get a member replaced.
        let (weight, text) = match serde_json::from_str::<Entry>(line) {
            Ok(Entry { level, msg, error, panic }) => {
                let error = error.or_else(|| Some(panic?.as_str()?.into()));
                let is_fatal = matches!(&*level, "fatal" | "panic") || FATAL_WARNINGS.contains(&&*msg);
                let text = error.map_or(msg.clone(), |error| format!("{msg}: {error}"));
                (if is_fatal { Weight::Fatal } else { Weight::Nothing }, text)
            }
            Err(_) if line.trim().is_empty() || line.starts_with('{') => return,
            Err(_) if begins(line, &FATAL_BEGINNINGS) || begins(line, &REFUSALS) => (Weight::Fatal, line.into()),
            Err(_) => (Weight::Plain, line.into()),
        };
        // A "permission denied" from etcd's auth or server code is about a client's request, not about a file.
        let hinders = |words: &&str| text.contains(words) && !text.contains("auth:") && !text.contains("etcdserver:");
        self.environment_error = self.environment_error.or_else(|| NOT_THE_DATA.into_iter().find(hinders));
        let is_damage = weight == Weight::Fatal
            && !begins(&text, &REFUSALS)
            && SIGNS_OF_DAMAGE.iter().any(|sign| text.contains(sign));
        let weight = if is_damage { Weight::Damage } else { weight };
        if weight > self.weight {
            (self.text, self.weight) = (text.trim().chars().take(LONGEST).collect(), weight);
        }
    }

    pub fn text(&self) -> String {
        match self.environment_error.filter(|words| self.weight == Weight::Damage && !self.text.contains(words)) {
            Some(environment_error) => format!("{}, after: {environment_error}", self.text),
            None => self.text.clone(),
        }
    }

    pub fn shows_damage(&self) -> bool {
        self.weight == Weight::Damage && self.environment_error.is_none()
    }
}

/// Whether this exit message of etcd says that the cluster has removed the member.
pub fn says_removed(cause: &str) -> bool {
    cause.contains(REMOVED)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn hear(lines: &[&str]) -> (String, bool) {
        let mut words = ExitLog::default();
        lines.iter().for_each(|line| words.hear(line));
        (words.text(), words.shows_damage())
    }

    #[test]
    fn a_broken_file_is_damage() {
        let fatal = r#"{"level":"panic","msg":"failed to open database","error":"invalid database"}"#;
        assert_eq!(hear(&[fatal, "goroutine 1"]), ("failed to open database: invalid database".into(), true));
    }

    #[test]
    fn damage_is_known_in_the_words_of_every_series() {
        let errors = [
            "wal: max entry size limit exceeded",
            "proto: illegal wireType 7",
            "proto:\u{a0}cannot parse invalid wire-format data",
            "unexpected block type 9",
            "unexpected EOF: [wal] max entry size limit exceeded when reading 0.wal",
            "database file (/data/db) of the backend is missing",
            "database file (/data/db index 3) does not match with snapshot (index 9)",
        ];
        for error in errors {
            assert!(
                hear(&[&format!(r#"{{"level":"fatal","msg":"discovery failed","error":"{error}"}}"#)]).1,
                "{error}"
            );
        }
    }

    #[test]
    fn a_refused_setting_is_named_though_it_is_only_a_warning() {
        let refusal = r#"{"level":"warn","msg":"failed to verify flags","error":"--election-timeout is too long"}"#;
        let words = hear(&[refusal, "it ended with exit status: 1"]);
        assert_eq!(words, ("failed to verify flags: --election-timeout is too long".into(), false));
    }

    #[tokio::test]
    async fn a_tools_error_counts_for_more_than_its_chatter() {
        let (log, mut echo) = (b"info\trestoring \xff\nError: snapshot missing hash\n", Vec::new());
        assert_eq!(ExitLog::read(log.as_slice(), &mut echo).await.text(), "Error: snapshot missing hash");
        assert_eq!(echo, log);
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

    #[test]
    fn an_emptied_log_is_damage() {
        assert!(hear(&["panic: cannot use none as id", "", "goroutine 1 [running]:"]).1);
    }

    #[test]
    fn a_repair_that_a_full_disk_prevents_is_no_damage() {
        let copy = r#"{"level":"warn","msg":"failed to copy","error":"write 0.wal.broken: no space left on device"}"#;
        let repair = r#"{"level":"fatal","msg":"failed to repair WAL","error":"unexpected EOF"}"#;
        let text = "failed to repair WAL: unexpected EOF, after: no space left on device";
        assert_eq!(hear(&[copy, repair]), (text.into(), false));
        let read =
            r#"{"level":"fatal","msg":"failed to read WAL, cannot be repaired","error":"no space left on device"}"#;
        assert!(!hear(&[read]).1);
        let client = r#"{"level":"warn","msg":"failed to apply request","error":"auth: permission denied"}"#;
        assert!(hear(&[client, repair]).1);
    }

    #[test]
    fn quoted_words_are_no_damage() {
        assert!(!hear(&[r#"invalid value "invalid database" for flag -snapshot-count"#]).1);
        assert!(!hear(&[r#"{"level":"warn","msg":"failed to verify flags","error":"unknown mode crc mismatch"}"#]).1);
        assert!(!hear(&["2030/01/01 http2: bad greeting \"crc mismatch\""]).1);
    }

    #[test]
    fn an_entry_that_a_new_series_cannot_read_is_named_and_is_no_damage() {
        let line = r#"{"level":"panic","msg":"execute job failed","panic":"unmarshal should never fail (proto: bad)"}"#;
        assert_eq!(hear(&[line]), ("execute job failed: unmarshal should never fail (proto: bad)".into(), false));
    }

    #[test]
    fn an_overlong_line_is_copied_in_pieces_and_its_rest_is_not_heard() {
        let log = format!("{}panic: crc mismatch\nError: stopped\n", "x".repeat(8 * LONGEST_LINE as usize));
        let (mut echo, mut words) = (Vec::with_capacity(log.len()), ExitLog::default());
        let peak =
            fuzzing::peak_memory(|| words = futures::executor::block_on(ExitLog::read(log.as_bytes(), &mut echo)));
        assert!(peak < 5 * LONGEST_LINE, "{peak} bytes");
        assert_eq!((words.text().as_str(), words.shows_damage()), ("Error: stopped", false));
        assert!(echo == log.as_bytes());
    }
}
