//! A history on disk: a line of JSON with the first cluster's ID, and one for each round.

use std::{
    fs::{self, File},
    io::Write,
    path::Path,
};

use serde::Serialize;

use super::{Checker, ClusterId, Round};

pub(crate) struct HistoryFile(File);

impl HistoryFile {
    pub(crate) fn create(path: &Path, cluster: ClusterId) -> Self {
        fs::create_dir_all(path.parent().expect("a file in a folder")).expect("a writable target folder");
        let mut file = Self(File::create(path).expect("a writable target folder"));
        file.write_line(&cluster);
        file
    }

    pub(crate) fn append(&mut self, round: &Round) {
        self.write_line(round);
    }

    fn write_line(&mut self, line: &impl Serialize) {
        writeln!(self.0, "{}", serde_json::to_string(line).expect("plain data")).expect("room for the history");
    }

    /// A checker for the history in this file, and its rounds.
    pub(crate) fn read(path: &Path) -> Result<(Checker, Vec<Round>), Box<dyn std::error::Error>> {
        let text = fs::read_to_string(path)?;
        let (cluster, rounds) = text.split_once('\n').unwrap_or_default();
        Ok((Checker::new(cluster.parse()?), rounds.lines().map(serde_json::from_str).collect::<Result<_, _>>()?))
    }
}
