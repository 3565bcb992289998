//! Checks a file that `etcdctl snapshot save` wrote: etcd's database, followed by its SHA-256.

use std::{
    fs::File,
    io::{BufRead, BufReader, Read},
    os::unix::fs::FileExt,
    path::Path,
};

use anyhow::{Context, Result, bail, ensure};
use ring::digest::{self, SHA256, SHA256_OUTPUT_LEN};

use crate::{
    bolt::{self, Bolt},
    series::{NEWEST, OLDEST},
    version::Version,
};

const TAKE_ANOTHER: &str = "Copy it again, or take another with `etcdctl snapshot save`";

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct SnapshotInfo {
    /// The series of the cluster that wrote it, as a version with the patch number 0. A cluster notes it shortly after
    /// its first start.
    pub series: Option<Version>,
    pub revision: i64,
}

/// Refuses a file by its first bytes, so that a wrong one need not be read to its end.
pub fn check_start(start: &[u8]) -> Result<()> {
    let what = match start.get(257..262) {
        _ if bolt::has_magic(start) => return Ok(()),
        _ if start.is_empty() => "it is empty",
        Some(b"ustar") => "it is a tar archive: unpack it, and give the snapshot that it holds",
        _ if start.starts_with(b"PK") => "it is a zip archive: unpack it, and give the snapshot that it holds",
        _ => {
            "it is no etcd snapshot: give a file from `etcdctl snapshot save`, plain or compressed with gzip or Zstandard"
        }
    };
    bail!(what)
}

impl SnapshotInfo {
    /// Fails unless the file is whole.
    pub fn read(path: &Path) -> Result<Self> {
        let (file, bolt) = (File::open(path)?, Bolt::open(File::open(path)?).context(TAKE_ANOTHER)?);
        let (size, whole) = (file.metadata()?.len(), bolt.bytes.saturating_add(SHA256_OUTPUT_LEN as u64));
        ensure!(
            size < bolt.bytes || !size.is_multiple_of(512),
            "it has no checksum, so it is cut short or a copy of member/snap/db, which can lack the last writes. Take a \
             snapshot with `etcdctl snapshot save`"
        );
        ensure!(size >= whole, "it is truncated: it has {size} of {whole} bytes. {TAKE_ANOTHER}");
        ensure!(has_own_hash(&file, size)?, "it is corrupt: its checksum is wrong. {TAKE_ANOTHER}");

        let value = |bucket, key| bolt.bucket(bucket)?.map_or(Ok(None), |bucket| bolt.get(bucket, key));
        let version = |text: Vec<u8>| Version::of_build(&String::from_utf8_lossy(&text));
        let keys = bolt.bucket("key")?.context("it is a bbolt database, but not etcd's")?;
        // If the last changes were deletes, compaction has left only its own mark.
        let revisions = [bolt.last_key(keys)?, value("meta", "finishedCompactRev")?].into_iter().flatten();
        let revision =
            revisions.filter_map(|bytes| bytes.first_chunk().copied()).map(i64::from_be_bytes).fold(1, i64::max);
        ensure!(revision < i64::MAX / 2, "it is corrupt: impossible revision");
        Ok(Self { series: value("cluster", "clusterVersion")?.and_then(version), revision })
    }
}

fn has_own_hash(file: &File, size: u64) -> Result<bool> {
    let (covered, mut stated) = (size - SHA256_OUTPUT_LEN as u64, [0; SHA256_OUTPUT_LEN]);
    file.read_exact_at(&mut stated, covered)?;
    let (mut reader, mut hash) = (BufReader::with_capacity(1 << 20, file.take(covered)), digest::Context::new(&SHA256));
    while let piece @ [_, ..] = reader.fill_buf()? {
        hash.update(piece);
        let length = piece.len();
        reader.consume(length);
    }
    Ok(hash.finish().as_ref() == stated)
}

/// Fails, with what to do, unless `engine` can open a snapshot that `source` wrote.
pub fn check_version(engine: Version, source: Version) -> Result<()> {
    let (major, minor) = source.series();
    let age = if source > engine { "new" } else { "old" };
    let step = if source >= NEWEST.release(0) && !NEWEST.release(0).can_restore(source) {
        "upgrade the operator".into()
    } else if source < OLDEST.release(0) && !OLDEST.release(0).can_restore(source) {
        format!("first upgrade that etcd to 3.{}, one minor version at a time", OLDEST.minor)
    } else {
        format!("use a database of {major}.{}, as its spec.version", minor.max(OLDEST.minor))
    };
    ensure!(
        engine.can_restore(source),
        "the data is from etcd {major}.{minor}, too {age} for this database's {engine}: {step}"
    );
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_series_that_cannot_be_opened_is_refused_with_the_possible_step() {
        let refusal =
            |minor| check_version(Version::new(3, 5, 30), Version::new(3, minor, 0)).err().map(|it| it.to_string());
        assert_eq!([refusal(4), refusal(5)], [None, None]);
        for (minor, step) in [
            (2, "too old for this database's 3.5.30: first upgrade that etcd to 3.4"),
            (3, "use a database of 3.4"),
            (6, "too new for this database's 3.5.30: use a database of 3.6"),
            (99, "upgrade the operator"),
        ] {
            assert!(refusal(minor).unwrap().contains(step), "{:?}", refusal(minor));
        }
    }
}
