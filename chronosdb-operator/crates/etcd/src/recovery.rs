//! Opens a copy of a member's data directory as a cluster of one. The original is only read.

use std::{
    fs,
    path::{Path, PathBuf},
    time::Duration,
};

use anyhow::{Context, Result, bail};
use tokio::{task::spawn_blocking, time::timeout};
use walkdir::WalkDir;

use crate::{
    scratch::{Data, EtcdTools, Purpose, ScratchEtcd},
    wal::{Log, LogPosition},
};

const DATABASE_FILE: &str = "member/snap/db";
/// Limits the wait for an etcd that never elects itself leader, so that the database file can still be tried alone.
const OPEN_WITHIN: Duration = Duration::from_mins(10);

pub struct Recovered {
    pub engine: ScratchEtcd,
    /// Where the write-ahead log ended, or why it was unusable. In that case only the writes in the database file were
    /// recovered.
    pub log: Result<LogPosition, String>,
    /// The copy that etcd runs on.
    pub copy: PathBuf,
}

pub async fn open(tools: &EtcdTools, original: &Path) -> Result<Recovered> {
    let copy = tools.scratch.join("recovered");
    let (from, to) = (original.to_owned(), copy.clone());
    spawn_blocking(move || copy_directory(&from, &to))
        .await?
        .context("cannot copy the data to the pod's scratch space")?;
    let cause = match timeout(OPEN_WITHIN, with_log(tools, &copy)).await.context("etcd does not start on it").flatten()
    {
        Ok((engine, position)) => return Ok(Recovered { engine, log: Ok(position), copy }),
        Err(error) => format!("{error:#}"),
    };
    tracing::warn!("trying the database file without the write-ahead log: {cause}");
    tokio::fs::remove_dir_all(&copy).await?;
    let alone = tools.start(&copy, Data::DatabaseFile(&original.join(DATABASE_FILE)), Purpose::Throwaway).await;
    let engine = alone.with_context(|| format!("{cause}; and its database file cannot be opened alone"))?;
    Ok(Recovered { engine, log: Err(cause), copy })
}

async fn with_log(tools: &EtcdTools, copy: &Path) -> Result<(ScratchEtcd, LogPosition)> {
    let directory = copy.to_owned();
    let commit = move || {
        let log = Log::read(&directory)?;
        let position = log.last;
        log.commit_all().map(|()| position)
    };
    let position = spawn_blocking(commit).await??;
    Ok((tools.start(copy, Data::MemberCopy, Purpose::Throwaway).await?, position))
}

/// A member may be running on the original. Without a quorum it should write nothing; the copy is retried if it does.
fn copy_directory(from: &Path, to: &Path) -> Result<()> {
    let written = || fs::metadata(from.join(DATABASE_FILE)).and_then(|file| file.modified()).ok();
    for _ in 0..3 {
        let before = written();
        // `snap` sorts before `wal`, so the log is no older than the database file.
        for entry in WalkDir::new(from.join("member")).sort_by_file_name() {
            let entry = entry?;
            let target = to.join(entry.path().strip_prefix(from)?);
            if entry.file_type().is_dir() {
                fs::create_dir_all(target)?;
            } else if entry.path().extension().is_none_or(|extension| extension != "tmp") {
                fs::copy(entry.path(), target)?;
            }
        }
        if written() == before {
            return Ok(());
        }
        fs::remove_dir_all(to)?;
    }
    bail!("a running member keeps changing the database file")
}
