//! The model's volumes: what the agents delete, what faults and restores do to them, and the check that nothing is
//! deleted without proof.

use chronosdb_etcd::{
    volume::{self, Content, Fate},
    wal::LogPosition,
};
use chronosdb_protocol::{Ordinal, agent_state::OtherData, jobs::inspect::InspectResult};
use serde_json::{Value, json};

use super::{
    model::{Data, Model},
    operator::{Checked, Faults},
};
use crate::{
    controllers::restore::plan::survivor::{self, Choice, VolumeState},
    removable_guards::Guard,
    state::record::{Record, encoding::ParsedRecord},
};

pub const NO_PROOF: &str = "data was deleted without proof";

impl Model {
    /// Checks that the data may be deleted, using the model's true state rather than the record.
    pub fn check_spare(&self, data: &Data) -> Checked {
        let is_present = self.cluster.as_ref().is_some_and(|it| it.seeded.incarnation == data.incarnation);
        let is_spare =
            data.writes == 0 || self.given_up.contains(&data.incarnation) || (is_present && self.has_quorum());
        if is_spare { Ok(()) } else { Err(format!("{NO_PROOF}: {}", data.incarnation)) }
    }

    /// Whether the member's process has writes that no disk and no other process has.
    pub fn has_last_copy_open(&self, ordinal: Ordinal) -> bool {
        let Some(process) = self.pods.get(&ordinal).filter(|_| self.stays_up(ordinal)) else { return false };
        let on_disk = |ordinal| self.intact_data(ordinal).is_some_and(|data| data.writes >= process.writes);
        let in_process = |other| other != ordinal && self.stays_up(other) && self.pods[&other].writes >= process.writes;
        let has_files =
            self.volumes.get(&ordinal).is_some_and(|it| it.data.iter().any(|it| Some(it.member) == process.member));
        process.writes > 0 && !has_files && !Ordinal::all().any(|ordinal| on_disk(ordinal) || in_process(ordinal))
    }

    fn fate(&self, ordinal: Ordinal, data: &Data) -> Option<Fate> {
        let process = self.pods.get(&ordinal)?;
        let current = process.pod.incarnation.as_ref()?;
        // Without this guard, agents delete every earlier incarnation.
        if Guard::Record.is_removed()
            && data.incarnation != *current
            && data.incarnation.generation() <= current.generation()
        {
            return Some(Fate::Delete);
        }
        Some(volume::fate(&data.incarnation, data.content, current, &process.replaced))
    }

    fn is_kept(&self, ordinal: Ordinal, data: &Data) -> bool {
        data.content == Content::SetAside || self.fate(ordinal, data) == Some(Fate::SetAside)
    }

    pub fn other_data(&self, ordinal: Ordinal) -> Vec<OtherData> {
        let all = self.volumes.get(&ordinal).into_iter().flat_map(|volume| &volume.data);
        let describe =
            |data: &Data| OtherData { incarnation: data.incarnation.clone(), directory: String::new(), bytes: 0 };
        all.filter(|data| self.is_kept(ordinal, data)).map(describe).collect()
    }

    /// Deletes and sets aside old data, as an agent does.
    pub fn clean_up_volume(&mut self, ordinal: Ordinal, has_quorum: bool) {
        let Some(process) = self.pods.get(&ordinal).filter(|it| it.container.is_some() && !self.node_is_dead(ordinal))
        else {
            return;
        };
        let is_removed = has_quorum
            && process.member.is_none()
            && self.cluster.as_ref().is_some_and(|it| !it.members.contains_key(&ordinal));
        let mut staying = Vec::new();
        for data in self.volumes.get(&ordinal).into_iter().flat_map(|volume| &volume.data) {
            let is_own = Some(&data.incarnation) == process.pod.incarnation.as_ref();
            let is_discarded = process.pod.discards.contains(&data.incarnation)
                && (self.is_kept(ordinal, data) || (is_own && is_removed));
            match self.fate(ordinal, data).filter(|_| process.pod.ready) {
                fate if is_discarded || fate == Some(Fate::Delete) => {
                    self.broken = self.broken.take().or(self.check_spare(data).err())
                }
                Some(Fate::SetAside) => staying.push(Data { content: Content::SetAside, ..data.clone() }),
                _ => staying.push(data.clone()),
            }
        }
        self.volumes.entry(ordinal).and_modify(|volume| volume.data = staying);
    }

    pub fn edit_record(&mut self, edit: u8) {
        let Some(record) = self.record.as_ref().filter(|record| record.cluster.is_some()) else { return };
        let is_copied = self.volumes.values().any(|volume| volume.claim.record_copy_serial == Some(record.serial));
        let mut json: Value = serde_json::from_str(&record.encode().unwrap()).unwrap();
        match edit {
            0 => json["cluster"] = Value::Null,
            1 => json["clustre"] = json.as_object_mut().unwrap().remove("cluster").unwrap(),
            // Only a copy can show that these are wrong.
            2 if is_copied => json["cluster"]["incarnation"] = json!("0-forged"),
            3 if is_copied => {
                (json["cluster"], json["members"], json["stopped"]) = (Value::Null, json!({}), json!(true))
            }
            _ => json = json!("garbage"),
        }
        let parsed = ParsedRecord::of(&json.to_string());
        self.record = parsed.valid().cloned();
        self.is_record_forged |= matches!(edit, 2 | 3) && is_copied;
        self.damaged_record = Some(parsed).filter(|_| self.record.is_none());
    }

    /// The first call takes a snapshot of the volume, and the next reverts the volume to it.
    pub fn put_back(&mut self, ordinal: Ordinal) {
        let Some(volume) = self.volumes.get_mut(&ordinal).filter(|volume| volume.claim.bound) else { return };
        match volume.earlier.take() {
            None => volume.earlier = Some(volume.data.clone()),
            Some(earlier) => {
                volume.data = earlier;
                self.pods.entry(ordinal).and_modify(|process| process.member = None);
                self.run_agent(ordinal, self.has_quorum());
            }
        }
    }

    pub fn lose_all_but(&mut self, survivor: Ordinal) {
        self.volumes.retain(|ordinal, _| *ordinal == survivor);
        self.pods.retain(|ordinal, _| *ordinal == survivor);
    }

    /// The record, if a restore could take its lock.
    fn restorable(&self) -> Option<Record> {
        let record = self.observe(Faults::default()).ok()?.record?;
        let is_true = self.cluster.as_ref().is_some_and(|cluster| record.cluster.as_ref() == Some(&cluster.seeded));
        (is_true && record.owner == self.desired.uid && record.engine.version.patch != 99).then_some(record)
    }

    /// A restore's commit, and the reconcile that follows it.
    pub fn restore(&mut self, ordinal: Ordinal, is_saved: bool) -> Checked {
        let Some(record) = self.restorable() else { return Ok(()) };
        let Some(seeded) = self.seed(ordinal) else { return Ok(()) };
        self.given_up.extend(record.incarnation().filter(|_| is_saved).cloned());
        let agent = record.agent_image.clone();
        self.record = Some(record.with(|record| {
            record.commit_restore(ordinal, &seeded, is_saved, &agent, self.now);
            record.note_restored(seeded.incarnation.to_string());
        }));
        self.start_cluster(ordinal, &seeded, record.engine.version.minor);
        self.reconcile(Faults::default()).map(drop)
    }

    pub fn rescue(&mut self) -> Checked {
        let readable =
            |ordinal: Ordinal| self.intact_data(ordinal).filter(|_| !self.node_is_dead(ordinal) && !self.has_quorum());
        let inspect = |data: &Data| {
            let log = Some(LogPosition { term: 1, index: data.writes });
            VolumeState::Found(InspectResult { incarnation: data.incarnation.clone(), log, revision: 0 })
        };
        let inspected = Ordinal::all().filter_map(|ordinal| Some((ordinal, inspect(readable(ordinal)?)))).collect();
        let Choice::Take(ordinal, _) = survivor::choose(&inspected, false) else { return Ok(()) };
        if readable(ordinal).map(|data| data.writes) < Ordinal::all().filter_map(readable).map(|data| data.writes).max()
        {
            return Err("a survivor that is behind was chosen".into());
        }
        self.restore(ordinal, false)
    }

    pub fn discard(&mut self) {
        let listed = self.record.iter().flat_map(|record| &record.set_aside).map(|copy| copy.incarnation.clone());
        let listed: Vec<_> = listed.collect();
        self.desired.discard.extend(listed.iter().map(ToString::to_string));
        self.given_up.extend(listed);
    }
}
