//! A member's volume: one directory for each incarnation, and the rules for when one may be deleted.

use std::{
    fs, io,
    path::{Path, PathBuf},
};

use walkdir::WalkDir;

use crate::{incarnation::Incarnation, wal};

/// The first release's agent deletes directories named after an earlier incarnation, but not those with this prefix.
const SET_ASIDE: &str = "set-aside-";
pub const PARTIAL: &str = "partial";
/// A file in a seeded directory. It holds the serial of the record that the seed Job was created from.
pub const SERIAL: &str = "seeded-at-serial";
/// A seed Job starts etcd once, which elects itself in this Raft term. A later term shows that a member has run on the
/// data.
const SEEDED_TERM: u64 = 2;

#[derive(Clone, Debug)]
pub struct Directory {
    pub path: PathBuf,
    pub incarnation: Incarnation,
    pub content: Content,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Content {
    /// A seed Job has not finished it.
    Partial,
    /// It holds no etcd data.
    Empty,
    /// A seed Job built it, and no member has run on it. So it holds no writes of its own.
    Unused {
        serial: u64,
    },
    Data,
    SetAside,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Fate {
    Keep,
    SetAside,
    Delete,
}

/// What to do with a directory once the member has served in the cluster of `current`. `replaced` lists the
/// incarnations whose data the user has given up.
pub fn fate(found: &Incarnation, content: Content, current: &Incarnation, replaced: &[Incarnation]) -> Fate {
    let is_later = found.generation() > current.generation();

    match content {
        Content::SetAside => Fate::Keep,
        _ if found == current => Fate::Keep,
        // A restore is being built.
        Content::Partial | Content::Empty | Content::Unused { .. } if is_later => Fate::Keep,
        Content::Partial | Content::Empty => Fate::Delete,
        // Only one restore commits in each generation, so this attempt never became the database.
        Content::Unused { .. } if found.generation() == current.generation() => Fate::Delete,
        _ if replaced.contains(found) => Fate::Delete,
        Content::Unused { .. } | Content::Data => Fate::SetAside,
    }
}

/// The directories that are named after an incarnation, oldest first. An unreadable volume is an error, never empty.
pub fn directories(root: &Path) -> io::Result<Vec<Directory>> {
    directories_but(root, None)
}

/// Like [`directories`], but skips the one that a member is writing to.
pub fn directories_but(root: &Path, in_use: Option<&Path>) -> io::Result<Vec<Directory>> {
    let mut found = Vec::new();
    for entry in fs::read_dir(root)? {
        let path = entry?.path();
        if in_use != Some(&path) {
            found.extend(Directory::read(path)?);
        }
    }
    found.sort_by(|one, other| (&one.incarnation, &one.path).cmp(&(&other.incarnation, &other.path)));
    Ok(found)
}

impl Directory {
    fn read(path: PathBuf) -> io::Result<Option<Self>> {
        let name = path.file_name().and_then(|name| name.to_str()).unwrap_or_default();
        let (stem, content) = match (name.strip_prefix(SET_ASIDE), name.rsplit_once('.')) {
            (Some(stem), _) => (stem, Some(Content::SetAside)),
            (None, Some((stem, PARTIAL))) => (stem, Some(Content::Partial)),
            _ => (name, None),
        };
        let Ok(incarnation) = stem.parse() else { return Ok(None) };
        let content = content.map_or_else(|| examine(&path), Ok)?;
        Ok(Some(Self { path, incarnation, content }))
    }

    /// Whether it may hold writes that are nowhere else.
    pub fn has_served(&self) -> bool {
        matches!(self.content, Content::Data | Content::SetAside)
    }

    pub fn name(&self) -> String {
        self.path.file_name().unwrap_or_default().display().to_string()
    }

    pub fn bytes(&self) -> io::Result<u64> {
        bytes(&self.path)
    }

    pub fn set_aside(&self) -> io::Result<()> {
        fs::rename(&self.path, self.path.with_file_name(format!("{SET_ASIDE}{}", self.incarnation)))
    }

    /// Renames the directory first, so that the remains of an interrupted delete are not mistaken for data.
    pub fn delete(&self) -> io::Result<()> {
        let renamed = self.path.with_file_name(format!("{}.{PARTIAL}", self.incarnation));
        fs::rename(&self.path, &renamed)?;
        fs::remove_dir_all(renamed)
    }
}

fn examine(directory: &Path) -> io::Result<Content> {
    let serial = fs::read_to_string(directory.join(SERIAL)).ok().and_then(|text| text.parse().ok());
    let member = directory.join("member");
    let is_empty = !member.try_exists()? || bytes(&member)? == 0;
    let is_unused = || {
        let is_short = wal::files(directory).is_ok_and(|files| files.len() == 1);
        is_short && wal::Log::read(directory).is_ok_and(|log| log.last.term <= SEEDED_TERM)
    };
    Ok(match serial {
        Some(serial) if is_empty || is_unused() => Content::Unused { serial },
        _ if is_empty => Content::Empty,
        _ => Content::Data,
    })
}

fn bytes(directory: &Path) -> io::Result<u64> {
    let size = |entry: walkdir::DirEntry| Ok(if entry.file_type().is_file() { entry.metadata()?.len() } else { 0 });
    Ok(WalkDir::new(directory).into_iter().map(|entry| size(entry?)).sum::<walkdir::Result<u64>>()?)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::wal::fixtures;

    #[test]
    fn only_what_is_proven_spare_is_deleted() {
        let root = tempfile::tempdir().unwrap();
        let (seeded, served, joined) = ((true, 2), (true, 3), (false, 2));
        let cases = [
            ("1-gaveup", served, Fate::Delete),
            ("2-joined", joined, Fate::SetAside),
            ("2-unused", seeded, Fate::SetAside),
            ("3-failed", seeded, Fate::Delete),
            ("3-killed.partial", seeded, Fate::Delete),
            ("3-ourown", served, Fate::Keep),
            ("3-rivals", served, Fate::SetAside),
            ("4-coming", seeded, Fate::Keep),
            ("4-coming.partial", seeded, Fate::Keep),
            ("4-served", served, Fate::SetAside),
            ("set-aside-1-gaveup", served, Fate::Keep),
        ];
        for (name, (is_seeded, term), _) in cases {
            fixtures::write(&root.path().join(name), &[(term, 1)]);
            if is_seeded {
                fs::write(root.path().join(name).join(SERIAL), "1").unwrap();
            }
        }
        fs::create_dir(root.path().join("lost+found")).unwrap();

        let (current, replaced) = ("3-ourown".parse().unwrap(), ["1-gaveup".parse().unwrap()]);
        let fate_of = |it: Directory| (it.name(), fate(&it.incarnation, it.content, &current, &replaced));
        let mut fates: Vec<_> = directories(root.path()).unwrap().into_iter().map(fate_of).collect();
        fates.sort_by(|one, other| one.0.cmp(&other.0));
        assert_eq!(fates, cases.map(|(name, _, fate)| (name.to_owned(), fate)));
    }
}
