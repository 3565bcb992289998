//! A member's volume: one directory for each incarnation.

use std::{fs, io, path::PathBuf};

use crate::record::Incarnation;

pub(super) struct Volume {
    root: PathBuf,
    incarnation: Incarnation,
}

impl Volume {
    pub(super) fn new(root: PathBuf, incarnation: Incarnation) -> Self {
        Self { root, incarnation }
    }

    pub(super) fn directory(&self) -> PathBuf {
        self.root.join(self.incarnation.to_string())
    }

    /// Whether there is a write-ahead log, which is what the engine goes by. An unreadable volume is not an empty one.
    pub(super) fn has_data(&self) -> io::Result<bool> {
        let entries: Vec<_> = match fs::read_dir(self.directory().join("member/wal")) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(false),
            entries => entries?.collect::<io::Result<_>>()?,
        };
        Ok(entries.iter().any(|entry| entry.path().extension().is_some_and(|it| it == "wal")))
    }

    /// Removes what a start that never got as far as a log has left.
    pub(super) fn clear(&self) -> io::Result<()> {
        fs::remove_dir_all(self.directory())
            .or_else(|error| if error.kind() == io::ErrorKind::NotFound { Ok(()) } else { Err(error) })
    }

    /// Removes earlier incarnations, and failed attempts at this one. A later one is a restore that is being built.
    pub(super) fn remove_predecessors(&self) -> io::Result<()> {
        for entry in fs::read_dir(&self.root)?.flatten() {
            let name = entry.file_name().to_string_lossy().into_owned();
            let is_past = |found: Incarnation| found.generation() <= self.incarnation.generation();
            if entry.path() != self.directory() && name.trim_end_matches(".partial").parse().is_ok_and(is_past) {
                tracing::info!(directory = name, "removing data that a restore has replaced");
                fs::remove_dir_all(entry.path())?;
            }
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_past_is_removed() {
        let root = tempfile::tempdir().unwrap();
        let names = ["1-aaaaaa", "2-bbbbbb", "2-cccccc.partial", "3-dddddd", "3-eeeeee.partial", "lost+found"];
        names.iter().for_each(|name| fs::create_dir(root.path().join(name)).unwrap());
        Volume::new(root.path().into(), "2-bbbbbb".parse().unwrap()).remove_predecessors().unwrap();
        assert_eq!(names.map(|name| root.path().join(name).exists()), [false, true, false, true, true, true]);
    }

    #[test]
    fn data_is_a_log_of_this_incarnation() {
        let root = tempfile::tempdir().unwrap();
        fs::create_dir_all(root.path().join("1-aaaaaa/member/wal")).unwrap();
        let has_data = |name: &str| Volume::new(root.path().into(), name.parse().unwrap()).has_data().unwrap();
        assert!(!has_data("1-aaaaaa"));
        fs::write(root.path().join("1-aaaaaa/member/wal/0-0.wal"), "").unwrap();
        assert!(has_data("1-aaaaaa") && !has_data("2-bbbbbb"));
    }
}
