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
        scratch::{Durability, Founder, Tools},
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
    let mut bump = 0;
    if let Some(Material { file, revision, .. }) = &material {
        let behind = (last_revision(order.previous.as_ref()).await - revision).max(0);
        bump = tools.restore(file, directory, &founder, behind + REVISION_LEAP).await?;
    }

    let mut engine = tools.start(directory, &founder, Durability::Kept).await?;
    let (source_revision, expected_keys) = match &material {
        None => (engine.revision, Some(0)),
        Some(Material { revision, key_count: Some(keys), .. }) => (*revision, Some(*keys)),
        Some(Material { revision, key_count: None, .. }) => ((engine.revision - bump).max(*revision), None),
    };
    let (revision, found) = (source_revision + bump, engine.revision - bump);
    ensure!(found >= source_revision, "the data restores to revision {found}, and should have {source_revision}");
    let key_count = engine.key_count(revision).await?;
    let expected_keys = expected_keys.unwrap_or(key_count);
    ensure!(key_count == expected_keys, "the data restores to {key_count} keys, and should have {expected_keys}");
    let seeded = Seeded { incarnation, cluster_id: engine.cluster_id, member_id: engine.member_id, revision };
    engine.stop().await?;
    Ok(Report { seeded, source_revision, key_count })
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
