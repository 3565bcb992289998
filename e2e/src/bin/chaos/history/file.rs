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
    pub(crate) fn read(path: &Path) -> Result<(Checker, Vec<Round>), String> {
        let text = fs::read_to_string(path).map_err(|error| error.to_string())?;
        let mut lines = text.lines();
        let cluster = lines.next().and_then(|line| line.parse().ok());
        let cluster = cluster.ok_or("it is no history, as its first line is no cluster ID")?;
        let round = |(line, number)| serde_json::from_str(line).map_err(|error| format!("round {number}: {error}"));
        let rounds: Vec<_> = lines.zip(1..).map(round).collect::<Result<_, _>>()?;
        if rounds.is_empty() { Err("it has no round to check".into()) } else { Ok((Checker::new(cluster), rounds)) }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_file_with_nothing_to_check_is_refused_with_the_cause() {
        let file = tempfile::NamedTempFile::new().unwrap();
        for (text, cause) in [("", "no history"), ("{}\n", "no history"), ("7\n", "no round"), ("7\n{", "round 1: ")] {
            fs::write(&file, text).unwrap();
            let error = HistoryFile::read(file.path()).err().unwrap();
            assert!(error.contains(cause), "{text:?}: {error}");
        }
    }
}
