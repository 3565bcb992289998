//! Write-ahead logs for tests.

#![allow(clippy::unwrap_used, reason = "only tests call it")]

use std::{
    fs,
    path::{Path, PathBuf},
};

use super::{ENTRY, Entry, Log, METADATA, Metadata};

/// Writes a log with these terms and indexes, and returns its file.
pub fn write(directory: &Path, entries: &[(u64, u64)]) -> PathBuf {
    let mut log = Log::default();
    let mut bytes = log.frame(METADATA, &Metadata { member: 7 });
    for &(term, index) in entries {
        bytes.extend(log.frame(ENTRY, &Entry { kind: 0, term, index, data: vec![1; 2000] }));
    }
    let file = directory.join("member/wal/0-0.wal");
    fs::create_dir_all(file.parent().unwrap()).unwrap();
    fs::write(&file, bytes).unwrap();
    file
}
