//! etcd's write-ahead log: finding its last entry, and marking all entries of a copy as committed.

#[cfg(any(test, feature = "fixtures"))]
pub mod fixtures;
#[cfg(test)]
mod fuzz;

use std::{
    fs::{self, File},
    io::{self, BufReader, Read, Seek, SeekFrom, Write},
    path::{Path, PathBuf},
};

use anyhow::{Context, Result, bail, ensure};
use prost::{Message, decode_length_delimiter};
use serde::{Deserialize, Serialize};

const METADATA: i64 = 1;
const ENTRY: i64 = 2;
const HARD_STATE: i64 = 3;
const CHECKSUM: i64 = 4;
const SNAPSHOT: i64 = 5;
const ENTRY_CONF_CHANGE: i32 = 1;
/// A write that is interrupted by a power failure leaves whole sectors of zeros.
const SECTOR_BYTES: u64 = 512;

/// A log's last entry. Ordered as in Raft: by term, and then by index.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct LogPosition {
    pub term: u64,
    pub index: u64,
}

#[derive(Message)]
struct Record {
    #[prost(int64, tag = "1")]
    kind: i64,
    #[prost(uint32, tag = "2")]
    checksum: u32,
    #[prost(bytes, tag = "3")]
    data: Vec<u8>,
}

#[derive(Message)]
struct Metadata {
    #[prost(uint64, tag = "1")]
    member: u64,
}

#[derive(Message)]
struct Entry {
    #[prost(int32, tag = "1")]
    kind: i32,
    #[prost(uint64, tag = "2")]
    term: u64,
    #[prost(uint64, tag = "3")]
    index: u64,
    #[prost(bytes, tag = "4")]
    data: Vec<u8>,
}

#[derive(Clone, Copy, Message)]
struct HardState {
    #[prost(uint64, tag = "1")]
    term: u64,
    #[prost(uint64, tag = "2")]
    vote: u64,
    #[prost(uint64, tag = "3")]
    commit: u64,
}

#[derive(Message)]
struct Snapshot {
    #[prost(uint64, tag = "1")]
    index: u64,
    #[prost(uint64, tag = "2")]
    term: u64,
}

/// A configuration change that adds a voter. That type is zero, so its field is left out.
#[derive(Message)]
struct ConfChange {
    #[prost(uint64, tag = "3")]
    member: u64,
    #[prost(bytes, tag = "4")]
    context: Vec<u8>,
}

/// A log that was read to its end.
#[derive(Default)]
pub struct Log {
    pub last: LogPosition,
    member: u64,
    state: HardState,
    /// Each record's checksum covers all before it.
    checksum: u32,
    file: PathBuf,
    /// Where the last whole record of that file ends.
    end: u64,
}

/// The log's files in a data directory, oldest first. An unreadable directory is an error, never empty.
pub fn files(directory: &Path) -> io::Result<Vec<PathBuf>> {
    let mut paths: Vec<_> = match fs::read_dir(directory.join("member/wal")) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(Vec::new()),
        entries => entries?.map(|entry| Ok(entry?.path())).collect::<io::Result<_>>()?,
    };
    paths.retain(|path| path.extension().is_some_and(|extension| extension == "wal"));
    paths.sort();
    Ok(paths)
}

/// The name of a log file that has been emptied or zeroed. That is always damage, since etcd names a file `*.wal` only
/// once its first record is on disk. It is checked here because each series crashes on it with a different message.
pub fn blank_file(directory: &Path) -> io::Result<Option<String>> {
    for path in files(directory)? {
        let mut header = Vec::new();
        File::open(&path)?.take(8).read_to_end(&mut header)?;
        if header.iter().all(|byte| *byte == 0) {
            return Ok(path.file_name().map(|name| name.display().to_string()));
        }
    }
    Ok(None)
}

impl Log {
    /// Ignores a torn last write, and fails on any other damage. Unlike etcd, it does not take a record whose length is
    /// damaged for a torn one, which would drop every later entry.
    pub fn read(directory: &Path) -> Result<Self> {
        let (files, mut log) = (files(directory)?, Self::default());
        for (nth, file) in files.iter().enumerate() {
            let name = file.file_name().unwrap_or_default().display();
            log.scan(file, nth + 1 == files.len()).with_context(|| format!("the log file {name} is damaged"))?;
        }
        if log.member == 0 { bail!("it has no log") } else { Ok(log) }
    }

    /// Marks every entry as committed, since `--force-new-cluster` drops those that the member did not yet know to be
    /// committed. It also appends an entry that promotes the member, since that flag fails on a learner; a voter
    /// ignores it.
    pub fn commit_all(mut self) -> Result<()> {
        let term = self.state.term.max(self.last.term);
        let index = self.last.index.checked_add(1).context("the log's last entry has an impossible index")?;
        let context = serde_json::to_vec(&serde_json::json!({"id": self.member, "isPromote": true}))?;
        let data = ConfChange { member: self.member, context }.encode_to_vec();
        let promotion = self.frame(ENTRY, &Entry { kind: ENTRY_CONF_CHANGE, term, index, data });
        let commit = self.frame(HARD_STATE, &HardState { term, commit: index, ..self.state });

        let mut file = File::options().write(true).open(&self.file)?;
        file.set_len(self.end)?;
        file.seek(SeekFrom::End(0))?;
        Ok(file.write_all(&[promotion, commit].concat())?)
    }

    fn scan(&mut self, path: &Path, is_last: bool) -> Result<()> {
        let mut file = BufReader::new(File::open(path)?);
        (self.file, self.end) = (path.into(), 0);
        loop {
            let mut header = [0; 8];
            match file.read_exact(&mut header) {
                Err(error) if error.kind() == io::ErrorKind::UnexpectedEof => return Ok(()),
                // Files are allocated in advance, full of zeros.
                Ok(()) if header == [0; 8] => return Ok(()),
                other => other?,
            }
            let header = u64::from_le_bytes(header);
            let (length, padding) = (header & u64::from(u32::MAX), header >> 56 & 7);
            // A header never spans two sectors, so it cannot be torn.
            ensure!(header == header_for(length), "wrong length at byte {}", self.end);
            let mut bytes = Vec::new();
            let is_cut = (file.by_ref().take(length + padding).read_to_end(&mut bytes)? as u64) < length + padding;
            let taken = bytes.get(..length as usize).context("it ends in mid-record").and_then(|it| self.take(it));
            match taken {
                Ok(()) => self.end += 8 + length + padding,
                Err(_) if first_record(&bytes).is_some_and(|whole| self.take(whole).is_ok()) => {
                    bail!("wrong length at byte {}", self.end)
                }
                Err(_) if is_last && (is_cut || has_blank_sector(self.end + 8, &bytes)) => return Ok(()),
                Err(error) => return Err(error),
            }
        }
    }

    fn take(&mut self, bytes: &[u8]) -> Result<()> {
        let Record { kind, checksum, data } = Record::decode(bytes)?;
        // Each file begins with the running checksum. The first cannot be verified, since older files have been
        // removed.
        let is_first = kind == CHECKSUM && self.checksum == 0;
        if !is_first && checksum != crc32c::crc32c_append(self.checksum, &data) {
            bail!("wrong checksum at byte {}", self.end);
        }
        match kind {
            METADATA => self.member = Metadata::decode(&*data)?.member,
            // A new leader overwrites entries by appending, so the last one written counts.
            ENTRY => self.last = Entry::decode(&*data).map(|it| LogPosition { term: it.term, index: it.index })?,
            HARD_STATE => self.state = HardState::decode(&*data)?,
            SNAPSHOT => {
                let Snapshot { index, term } = Snapshot::decode(&*data)?;
                self.last = self.last.max(LogPosition { term, index });
            }
            CHECKSUM => {}
            _ => bail!("unknown record at byte {}", self.end),
        }
        self.checksum = checksum;
        Ok(())
    }

    fn frame(&mut self, kind: i64, message: &impl Message) -> Vec<u8> {
        self.frame_bytes(kind, message.encode_to_vec())
    }

    fn frame_bytes(&mut self, kind: i64, data: Vec<u8>) -> Vec<u8> {
        self.checksum = crc32c::crc32c_append(self.checksum, &data);
        let mut record = Record { kind, checksum: self.checksum, data }.encode_to_vec();
        let length = record.len();
        record.resize(length.next_multiple_of(8), 0);
        [&header_for(length as u64).to_le_bytes(), record.as_slice()].concat()
    }
}

/// A record's length, with the size of its padding in the top byte.
fn header_for(length: u64) -> u64 {
    let padding = length.next_multiple_of(8) - length;
    length | if padding == 0 { 0 } else { (0x80 | padding) << 56 }
}

/// The record that `bytes` begin with, going by its own fields instead of its header.
fn first_record(bytes: &[u8]) -> Option<&[u8]> {
    const DATA_KEY: u8 = 3 << 3 | 2;
    let mut rest = bytes;
    // The keys and values of `kind` and `checksum` are all varints.
    for _ in 0..4 {
        decode_length_delimiter(&mut rest).ok()?;
    }
    if let Some(mut data) = rest.strip_prefix(&[DATA_KEY]) {
        let length = decode_length_delimiter(&mut data).ok()?;
        rest = data.get(length..)?;
    }
    bytes.get(..bytes.len() - rest.len())
}

fn has_blank_sector(offset: u64, bytes: &[u8]) -> bool {
    let (first, rest) = bytes.split_at(bytes.len().min((SECTOR_BYTES - offset % SECTOR_BYTES) as usize));
    [first].into_iter().chain(rest.chunks(SECTOR_BYTES as usize)).any(|sector| sector.iter().all(|byte| *byte == 0))
}

#[cfg(test)]
mod tests {
    use super::{fixtures::write, *};

    fn last_after(entries: &[(u64, u64)], harm: impl FnOnce(&mut Vec<u8>)) -> Result<(u64, u64)> {
        let directory = tempfile::tempdir()?;
        let file = write(directory.path(), entries);
        let mut bytes = fs::read(&file)?;
        harm(&mut bytes);
        fs::write(&file, bytes)?;
        Log::read(directory.path()).map(|log| (log.last.term, log.last.index))
    }

    #[test]
    fn entries_that_a_new_leader_overwrote_do_not_count() {
        assert_eq!(last_after(&[(2, 1), (2, 2), (2, 3), (3, 2)], |bytes| bytes.extend([0; 64])).unwrap(), (3, 2));
    }

    #[test]
    fn a_torn_last_write_is_passed_over_and_other_damage_is_not() {
        let entries = [(2, 1), (2, 2)];
        assert_eq!(last_after(&entries, |bytes| bytes.truncate(3000)).unwrap(), (2, 1));
        assert_eq!(last_after(&entries, |bytes| bytes[3072..3584].fill(0)).unwrap(), (2, 1));
        assert!(format!("{:#}", last_after(&entries, |bytes| bytes[100] ^= 1).unwrap_err()).contains("checksum"));
        assert!(last_after(&entries, Vec::clear).is_err());
    }

    #[test]
    fn a_damaged_length_is_not_taken_for_a_torn_write() {
        let directory = tempfile::tempdir().unwrap();
        let file = write(directory.path(), &[(2, 1), (2, 2), (2, 3)]);
        let whole = fs::read(&file).unwrap();
        let mut offset = 0;
        while let Some(header) = whole[offset..].first_chunk().copied().map(u64::from_le_bytes) {
            let flipped = (0..64).map(|bit| (header ^ 1 << bit).to_le_bytes().to_vec());
            for damage in flipped.chain([vec![7; 16], vec![0x80; 16]]) {
                for allocated in [0, 8192] {
                    let mut bytes = [whole.clone(), vec![0; allocated]].concat();
                    bytes[offset..][..damage.len()].copy_from_slice(&damage);
                    fs::write(&file, bytes).unwrap();
                    assert!(Log::read(directory.path()).is_err(), "{damage:?} at byte {offset}");
                }
            }
            offset += 8 + (header as u32).next_multiple_of(8) as usize;
        }
    }

    #[test]
    fn a_write_that_is_torn_at_any_byte_leaves_the_entries_before_it() {
        let length = |entries| fs::read(write(tempfile::tempdir().unwrap().path(), entries)).unwrap().len();
        let entries = [(2, 1), (2, 2)];
        for end in length(&entries[..1])..length(&entries) - 8 {
            assert_eq!(last_after(&entries, |bytes| bytes.truncate(end)).unwrap(), (2, 1), "cut at byte {end}");
        }
    }

    #[test]
    fn only_an_emptied_or_zeroed_file_is_blank() {
        let directory = tempfile::tempdir().unwrap();
        assert_eq!(blank_file(directory.path()).unwrap(), None);
        let file = write(directory.path(), &[]);
        assert_eq!(blank_file(directory.path()).unwrap(), None);
        for length in [0, 4096] {
            fs::write(&file, vec![0; length]).unwrap();
            assert_eq!(blank_file(directory.path()).unwrap().unwrap(), "0-0.wal");
        }
    }

    #[test]
    fn a_log_with_an_impossible_index_is_not_committed() {
        let directory = tempfile::tempdir().unwrap();
        write(directory.path(), &[(2, u64::MAX)]);
        let refusal = Log::read(directory.path()).unwrap().commit_all().unwrap_err();
        assert!(refusal.to_string().contains("impossible index"), "{refusal}");
    }
}
