//! What a seed Job does.

use std::{
    fs::File,
    path::{Path, PathBuf},
};

use anyhow::{Context, Result, ensure};
use serde::{Deserialize, Serialize};
use tokio_util::sync::CancellationToken;

use super::material::{self, Material};
use crate::{
    archive::timeline::Target,
    engine::{
        remote::{Freshness, Remote},
        scratch::{Durability, Founder, Scratch, Tools},
    },
    record::{Incarnation, Seeded},
    store::{Access, layout::Scope},
    worker::until_stopped,
};

/// How far a new history starts beyond the last revision known of the old: more than it can make unobserved.
const REVISION_LEAP: i64 = 1_000_000_000;
const UNFINISHED: &str = "partial";

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Order {
    pub generation: u32,
    pub member: String,
    pub peer_url: String,
    pub volume: PathBuf,
    pub scratch: PathBuf,
    pub content: Content,
    /// The cluster that is being replaced, if there is one.
    pub previous: Option<Previous>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Content {
    Empty,
    Stored {
        store: Access,
        scope: Scope,
        target: Target,
    },
    /// The data of the previous cluster's most advanced member.
    Survivor,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Previous {
    pub remote: Remote,
    /// The revision that it started at, for when no member answers.
    pub revision: i64,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Report {
    #[serde(flatten)]
    pub seeded: Seeded,
    /// The revision of the source whose state this is.
    pub source_revision: i64,
    pub key_count: i64,
}

pub async fn run(order: Order, stop: CancellationToken) -> Result<Report> {
    remove_unfinished(&order.volume).context("cannot write to the member's volume")?;
    // Each attempt has an incarnation of its own, so a directory never changes once it has its name.
    let incarnation = Incarnation::random(order.generation);
    let finished = order.volume.join(incarnation.to_string());
    let unfinished = finished.with_extension(UNFINISHED);
    let built = until_stopped(&stop, build(&order, incarnation, &unfinished)).await;
    let report = built.inspect_err(|_| drop(remove_unfinished(&order.volume)))?;
    std::fs::rename(&unfinished, &finished)?;
    File::open(&order.volume)?.sync_all()?;
    Ok(report)
}

async fn build(order: &Order, incarnation: Incarnation, directory: &Path) -> Result<Report> {
    let tools = Tools::find().await?;
    let founder =
        Founder { name: order.member.clone(), peer_url: order.peer_url.clone(), token: incarnation.to_string() };
    let material = match &order.content {
        Content::Empty => None,
        Content::Stored { store, scope, target } => {
            Some(material::stored(tools, store, scope, *target, &order.scratch).await?)
        }
        Content::Survivor => {
            let previous = order.previous.as_ref().context("the database never had a member")?;
            Some(material::survivor(tools, &previous.remote, &order.scratch).await?)
        }
    };
    let (mut engine, source_revision) = match &material {
        Some(material) => restore(tools, material, order.previous.as_ref(), directory, &founder).await?,
        None => (tools.start(directory, &founder, Durability::Kept).await?, 1),
    };
    let revision = engine.revision;
    ensure!(revision >= source_revision, "the data restores to revision {revision}, and should have {source_revision}");
    let key_count = engine.key_count(revision).await?;
    let expected = material.map_or(Some(0), |material| material.key_count).unwrap_or(key_count);
    ensure!(key_count == expected, "the data restores to {key_count} keys, and should have {expected}");
    let seeded = Seeded { incarnation, cluster_id: engine.cluster_id, member_id: engine.member_id, revision };
    engine.stop().await?;
    Ok(Report { seeded, source_revision, key_count })
}

/// Returns the engine on the restored directory, and the revision that the material had.
async fn restore(
    tools: Tools,
    material: &Material,
    previous: Option<&Previous>,
    directory: &Path,
    founder: &Founder,
) -> Result<(Scratch, i64)> {
    let wanted = last_revision(previous).await.max(material.revision) + REVISION_LEAP;
    let mut bump = if tools.version.can_bump_revision() { wanted - material.revision } else { 0 };
    loop {
        tools.restore(&material.file, directory, founder, bump).await?;
        let engine = tools.start(directory, founder, Durability::Kept).await?;
        // The engine counts the bump from its newest key, which is older than its revision once deletes are compacted.
        let shortfall = wanted - engine.revision;
        if bump == 0 || shortfall < REVISION_LEAP / 2 {
            let least = if material.key_count.is_some() { 0 } else { engine.revision - bump };
            return Ok((engine, material.revision.max(least)));
        }
        engine.stop().await?;
        tokio::fs::remove_dir_all(directory).await?;
        bump += shortfall;
    }
}

/// The highest revision that a watcher may have seen, as far as can be known.
async fn last_revision(previous: Option<&Previous>) -> i64 {
    let Some(previous) = previous else { return 0 };
    previous.remote.donor(Freshness::BestEffort).await.map_or(0, |donor| donor.revision).max(previous.revision)
}

fn remove_unfinished(volume: &Path) -> Result<()> {
    for entry in std::fs::read_dir(volume)? {
        let path = entry?.path();
        let ours = path.file_stem().and_then(|stem| stem.to_str()).is_some_and(|s| s.parse::<Incarnation>().is_ok());
        if ours && path.extension().is_some_and(|extension| extension == UNFINISHED) {
            std::fs::remove_dir_all(path)?;
        }
    }
    Ok(())
}
