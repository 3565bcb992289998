//! What a seed Job does.

use std::{
    fs::File,
    path::{Path, PathBuf},
};

use anyhow::{Context, Result, ensure};
use serde::{Deserialize, Serialize};
use tokio_util::sync::CancellationToken;

use super::{
    checks,
    material::{self, Material},
};
use crate::{
    archive::timeline::Target,
    engine::{
        remote::{Donor, Freshness, Remote},
        scratch::{Durability, Founder, Scratch, Tools},
    },
    record::{Incarnation, Seeded},
    store::{Access, layout::Scope},
    volume::{self, Directory},
    worker::until_stopped,
};

/// How far a new history starts beyond the last revision known of the old: more than it can make unobserved.
const REVISION_LEAP: i64 = 1_000_000_000;
/// The file in a seeded directory that holds its attempt's ID and its report.
const RESULT: &str = "seeded.json";

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Order {
    pub attempt: Attempt,
    pub member: String,
    pub peer_url: String,
    pub volume: PathBuf,
    pub scratch: PathBuf,
    pub content: Content,
    /// The cluster that is being replaced, if there is one.
    pub previous: Option<Previous>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Attempt {
    /// The same for a Job that is run again, because its result was lost.
    pub id: String,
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
        /// The size at which the database refuses writes.
        #[serde(default)]
        quota: Option<u64>,
    },
    /// The directory of this incarnation on the volume, unless a running member has more in its open files.
    Survivor {
        directory: Option<Incarnation>,
    },
    SetAside(Incarnation),
}

impl Content {
    /// Whether it comes from the volume that is seeded.
    pub fn is_on_volume(&self) -> bool {
        matches!(self, Self::Survivor { .. } | Self::SetAside(_))
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Previous {
    pub remote: Remote,
    #[serde(default)]
    pub incarnation: Option<Incarnation>,
    /// The revision that it started at, for when no member answers.
    pub revision: i64,
    /// Whether etcd's authentication was on when a member last answered.
    #[serde(default)]
    pub auth_enabled: bool,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Report {
    #[serde(flatten)]
    pub seeded: Seeded,
    /// The revision of the source whose state this is.
    pub source_revision: i64,
    pub key_count: i64,
    #[serde(default)]
    pub auth_enabled: bool,
    /// Which of a member's writes the data may lack, and why.
    #[serde(default)]
    pub caveat: Option<String>,
}

pub async fn run(order: Order, stop: CancellationToken) -> Result<Report> {
    let found = volume::directories(&order.volume).context("cannot read the member's volume")?;
    checks::volume_is_unused(&order, &found)?;
    if let Some(report) = found.iter().find_map(|directory| earlier_result(&order.attempt, directory)) {
        return Ok(report);
    }
    remove_leftovers(&order).context("cannot write to the member's volume")?;
    // Each attempt has an incarnation of its own, so a directory never changes once it has its name.
    let incarnation = Incarnation::random(order.attempt.generation);
    let finished = order.volume.join(incarnation.to_string());
    let unfinished = finished.with_extension(volume::PARTIAL);
    let built = until_stopped(&stop, build(&order, incarnation, &unfinished)).await;
    let report = built.inspect_err(|_| drop(remove_leftovers(&order)))?;
    write_durably(&unfinished.join(volume::SERIAL), order.attempt.serial.to_string().as_bytes())?;
    write_durably(&unfinished.join(RESULT), &serde_json::to_vec(&(&order.attempt.id, &report))?)?;
    std::fs::rename(&unfinished, &finished)?;
    File::open(&order.volume)?.sync_all()?;
    Ok(report)
}

fn earlier_result(attempt: &Attempt, directory: &Directory) -> Option<Report> {
    let (id, report): (String, _) = serde_json::from_slice(&std::fs::read(directory.path.join(RESULT)).ok()?).ok()?;
    (id == attempt.id && directory.content != volume::Content::Partial).then_some(report)
}

fn write_durably(path: &Path, bytes: &[u8]) -> std::io::Result<()> {
    std::fs::write(path, bytes)?;
    File::open(path)?.sync_all()
}

async fn build(order: &Order, incarnation: Incarnation, directory: &Path) -> Result<Report> {
    let tools = &Tools::find(&order.scratch).await?;
    let founder =
        Founder { name: order.member.clone(), peer_url: order.peer_url.clone(), token: incarnation.to_string() };
    let remote = order.previous.as_ref().map(|previous| &previous.remote);
    let material = match &order.content {
        Content::Empty => None,
        Content::Stored { store, scope, target, quota } => {
            let material = material::stored(tools, store, scope, *target).await?;
            checks::snapshot_fits_quota(tools, &material.file, quota.unwrap_or(u64::MAX)).await?;
            Some(material)
        }
        Content::Survivor { directory } => {
            Some(material::survivor(tools, &order.volume, directory.as_ref(), remote).await?)
        }
        Content::SetAside(name) => Some(material::from_files(tools, &order.volume, name).await?),
    };
    let (mut engine, source_revision) = match &material {
        Some(material) => {
            checks::snapshot_fits(order, &material.file)?;
            restore(tools, material, order.previous.as_ref(), directory, &founder).await?
        }
        None => (tools.start(directory, &founder, Durability::Kept).await?, 1),
    };
    let revision = engine.revision;
    ensure!(revision >= source_revision, "the data restores to revision {revision}, and should have {source_revision}");
    let key_count = engine.key_count(revision).await?;
    let expected = material.as_ref().map_or(Some(0), |material| material.key_count).unwrap_or(key_count);
    ensure!(key_count == expected, "the data restores to {key_count} keys, and should have {expected}");
    let auth = engine.auth().await?;
    let seeded = Seeded { incarnation, cluster_id: engine.cluster_id, member_id: engine.member_id, revision };
    engine.stop().await?;
    checks::auth_is_kept(tools, order, &auth).await?;
    if let (Content::Survivor { .. }, Some(remote)) = (&order.content, remote) {
        let has_moved_on = |donor: Donor| donor.is_current() || donor.revision > source_revision;
        let came_back = remote.donor(Freshness::BestEffort).await.is_ok_and(has_moved_on);
        ensure!(!came_back, "a lost member has come back meanwhile, with a quorum or with newer data");
    }
    let caveat = material.and_then(|material| material.caveat);
    Ok(Report { seeded, source_revision, key_count, auth_enabled: auth.enabled, caveat })
}

/// Returns the engine on the restored directory, and the revision that the material had.
async fn restore(
    tools: &Tools,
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

/// Removes what earlier attempts left: unfinished directories, and finished ones that no member has run on and that
/// were never committed. Had one been, the later record that this order was made from would ask for a later generation.
fn remove_leftovers(Order { volume, attempt, .. }: &Order) -> Result<()> {
    for directory in volume::directories(volume)? {
        let is_abandoned = match directory.content {
            volume::Content::Partial => true,
            volume::Content::Unused { serial } => {
                directory.incarnation.generation() >= attempt.generation && serial < attempt.serial
            }
            volume::Content::Empty | volume::Content::Data | volume::Content::SetAside => false,
        };
        if is_abandoned {
            directory.delete()?;
        }
    }
    Ok(())
}
