//! The record: all that the operator must not forget about a database. It is written before the step that it allows,
//! and the StatefulSet is rendered from it, never from the spec.

use std::collections::{BTreeMap, BTreeSet};

use k8s_openapi::api::core::v1::{LocalObjectReference, ResourceRequirements};
use operator_core::Time;
use serde::{Deserialize, Serialize};

use super::{MemberId, Seeded, Slot};
use crate::{
    api::{database_status::UpgradePhase, placement::Placement},
    engine::Version,
};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Record {
    /// Raised only by a change that an older operator must not work from.
    pub format: u32,
    /// Counts the writes, so that the newest of several copies can be told.
    pub serial: u64,
    /// The UID of the resource that last used this data.
    pub owner: String,
    /// Absent until the first volume has been seeded.
    pub cluster: Option<Seeded>,
    /// The membership as last seen. An entry that the engine no longer has marks a claim to be deleted.
    pub members: BTreeMap<Slot, Seat>,
    /// How many pods the StatefulSet has, unless it is `stopped`.
    pub slots: u8,
    /// No pod runs: in hibernation, and from a restore's commit until the old members are gone.
    pub stopped: bool,
    pub starting: Option<Start>,
    /// The engine of the StatefulSet's template. An upgrade sets it just before the last member moves.
    pub engine: Engine,
    pub agent_image: String,
    pub settings: Settings,
    /// The digest of `settings` when they were adopted. A later release may write the same settings differently.
    pub revision: String,
    /// The upgrade under way, or else the last one.
    pub upgrade: Option<Upgrade>,
    /// When this database took one of the operator's places for replacing a member.
    pub replacing_since: Option<Time>,
    pub space_repair: Option<SpaceRepair>,
    /// While a restore holds this, the lifecycle takes no step.
    pub restore: Option<RestoreLock>,
    /// What the restores that were committed are known by, newest last.
    pub restored: Vec<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Seat {
    pub id: MemberId,
    pub learner: bool,
    /// The UID of the claim that holds its data.
    pub claim: Option<String>,
}

/// The members are coming up, so that a missing quorum is no surprise for a while.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Start {
    pub cause: StartCause,
    pub since: Time,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum StartCause {
    Bootstrap,
    Restore,
    Resume,
}

/// `spec.version`, resolved.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Engine {
    pub name: String,
    pub version: Version,
    pub image: String,
    /// `spec.imageRepository`, if that was set.
    pub repository: Option<String>,
}

/// The part of the spec that takes a restart to change.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct Settings {
    pub resources: Option<ResourceRequirements>,
    pub placement: Placement,
    pub pod_labels: BTreeMap<String, String>,
    pub pod_annotations: BTreeMap<String, String>,
    pub image_pull_secrets: Option<Vec<LocalObjectReference>>,
    pub quota_bytes: u64,
    pub compact_after_seconds: Option<u64>,
    pub extra_flags: Vec<String>,
    pub restarted_at: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Upgrade {
    pub from: Engine,
    pub to: Engine,
    pub phase: UpgradePhase,
    /// When the phase began.
    pub since: Time,
    pub backup: Option<String>,
    /// Why it was rolled back.
    pub cause: Option<String>,
    /// The generation of the spec that failed, which is not tried again.
    pub failed_generation: Option<i64>,
}

/// A round of repair after the quota was hit.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct SpaceRepair {
    pub since: Time,
    /// The revision that the database was at.
    pub revision: i64,
    pub defragmented: BTreeSet<Slot>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct RestoreLock {
    /// The name and UID of the ChronosDBRestore.
    pub name: String,
    pub uid: String,
}

impl Record {
    pub const FORMAT: u32 = 1;

    /// The next write: this record with a change.
    pub fn with(&self, change: impl FnOnce(&mut Self)) -> Self {
        let mut next = Self { serial: self.serial + 1, ..self.clone() };
        change(&mut next);
        next
    }

    /// Makes a seeded volume the database. All members stop; then the seeded one starts and the others join it.
    pub fn commit(&mut self, slot: Slot, seeded: &Seeded, cause: StartCause, now: Time) {
        self.members = [(slot, Seat { id: seeded.member_id, learner: false, claim: None })].into();
        self.cluster = Some(seeded.clone());
        self.slots = self.slots.max(slot.0 + 1);
        self.stopped = true;
        self.starting = Some(Start { cause, since: now });
        self.upgrade.take_if(|upgrade| !upgrade.phase.is_final());
        (self.replacing_since, self.space_repair, self.restore) = (None, None, None);
    }

    pub fn active_upgrade(&self) -> Option<&Upgrade> {
        self.upgrade.as_ref().filter(|upgrade| !upgrade.phase.is_final())
    }

    /// The engine that the database runs until an upgrade is completed.
    pub fn settled_engine(&self) -> &Engine {
        self.active_upgrade().map_or(&self.engine, |upgrade| &upgrade.from)
    }

    pub fn pod_count(&self) -> u8 {
        if self.stopped { 0 } else { self.slots }
    }
}

impl Upgrade {
    pub fn is_minor(&self) -> bool {
        self.from.version.series() != self.to.version.series()
    }
}
