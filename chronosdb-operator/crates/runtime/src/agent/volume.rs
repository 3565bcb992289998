//! Manages the member's volume: its own directory, and the data of other incarnations beside it.

use std::{fs, io, path::PathBuf};

use chronosdb_etcd::{
    Incarnation,
    volume::{self, Content, Directory, Fate},
    wal,
};
use chronosdb_protocol::agent_state::OtherData;

pub(super) struct Volume {
    pub root: PathBuf,
    pub incarnation: Incarnation,
    /// The incarnations whose data the user gave up in a restore.
    pub replaced: Vec<Incarnation>,
    /// The file in which the operator lists what may be deleted now.
    pub discard_list: PathBuf,
}

impl Volume {
    pub(super) fn directory(&self) -> PathBuf {
        self.root.join(self.incarnation.to_string())
    }

    /// Whether there is a write-ahead log, which is also how etcd decides whether it has data.
    pub(super) fn has_data(&self) -> io::Result<bool> {
        Ok(!wal::files(&self.directory())?.is_empty())
    }

    /// Removes the member's own directory. Call it only right after a quorum has shown that the cluster does not need
    /// it.
    pub(super) fn clear(&self) -> io::Result<()> {
        fs::remove_dir_all(self.directory())
            .or_else(|error| if error.kind() == io::ErrorKind::NotFound { Ok(()) } else { Err(error) })
    }

    pub(super) fn is_discarded(&self, incarnation: &Incarnation) -> bool {
        let list = fs::read_to_string(&self.discard_list).unwrap_or_default();
        list.split(',').any(|name| name == incarnation.to_string())
    }

    /// Deletes what the user has discarded. Once the member has served in the current cluster (`is_proven`), it also
    /// deletes or sets aside the other incarnations. Returns the data that stays.
    pub(super) fn tidy(&self, is_proven: bool) -> io::Result<Vec<OtherData>> {
        let others = || volume::directories_but(&self.root, Some(&self.directory()));
        for directory in others()? {
            let (name, is_discarded) = (directory.name(), self.is_discarded(&directory.incarnation));
            let outcome = match self.fate(&directory) {
                _ if is_discarded && self.is_kept(&directory) => directory.delete().map(|()| "discarded"),
                Fate::Delete if is_proven => directory.delete().map(|()| "removed data that a restore has replaced"),
                Fate::SetAside if is_proven => directory.set_aside().map(|()| "set aside"),
                _ => continue,
            };
            match outcome {
                Ok(done) => tracing::info!(directory = name, "{done}"),
                Err(error) => tracing::warn!(directory = name, %error, "cannot delete or set aside the directory"),
            }
        }
        let describe =
            |it: Directory| Ok(OtherData { directory: it.name(), bytes: it.bytes()?, incarnation: it.incarnation });
        others()?.into_iter().filter(|directory| self.is_kept(directory)).map(describe).collect()
    }

    fn fate(&self, directory: &Directory) -> Fate {
        volume::fate(&directory.incarnation, directory.content, &self.incarnation, &self.replaced)
    }

    fn is_kept(&self, directory: &Directory) -> bool {
        directory.content == Content::SetAside || self.fate(directory) == Fate::SetAside
    }
}

#[cfg(test)]
mod tests {
    use chronosdb_etcd::wal::fixtures;

    use super::*;

    fn volume(root: &tempfile::TempDir, names: &[&str]) -> Volume {
        names.iter().for_each(|name| drop(fixtures::write(&root.path().join(name), &[(3, 1)])));
        Volume {
            root: root.path().into(),
            incarnation: "3-cccccc".parse().unwrap(),
            replaced: vec!["1-aaaaaa".parse().unwrap()],
            discard_list: root.path().join("discard"),
        }
    }

    fn left(volume: &Volume) -> Vec<String> {
        volume::directories(&volume.root).unwrap().iter().map(Directory::name).collect()
    }

    #[test]
    fn nothing_is_touched_until_the_new_cluster_is_proven() {
        let (root, names) = (tempfile::tempdir().unwrap(), ["1-aaaaaa", "2-bbbbbb", "3-cccccc"]);
        let volume = volume(&root, &names);
        assert_eq!(volume.tidy(false).unwrap()[0].directory, "2-bbbbbb");
        assert_eq!(left(&volume), names);

        let [kept] = volume.tidy(true).unwrap().try_into().unwrap();
        assert!(kept.directory == "set-aside-2-bbbbbb" && kept.bytes > 2000, "{kept:?}");
        assert_eq!(left(&volume), ["set-aside-2-bbbbbb", "3-cccccc"]);
    }

    #[test]
    fn discarding_takes_what_it_names_but_never_the_members_own_data() {
        let root = tempfile::tempdir().unwrap();
        let volume = volume(&root, &["set-aside-2-bbbbbb", "set-aside-2-others", "3-cccccc"]);
        fs::write(&volume.discard_list, "2-bbbbbb,3-cccccc,..").unwrap();
        assert_eq!(volume.tidy(false).unwrap().len(), 1);
        assert_eq!(left(&volume), ["set-aside-2-others", "3-cccccc"]);
    }

    #[test]
    fn data_is_a_log_of_this_incarnation() {
        let root = tempfile::tempdir().unwrap();
        fs::create_dir_all(root.path().join("3-cccccc/member/wal")).unwrap();
        assert!(!volume(&root, &["1-aaaaaa"]).has_data().unwrap());
        assert!(volume(&root, &["3-cccccc"]).has_data().unwrap());
    }
}
