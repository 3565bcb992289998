//! A segment: consecutive revisions, stored as one file with a checksum.

use std::io::{BufRead, BufReader, Read};

use anyhow::{Context, Result, bail, ensure};
use chrono::{DateTime, Utc};
use chronosdb_etcd::{Incarnation, change::Change};
use prost::{Message, encoding::WireType};

use crate::{
    codec::{self, CHECKSUM_BYTES, Checksum, Encoder},
    keys::KeyId,
    manifest::REVISION_LIMIT,
};

const MAGIC: &[u8] = b"CDBSEG";
const FORMAT_VERSION: u16 = 1;
/// The most that a segment may unpack to. A transaction is never split, and etcd can send one of 2 GiB.
pub(super) const MOST_BYTES: u64 = 4 << 30;
/// What each change and each operation counts for, beside its encoded bytes. Two of those can be a whole operation.
const ITEM_BYTES: u64 = 128;
const CHANGES: u64 = 2;

/// A [`Change`] that takes no memory, and tells how many operations it has.
#[derive(Message)]
struct Outline {
    #[prost(message, repeated, tag = "4")]
    operations: Vec<()>,
}

#[derive(Clone, PartialEq, Message)]
pub struct Segment {
    #[prost(string, tag = "1")]
    pub incarnation: String,
    #[prost(message, repeated, tag = "2")]
    pub changes: Vec<Change>,
}

impl Segment {
    /// None for a segment without changes, which is never stored.
    pub fn span(&self) -> Option<Span> {
        let (first, last) = (self.changes.first()?, self.changes.last()?);
        Some(Span { first: first.revision, last: last.revision, seen: last.seen, key: None })
    }

    pub fn to_bytes(&self) -> Result<Vec<u8>> {
        let mut encoder = Encoder::new([MAGIC, &FORMAT_VERSION.to_be_bytes()].concat(), None)?;
        encoder.write(&self.encode_to_vec())?;
        encoder.finish()?;
        let mut bytes = std::mem::take(&mut *encoder.output());
        bytes.extend(Checksum::of(&bytes).bytes());
        Ok(bytes)
    }

    /// Refuses a file that is damaged, or is not what its name and directory say.
    pub fn from_bytes(bytes: &[u8], incarnation: &Incarnation, span: Span) -> Result<Self> {
        Self::from_bytes_within(bytes, incarnation, span, MOST_BYTES)
    }

    pub(crate) fn from_bytes_within(bytes: &[u8], incarnation: &Incarnation, span: Span, most: u64) -> Result<Self> {
        let (covered, checksum) = bytes.split_last_chunk::<CHECKSUM_BYTES>().context("it is truncated")?;
        ensure!(Checksum::of(covered).bytes() == checksum, "it is corrupt or truncated: wrong checksum");
        let Some((version, body)) = covered.strip_prefix(MAGIC).and_then(<[u8]>::split_first_chunk) else {
            bail!("it is not a segment")
        };
        let version = u16::from_be_bytes(*version);
        ensure!(version == FORMAT_VERSION, "it has format version {version}: upgrade the operator");
        let segment = Self::unpack(BufReader::new(codec::decoder(body, None)?), most)?;
        ensure!(
            segment.incarnation == incarnation.to_string(),
            "it belongs to the history {:.40}",
            segment.incarnation
        );
        let revisions = segment.changes.iter().map(|change| change.revision);
        ensure!(revisions.eq(span.first..=span.last), "its revisions do not match its file name");
        Ok(segment)
    }

    /// Decodes one field at a time, and counts its memory before taking it.
    fn unpack(mut data: impl BufRead, most: u64) -> Result<Self> {
        let (mut segment, mut field, mut left) = (Self::default(), Vec::new(), most);
        let mut spend = |bytes| {
            let rest = left.checked_sub(bytes).with_context(|| format!("it unpacks to more than {} MiB", most >> 20));
            rest.map(|rest| left = rest)
        };
        while !data.fill_buf()?.is_empty() {
            field.clear();
            let key = read_varint(&mut data, &mut field)?;
            let length = match WireType::try_from(key & 7)? {
                WireType::Varint => read_varint(&mut data, &mut field).map(|_| 0)?,
                WireType::ThirtyTwoBit => 4,
                WireType::SixtyFourBit => 8,
                WireType::LengthDelimited => read_varint(&mut data, &mut field)?,
                WireType::StartGroup | WireType::EndGroup => bail!("it has a field of an unknown type"),
            };
            spend(length.saturating_add(ITEM_BYTES))?;
            let start = field.len();
            data.by_ref().take(length).read_to_end(&mut field)?;
            if key >> 3 == CHANGES {
                spend(Outline::decode(field.split_at(start).1)?.operations.len() as u64 * ITEM_BYTES)?;
            }
            segment.merge(field.as_slice())?;
        }
        Ok(segment)
    }
}

/// Also appends its bytes to `field`.
fn read_varint(data: &mut impl BufRead, field: &mut Vec<u8>) -> Result<u64> {
    let start = field.len();
    for byte in data.bytes().take(10) {
        field.push(byte?);
        if field.last() < Some(&0x80) {
            break;
        }
    }
    Ok(prost::encoding::decode_varint(&mut field.split_at(start).1)?)
}

/// What a segment's name says, so that a listing is enough to plan a restore.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Span {
    pub first: i64,
    pub last: i64,
    /// When the last change was seen, in Unix microseconds.
    pub seen: i64,
    /// The key that the file is encrypted for.
    pub key: Option<KeyId>,
}

impl Span {
    pub fn file_name(self) -> String {
        let encrypted = self.key.map(|key| format!(".{}.age", key.text())).unwrap_or_default();
        format!("{:019}-{:019}-{}.seg{encrypted}", self.first, self.last, self.seen)
    }

    pub fn from_file_name(name: &str) -> Option<Self> {
        let (numbers, rest) = name.split_once(".seg")?;
        let key = rest.split('.').nth(1).and_then(|id| id.parse().ok());
        let mut numbers = numbers.split('-').map(|number| number.parse().ok());
        let span = Self { first: numbers.next()??, last: numbers.next()??, seen: numbers.next()??, key };
        (span.first <= span.last && span.last < REVISION_LIMIT && span.file_name() == name).then_some(span)
    }
}

pub fn time(micros: i64) -> DateTime<Utc> {
    DateTime::from_timestamp_micros(micros).unwrap_or_default()
}

#[cfg(test)]
mod tests {
    use chronosdb_etcd::change::Operation;
    use proptest::{collection::vec, prelude::*, sample::Index};
    use ring::digest::{SHA256, digest};

    use super::*;

    fn history() -> Incarnation {
        "1-k3x9qa".parse().unwrap()
    }

    fn segments() -> impl Strategy<Value = Segment> {
        let operation = any::<(Vec<u8>, Option<Vec<u8>>, i64, i64)>()
            .prop_map(|(key, value, lease, lease_ttl)| Operation { key, value, lease, lease_ttl });
        (1..1_i64 << 60, vec((0..i64::MAX, vec(operation, 1..4)), 1..5)).prop_map(|(first, changes)| Segment {
            incarnation: history().to_string(),
            changes: (first..)
                .zip(changes)
                .map(|(revision, (seen, operations))| Change { revision, not_before: seen / 2, seen, operations })
                .collect(),
        })
    }

    /// These bytes were made from `docs/backup-format.md`, without this code.
    #[test]
    fn the_stored_format_stays_readable() {
        let hex = "434442534547000128b52ffd00581901000a08312d6b337839716112170807106418c80122090a016112\
                   001805203c22030a01624f14b6b4ff91dba99af18e85c57dca0689e60833e429fc4571820cac6f3ae4be";
        let bytes: Vec<u8> =
            (0..hex.len()).step_by(2).map(|at| u8::from_str_radix(&hex[at..at + 2], 16).unwrap()).collect();
        let span = Span::from_file_name("0000000000000000007-0000000000000000007-200.seg").unwrap();
        let put = Operation { key: b"a".into(), value: Some(Vec::new()), lease: 5, lease_ttl: 60 };
        let delete = Operation { key: b"b".into(), ..Operation::default() };
        let change = Change { revision: 7, not_before: 100, seen: 200, operations: vec![put, delete] };
        assert_eq!(Segment::from_bytes(&bytes, &history(), span).unwrap().changes, [change]);
    }

    fn read_within(segment: &Segment, most: u64) -> Result<Segment> {
        Segment::from_bytes_within(&segment.to_bytes()?, &history(), segment.span().unwrap(), most)
    }

    #[test]
    fn a_small_file_that_unpacks_to_more_than_the_limit_is_refused() {
        let large = Operation { value: Some(vec![0; 2 << 20]), ..Operation::default() };
        let change = |revision, operations| Change { revision, operations, ..Change::default() };
        let many_changes = (1..20_000).map(|revision| change(revision, Vec::new())).collect();
        for changes in [vec![change(1, vec![large])], vec![change(1, vec![Operation::default(); 20_000])], many_changes]
        {
            let segment = Segment { incarnation: history().to_string(), changes };
            assert_eq!(read_within(&segment, 1 << 20).err().unwrap().to_string(), "it unpacks to more than 1 MiB");
            assert!(read_within(&segment, 3 << 20).unwrap() == segment);
        }
    }

    #[test]
    fn compressed_zeros_and_a_wrong_length_are_refused_without_taking_memory() {
        let zeros = zstd::bulk::compress(&[0; 1 << 20], 1).unwrap().repeat(64);
        let one_gibibyte = zstd::bulk::compress(&[0x12, 0x80, 0x80, 0x80, 0x80, 0x04], 1).unwrap();
        for body in [zeros, one_gibibyte] {
            let mut bytes = [MAGIC, &[0, 1], &body].concat();
            bytes.extend(Checksum::of(&bytes).bytes());
            let span = Span { first: 1, last: 1, seen: 0, key: None };
            let peak = fuzzing::peak_memory(|| assert!(Segment::from_bytes(&bytes, &history(), span).is_err()));
            assert!(peak < 1 << 20, "{peak} bytes");
        }
    }

    #[test]
    fn a_name_with_an_impossible_revision_is_no_segments() {
        let name = Span { first: 1, last: i64::MAX - 1, seen: 0, key: None }.file_name();
        assert_eq!(Span::from_file_name(&name), None);
    }

    proptest! {
        #[test]
        fn a_segment_reads_back_under_its_name(segment in segments()) {
            let span = Span::from_file_name(&segment.span().unwrap().file_name()).unwrap();
            prop_assert_eq!(Segment::from_bytes(&segment.to_bytes().unwrap(), &history(), span).unwrap(), segment);
        }

        #[test]
        fn any_flipped_bit_is_refused(segment in segments(), at: Index, bit in 0..8) {
            let mut bytes = segment.to_bytes().unwrap();
            *at.get_mut(&mut bytes) ^= 1_u8 << bit;
            prop_assert!(Segment::from_bytes(&bytes, &history(), segment.span().unwrap()).is_err());
        }

        #[test]
        fn any_truncation_is_refused(segment in segments(), at: Index) {
            let bytes = segment.to_bytes().unwrap();
            let cut = &bytes[..at.index(bytes.len())];
            prop_assert!(Segment::from_bytes(cut, &history(), segment.span().unwrap()).is_err());
        }

        #[test]
        fn a_misplaced_segment_is_refused(segment in segments()) {
            let (bytes, span) = (segment.to_bytes().unwrap(), segment.span().unwrap());
            let renamed = Span { last: span.last + 1, ..span };
            prop_assert!(Segment::from_bytes(&bytes, &history(), renamed).is_err());
            prop_assert!(Segment::from_bytes(&bytes, &"2-k3x9qa".parse().unwrap(), span).is_err());
        }

        #[test]
        fn noise_with_a_right_checksum_is_refused(noise: Vec<u8>) {
            let mut bytes = [MAGIC, &[0, 1], &zstd::encode_all(noise.as_slice(), 1).unwrap()].concat();
            bytes.extend_from_slice(digest(&SHA256, &bytes).as_ref());
            let span = Span { first: 1, last: 1, seen: 0, key: None };
            prop_assert!(Segment::from_bytes(&bytes, &history(), span).is_err());
        }
    }
}
