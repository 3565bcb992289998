//! The model's volumes: what the agents delete, what faults and restores do to them, and the check that nothing is
//! deleted without proof.

use serde_json::{Value, json};

use super::{
    Mishaps, Verdict,
    model::{Data, Model},
};
use crate::{
    agent::OtherData,
    engine::wal::Position,
    record::{Reading, Record, Slot},
    restore::survivor::{self, Choice, Look},
    seed::inspect::Finding,
    volume::{self, Content, Fate},
};

pub(super) const NO_PROOF: &str = "data was deleted without proof";

impl Model {
    /// It goes by what is true, and not by the record.
    pub(super) fn check_spare(&self, data: &Data) -> Verdict {
        let is_present = self.cluster.as_ref().is_some_and(|it| it.seeded.incarnation == data.incarnation);
        let is_spare =
            data.writes == 0 || self.given_up.contains(&data.incarnation) || (is_present && self.has_quorum());
        if is_spare { Ok(()) } else { Err(format!("{NO_PROOF}: {}", data.incarnation)) }
    }

    /// Whether the slot's process has writes that no disk and no other process has.
    pub(super) fn has_last_copy_open(&self, slot: Slot) -> bool {
        let Some(process) = self.pods.get(&slot).filter(|_| self.stays_up(slot)) else { return false };
        let on_disk = |slot| self.whole_data(slot).is_some_and(|data| data.writes >= process.writes);
        let in_process = |other| other != slot && self.stays_up(other) && self.pods[&other].writes >= process.writes;
        let has_files =
            self.volumes.get(&slot).is_some_and(|it| it.data.iter().any(|it| Some(it.member) == process.member));
        process.writes > 0 && !has_files && !Slot::all().any(|slot| on_disk(slot) || in_process(slot))
    }

    fn fate(&self, slot: Slot, data: &Data) -> Option<Fate> {
        let process = self.pods.get(&slot)?;
        Some(volume::fate(&data.incarnation, data.content, process.pod.incarnation.as_ref()?, &process.replaced))
    }

    fn is_kept(&self, slot: Slot, data: &Data) -> bool {
        data.content == Content::SetAside || self.fate(slot, data) == Some(Fate::SetAside)
    }

    pub(super) fn other_data(&self, slot: Slot) -> Vec<OtherData> {
        let all = self.volumes.get(&slot).into_iter().flat_map(|volume| &volume.data);
        let describe =
            |data: &Data| OtherData { incarnation: data.incarnation.clone(), directory: String::new(), bytes: 0 };
        all.filter(|data| self.is_kept(slot, data)).map(describe).collect()
    }

    /// What an agent does beside running etcd.
    pub(super) fn tidy(&mut self, slot: Slot, has_quorum: bool) {
        let Some(process) = self.pods.get(&slot).filter(|it| it.container.is_some() && !self.node_is_dead(slot)) else {
            return;
        };
        let is_removed = has_quorum
            && process.member.is_none()
            && self.cluster.as_ref().is_some_and(|it| !it.members.contains_key(&slot));
        let mut staying = Vec::new();
        for data in self.volumes.get(&slot).into_iter().flat_map(|volume| &volume.data) {
            let is_own = Some(&data.incarnation) == process.pod.incarnation.as_ref();
            let is_discarded = process.pod.discards.contains(&data.incarnation)
                && (self.is_kept(slot, data) || (is_own && is_removed));
            match self.fate(slot, data).filter(|_| process.pod.ready) {
                fate if is_discarded || fate == Some(Fate::Delete) => {
                    self.broken = self.broken.take().or(self.check_spare(data).err())
                }
                Some(Fate::SetAside) => staying.push(Data { content: Content::SetAside, ..data.clone() }),
                _ => staying.push(data.clone()),
            }
        }
        self.volumes.entry(slot).and_modify(|volume| volume.data = staying);
    }

    pub(super) fn edit_record(&mut self, edit: u8) {
        let Some(record) = self.record.as_ref().filter(|record| record.cluster.is_some()) else { return };
        let is_mirrored = self.volumes.values().any(|volume| volume.claim.mirrored == Some(record.serial));
        let mut json: Value = serde_json::from_str(&record.encode().unwrap()).unwrap();
        match edit {
            0 => json["cluster"] = Value::Null,
            1 => json["clustre"] = json.as_object_mut().unwrap().remove("cluster").unwrap(),
            // Only a copy can show that these are wrong.
            2 if is_mirrored => json["cluster"]["incarnation"] = json!("0-forged"),
            3 if is_mirrored => {
                (json["cluster"], json["members"], json["stopped"]) = (Value::Null, json!({}), json!(true))
            }
            _ => json = json!("garbage"),
        }
        let reading = Reading::of(&json.to_string());
        self.record = reading.whole().cloned();
        self.is_record_forged |= matches!(edit, 2 | 3) && is_mirrored;
        self.damaged_record = Some(reading).filter(|_| self.record.is_none());
    }

    /// The first time takes a snapshot of the volume, and the next puts it back.
    pub(super) fn put_back(&mut self, slot: Slot) {
        let Some(volume) = self.volumes.get_mut(&slot).filter(|volume| volume.claim.bound) else { return };
        match volume.earlier.take() {
            None => volume.earlier = Some(volume.data.clone()),
            Some(earlier) => {
                volume.data = earlier;
                self.pods.entry(slot).and_modify(|process| process.member = None);
                self.run_agent(slot, self.has_quorum());
            }
        }
    }

    pub(super) fn lose_all_but(&mut self, survivor: Slot) {
        self.volumes.retain(|slot, _| *slot == survivor);
        self.pods.retain(|slot, _| *slot == survivor);
    }

    /// The record, if a restore could take its lock.
    fn restorable(&self) -> Option<Record> {
        let record = self.look(Mishaps::default()).ok()?.record?;
        let is_true = self.cluster.as_ref().is_some_and(|cluster| record.cluster.as_ref() == Some(&cluster.seeded));
        (is_true && record.owner == self.wanted.uid && record.engine.version.patch != 99).then_some(record)
    }

    /// A restore's commit, and the reconcile that follows it.
    pub(super) fn restore(&mut self, slot: Slot, is_saved: bool) -> Verdict {
        let Some(record) = self.restorable() else { return Ok(()) };
        let Some(seeded) = self.seed(slot) else { return Ok(()) };
        self.given_up.extend(record.incarnation().filter(|_| is_saved).cloned());
        let agent = record.agent_image.clone();
        self.record = Some(record.with(|record| {
            record.commit_restore(slot, &seeded, is_saved, &agent, self.now);
            record.note_restored(seeded.incarnation.to_string());
        }));
        self.found_cluster(slot, &seeded, record.engine.version.minor);
        self.reconcile(Mishaps::default()).map(drop)
    }

    pub(super) fn rescue(&mut self) -> Verdict {
        let readable = |slot: Slot| self.whole_data(slot).filter(|_| !self.node_is_dead(slot) && !self.has_quorum());
        let look = |data: &Data| {
            let log = Some(Position { term: 1, index: data.writes });
            Look::Found(Finding { incarnation: data.incarnation.clone(), log, revision: 0 })
        };
        let looks = Slot::all().filter_map(|slot| Some((slot, look(readable(slot)?)))).collect();
        let Choice::Take(slot, _) = survivor::choose(&looks, false) else { return Ok(()) };
        if readable(slot).map(|data| data.writes) < Slot::all().filter_map(readable).map(|data| data.writes).max() {
            return Err("a survivor that is behind was chosen".into());
        }
        self.restore(slot, false)
    }

    pub(super) fn discard(&mut self) {
        let listed = self.record.iter().flat_map(|record| &record.set_aside).map(|copy| copy.incarnation.clone());
        let listed: Vec<_> = listed.collect();
        self.wanted.discard.extend(listed.iter().map(ToString::to_string));
        self.given_up.extend(listed);
    }
}
