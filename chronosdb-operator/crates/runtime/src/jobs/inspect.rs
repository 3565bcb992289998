//! What an inspect Job does: finds out how much of a database one volume holds, by opening a copy.

use std::path::Path;

use anyhow::{Context, Result};
use chronosdb_etcd::{
    Incarnation, recovery,
    scratch::EtcdTools,
    volume::{self, Content, Directory},
};
use chronosdb_protocol::jobs::inspect::{InspectArgs, InspectResult};

/// `None` if the volume holds no such data.
pub(super) async fn run(args: InspectArgs) -> Result<Option<InspectResult>> {
    let Some(directory) = find(&args.volume, args.incarnation.as_ref())? else { return Ok(None) };
    let recovered = recovery::open(&EtcdTools::find(&args.scratch).await?, &directory.path).await?;
    let (log, revision) = (recovered.log.ok(), recovered.engine.revision);
    Ok(Some(InspectResult { incarnation: directory.incarnation, log, revision }))
}

pub(super) fn find(volume: &Path, incarnation: Option<&Incarnation>) -> Result<Option<Directory>> {
    let is_meant = |directory: &Directory| match incarnation {
        Some(desired) => {
            directory.incarnation == *desired && !matches!(directory.content, Content::Partial | Content::Empty)
        }
        None => directory.has_served(),
    };
    Ok(volume::directories(volume).context("cannot read the member's volume")?.into_iter().rfind(is_meant))
}
