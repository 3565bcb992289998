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
        remote::{Donor, Freshness, Remote},
        scratch::{Durability, Founder, Scratch, Tools},
    },
    record::{Incarnation, Seeded},
    store::{Access, layout::Scope},
    worker::until_stopped,
};

/// How far a new history starts beyond the last revision known of the old: more than it can make unobserved.
const REVISION_LEAP: i64 = 1_000_000_000;
const UNFINISHED: &str = "partial";
/// The file in a seeded directory that holds its attempt's serial.
const SERIAL: &str = "seeded-at-serial";

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Order {
    #[serde(flatten)]
    pub attempt: Attempt,
    pub member: String,
    pub peer_url: String,
    pub volume: PathBuf,
    pub scratch: PathBuf,
    pub content: Content,
    /// The cluster that is being replaced, if there is one.
    pub previous: Option<Previous>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Attempt {
    pub generation: u32,
    /// That of the record which the order was made from.
    pub serial: u64,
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
    remove_leftovers(&order).context("cannot write to the member's volume")?;
    // Each attempt has an incarnation of its own, so a directory never changes once it has its name.
    let incarnation = Incarnation::random(order.attempt.generation);
    let finished = order.volume.join(incarnation.to_string());
    let unfinished = finished.with_extension(UNFINISHED);
    let built = until_stopped(&stop, build(&order, incarnation, &unfinished)).await;
    let report = built.inspect_err(|_| drop(remove_leftovers(&order)))?;
    std::fs::write(unfinished.join(SERIAL), order.attempt.serial.to_string())?;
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
    if let (Content::Survivor, Some(previous)) = (&order.content, &order.previous) {
        let has_moved_on = |donor: Donor| donor.is_current() || donor.revision > source_revision;
        let came_back = previous.remote.donor(Freshness::BestEffort).await.is_ok_and(has_moved_on);
        ensure!(!came_back, "a lost member has come back meanwhile, with a quorum or with newer data");
    }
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

/// Removes what earlier attempts left: unfinished directories, and finished ones that were never committed. Had one been
/// committed, the later record that this order was made from would have asked for a later generation.
fn remove_leftovers(Order { volume, attempt, .. }: &Order) -> Result<()> {
    for entry in std::fs::read_dir(volume)? {
        let path = entry?.path();
        let Some(incarnation) = path.file_stem().and_then(|stem| stem.to_str()?.parse::<Incarnation>().ok()) else {
            continue;
        };
        let serial = std::fs::read_to_string(path.join(SERIAL)).ok().and_then(|text| text.parse::<u64>().ok());
        let is_abandoned =
            incarnation.generation() >= attempt.generation && serial.is_some_and(|it| it < attempt.serial);
        if is_abandoned || path.extension().is_some_and(|extension| extension == UNFINISHED) {
            std::fs::remove_dir_all(path)?;
        }
    }
    Ok(())
}
