//! What an inspect Job does: finds out how much of a database one volume holds, by opening a copy.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use serde::{Deserialize, Serialize};

use crate::{
    engine::{recovery, scratch::EtcdTools, wal::LogPosition},
    record::Incarnation,
    volume::{self, Content, Directory},
};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct InspectArgs {
    pub volume: PathBuf,
    pub scratch: PathBuf,
    /// Without a record to name it, the latest that a member has run on.
    pub incarnation: Option<Incarnation>,
}

/// Data that the engine has opened.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct InspectResult {
    pub incarnation: Incarnation,
    /// Where its log ends. Absent if only the database file could be opened.
    pub log: Option<LogPosition>,
    pub revision: i64,
}

/// `None` if the volume holds no such data.
pub async fn run(args: InspectArgs) -> Result<Option<InspectResult>> {
    let Some(directory) = find(&args.volume, args.incarnation.as_ref())? else { return Ok(None) };
    let recovered = recovery::open(&EtcdTools::find(&args.scratch).await?, &directory.path).await?;
    let (log, revision) = (recovered.log.ok(), recovered.engine.revision);
    Ok(Some(InspectResult { incarnation: directory.incarnation, log, revision }))
}

pub fn find(volume: &Path, incarnation: Option<&Incarnation>) -> Result<Option<Directory>> {
    let is_meant = |directory: &Directory| match incarnation {
        Some(desired) => {
            directory.incarnation == *desired && !matches!(directory.content, Content::Partial | Content::Empty)
        }
        None => directory.has_served(),
    };
    Ok(volume::directories(volume).context("cannot read the member's volume")?.into_iter().rfind(is_meant))
}
