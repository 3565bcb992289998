//! Looks up single keys in a bbolt file, etcd's database format. No tool of one etcd series reads the version out of
//! another's file, and the crates for this format map the file into memory and trust it.

use std::{fs::File, os::unix::fs::FileExt};

use anyhow::{Context, Result, bail, ensure};

const MAGIC: [u8; 4] = 0xED0C_DAED_u32.to_le_bytes();
const HEADER_BYTES: usize = 16;
const ELEMENT_BYTES: usize = 16;
const BRANCH: u16 = 1;
/// Keys and values are cut to this length, which is more than any that we look for has.
const START_BYTES: u64 = 64;
const DEEPEST: usize = 64;
const DAMAGED: &str = "its database is damaged";

/// Whether a file that begins with these bytes is a bbolt file.
pub(crate) fn has_magic(start: &[u8]) -> bool {
    start.get(HEADER_BYTES..HEADER_BYTES + 4) == Some(&MAGIC)
}

pub(crate) struct Bolt {
    file: File,
    page_bytes: u64,
    root: u64,
    /// The length that the file should have.
    pub(crate) bytes: u64,
}

/// A range of the file: a node of a tree, or a key or value in one. It is never read whole, since its length may be
/// wrong.
#[derive(Clone, Copy)]
pub(crate) struct Extent {
    offset: u64,
    bytes: u64,
}

impl Bolt {
    pub(crate) fn open(file: File) -> Result<Self> {
        let mut meta = [0; 80];
        file.read_exact_at(&mut meta, 0).ok().filter(|()| has_magic(&meta)).context("it is no etcd database")?;
        let page_bytes = u32::from_le_bytes(field(&meta, 24)?).into();
        let (root, pages) = (u64::from_le_bytes(field(&meta, 32)?), u64::from_le_bytes(field(&meta, 56)?));
        Ok(Self { file, page_bytes, root, bytes: pages.checked_mul(page_bytes).context(DAMAGED)? })
    }

    /// The root node of a bucket.
    pub(crate) fn bucket(&self, name: &str) -> Result<Option<Extent>> {
        let Some(bucket) = self.find(self.page(self.root)?, name)? else { return Ok(None) };
        Ok(Some(match u64::from_le_bytes(field(&self.start(bucket)?, 0)?) {
            // A small bucket is stored inside its parent's page.
            0 => bucket.after(16)?,
            root => self.page(root)?,
        }))
    }

    pub(crate) fn get(&self, bucket: Extent, key: &str) -> Result<Option<Vec<u8>>> {
        self.find(bucket, key)?.map(|value| self.start(value)).transpose()
    }

    pub(crate) fn last_key(&self, bucket: Extent) -> Result<Option<Vec<u8>>> {
        Ok(self.last_where(bucket, |_| true)?.map(|(key, _)| key))
    }

    fn find(&self, bucket: Extent, key: &str) -> Result<Option<Extent>> {
        let found = self.last_where(bucket, |other| other <= key.as_bytes())?;
        Ok(found.filter(|(other, _)| other == key.as_bytes()).map(|(_, value)| value))
    }

    fn last_where(&self, mut node: Extent, fits: impl Fn(&[u8]) -> bool) -> Result<Option<(Vec<u8>, Extent)>> {
        for _ in 0..DEEPEST {
            let header = self.start(node)?;
            let is_branch = u16::from_le_bytes(field(&header, 8)?) & BRANCH != 0;
            let entries = (0..u16::from_le_bytes(field(&header, 10)?)).map(|nth| self.entry(node, nth, is_branch));
            let found = entries.rev().find(|entry| entry.as_ref().ok().is_none_or(|(key, _)| fits(key)));
            match found.transpose()? {
                Some((_, child)) if is_branch => {
                    node = self.page(u64::from_le_bytes(field(&self.start(child)?, 0)?))?
                }
                found => return Ok(found),
            }
        }
        bail!(DAMAGED)
    }

    /// A key with its value. In a branch, the value is the ID of a page.
    fn entry(&self, node: Extent, nth: u16, is_branch: bool) -> Result<(Vec<u8>, Extent)> {
        let rest = node.after((HEADER_BYTES + usize::from(nth) * ELEMENT_BYTES) as u64)?;
        let element = self.start(rest)?;
        let number = |at| field(&element, at).map(|bytes| u64::from(u32::from_le_bytes(bytes)));
        let (key, value) = if is_branch {
            (rest.after(number(0)?)?.first(number(4)?)?, rest.after(8)?.first(8)?)
        } else {
            let pair = rest.after(number(4)?)?;
            (pair.first(number(8)?)?, pair.after(number(8)?)?.first(number(12)?)?)
        };
        Ok((self.start(key)?, value))
    }

    fn page(&self, id: u64) -> Result<Extent> {
        let file = Extent { offset: 0, bytes: self.file.metadata()?.len() };
        let rest = file.after(id.saturating_mul(self.page_bytes))?;
        let overflow = u32::from_le_bytes(field(&self.start(rest)?, 12)?);
        rest.first((u64::from(overflow) + 1).saturating_mul(self.page_bytes))
    }

    fn start(&self, extent: Extent) -> Result<Vec<u8>> {
        let mut bytes = vec![0; extent.bytes.min(START_BYTES) as usize];
        self.file.read_exact_at(&mut bytes, extent.offset).context(DAMAGED)?;
        Ok(bytes)
    }
}

impl Extent {
    fn after(self, skipped: u64) -> Result<Self> {
        let bytes = self.bytes.checked_sub(skipped).context(DAMAGED)?;
        Ok(Self { offset: self.offset + skipped, bytes })
    }

    fn first(self, bytes: u64) -> Result<Self> {
        ensure!(bytes <= self.bytes, DAMAGED);
        Ok(Self { bytes, ..self })
    }
}

fn field<const N: usize>(bytes: &[u8], at: usize) -> Result<[u8; N]> {
    bytes.get(at..).and_then(<[u8]>::first_chunk).copied().context(DAMAGED)
}

#[cfg(test)]
mod tests {
    use super::*;

    const PAGE_BYTES: u32 = 4096;

    /// A node whose entries are laid out as bbolt does. In a branch, each value is the ID of a page.
    fn node(is_branch: bool, overflow: u32, entries: &[(&str, &[u8])]) -> Vec<u8> {
        let (flags, count) = (if is_branch { BRANCH } else { 2 }, entries.len() as u16);
        let mut node = [&[0; 8][..], &flags.to_le_bytes(), &count.to_le_bytes(), &overflow.to_le_bytes()].concat();
        let mut data = Vec::new();
        for (nth, (key, value)) in entries.iter().enumerate() {
            let numbers = [(entries.len() - nth) * ELEMENT_BYTES + data.len(), key.len(), value.len()];
            let [at, key_bytes, value_bytes] = numbers.map(|number| (number as u32).to_le_bytes());
            data.extend(key.as_bytes());
            if is_branch {
                node.extend([&at[..], &key_bytes, value].concat());
            } else {
                node.extend([[0; 4], at, key_bytes, value_bytes].concat());
                data.extend(*value);
            }
        }
        [node, data].concat()
    }

    /// A sparse file of 64 MiB, with these nodes from page 1 on. The first is the root.
    fn database(nodes: &[Vec<u8>]) -> Bolt {
        let file = tempfile::tempfile().unwrap();
        file.set_len(64 << 20).unwrap();
        for (at, bytes) in [(16, MAGIC), (24, PAGE_BYTES.to_le_bytes()), (32, 1_u32.to_le_bytes())] {
            file.write_all_at(&bytes, at).unwrap();
        }
        for (id, node) in (1..).zip(nodes) {
            file.write_all_at(node, id * u64::from(PAGE_BYTES)).unwrap();
        }
        Bolt::open(file).unwrap()
    }

    #[test]
    fn keys_are_found_in_small_buckets_and_below_branches() {
        let small = [vec![0; 16], node(false, 0, &[("version", b"3.5.0")])].concat();
        let bolt = database(&[
            node(false, 0, &[("large", &2_u128.to_le_bytes()), ("small", &small)]),
            node(true, 0, &[("a", &3_u64.to_le_bytes()), ("m", &4_u64.to_le_bytes())]),
            node(false, 0, &[("a", b"1"), ("b", b"2")]),
            node(false, 0, &[("m", b"3"), ("z", b"4")]),
        ]);
        let bucket = |name| bolt.bucket(name).unwrap().unwrap();
        assert_eq!(bolt.get(bucket("small"), "version").unwrap().unwrap(), b"3.5.0");
        let values = ["0", "b", "c", "m"].map(|key| bolt.get(bucket("large"), key).unwrap());
        assert_eq!(values, [None, Some(b"2".into()), None, Some(b"3".into())]);
        assert_eq!(bolt.last_key(bucket("large")).unwrap().unwrap(), b"z");
        assert!(bolt.bucket("other").unwrap().is_none());
    }

    #[test]
    fn a_page_that_claims_most_of_the_file_takes_no_memory() {
        let bolt = database(&[node(false, 16_000, &[])]);
        assert!(fuzzing::peak_memory(|| assert!(bolt.bucket("key").unwrap().is_none())) < 4096);
    }

    #[test]
    fn a_branch_that_leads_to_itself_is_damage() {
        let bolt = database(&[node(true, 0, &[("a", &1_u64.to_le_bytes())])]);
        assert_eq!(bolt.bucket("key").err().unwrap().to_string(), DAMAGED);
    }
}
