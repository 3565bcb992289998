//! Copies this program into a volume. etcd's image has no shell and no `cp`.

use std::{
    fs::{self, File},
    io::{self, BufRead, BufReader},
    path::{Path, PathBuf},
    process::ExitCode,
};

use chronosdb_protocol::pod::UNFIT_VOLUME;
use rustix::fs::{Access, access};

#[derive(clap::Args, Debug)]
pub struct Install {
    path: PathBuf,
}

impl Install {
    pub fn run(self) -> ExitCode {
        if let Err(error) = std::env::current_exe().and_then(|program| copy(&program, &self.path)) {
            eprintln!("cannot write {}: {error}", self.path.display());
            let is_full = matches!(error.kind(), io::ErrorKind::StorageFull | io::ErrorKind::QuotaExceeded);
            fs::remove_file(&self.path).ok();
            return if is_full { UNFIT_VOLUME.into() } else { ExitCode::FAILURE };
        }
        if let Err(error) = access(&self.path, Access::EXEC_OK) {
            eprintln!("the volume does not allow executing {}: {error}", self.path.display());
            fs::remove_file(&self.path).ok();
            return UNFIT_VOLUME.into();
        }
        ExitCode::SUCCESS
    }
}

/// A member must start even if its volume is full. So an identical copy is left alone, and a different one is deleted
/// before it is replaced.
fn copy(program: &Path, to: &Path) -> io::Result<()> {
    if is_same(program, to).unwrap_or(false) && access(to, Access::EXEC_OK).is_ok() {
        return Ok(());
    }
    match fs::remove_file(to) {
        Err(error) if error.kind() != io::ErrorKind::NotFound => Err(error),
        _ => fs::copy(program, to).map(drop),
    }
}

fn is_same(one: &Path, other: &Path) -> io::Result<bool> {
    let (mut one, mut other) = (BufReader::new(File::open(one)?), BufReader::new(File::open(other)?));
    loop {
        let (these, those) = (one.fill_buf()?, other.fill_buf()?);
        let length = these.len().min(those.len());
        if length == 0 || these[..length] != those[..length] {
            return Ok(these.is_empty() && those.is_empty());
        }
        one.consume(length);
        other.consume(length);
    }
}

#[cfg(test)]
mod tests {
    use std::os::unix::fs::PermissionsExt;

    use super::*;

    #[test]
    fn only_a_copy_that_differs_is_written_again() {
        let folder = tempfile::tempdir().unwrap();
        let (program, to, link) = ["program", "copy", "link"].map(|name| folder.path().join(name)).into();
        fs::write(&program, "first").unwrap();
        fs::set_permissions(&program, fs::Permissions::from_mode(0o755)).unwrap();
        copy(&program, &to).unwrap();
        fs::hard_link(&to, &link).unwrap();

        copy(&program, &to).unwrap();
        fs::write(&link, "fir").unwrap();
        assert_eq!(fs::read(&to).unwrap(), b"fir", "it is still the same file");
        copy(&program, &to).unwrap();
        assert_eq!((fs::read(&to).unwrap(), fs::read(&link).unwrap()), (b"first".into(), b"fir".into()));
    }
}
