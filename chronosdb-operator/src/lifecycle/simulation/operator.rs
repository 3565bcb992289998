//! The operator in the model: it looks, lets the real lifecycle decide, and takes the steps. Every step is checked
//! against the invariants, by what is true rather than by what was seen.

use operator_core::{Health, pod::Trouble};

use super::{
    custody::NO_PROOF,
    model::{Model, Peer, REPLACE_AFTER},
};
use crate::{
    agent::AgentState,
    api::database_status::Phase,
    engine::admin::{Hash, Report, Request},
    lifecycle::{Decision, Member, Quorum, Set, Step, View, Work, World, decide},
    record::{MemberId, Reading, Record, Slot, copies},
    volume::Content,
};

/// The invariant that was broken.
pub(crate) type Verdict<T = ()> = Result<T, String>;

/// How a reconcile goes.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Mishaps {
    /// The cache of pods has shown nothing since our last write.
    pub(crate) lags: bool,
    /// The operator dies after so many writes. That the last one's answer was lost looks the same.
    pub(crate) dies_after: Option<usize>,
    /// This member misses the probe, while its kubelet still tells how an earlier container ended.
    pub(crate) unheard: Option<Slot>,
}

impl Model {
    pub(crate) fn reconcile(&mut self, mishaps: Mishaps) -> Verdict<Decision> {
        let world = match self.look(mishaps) {
            Ok(world) => world,
            Err(refusal) => return Ok(Decision::new(Phase::Failed, refusal)),
        };
        let decision = decide(&self.wanted, &world, self.now);
        let view = View::new(&self.wanted, &world, self.now).filter(|view| view.record.owner == self.wanted.uid);
        let down_since =
            view.iter().flat_map(|it| it.record.members.keys().filter_map(|slot| Some((*slot, it.down_since(*slot)?))));
        let down_since = down_since.collect();
        if let Some(record) = view.map(|view| view.record).filter(|_| !self.wanted.paused)
            && self.set.as_ref().is_none_or(|(rendered, _)| !renders_alike(rendered, record))
        {
            self.set = Some((record.clone(), false));
        }
        for step in decision.steps.iter().take(mishaps.dies_after.unwrap_or(usize::MAX)) {
            if !self.take_checked(step, mishaps).map_err(|broken| format!("{broken}, by {step:?}"))? {
                break;
            }
        }
        if mishaps.dies_after.is_none() {
            self.down_since = down_since;
            self.unavailable_since = world.quorum.is_none().then(|| self.unavailable_since.unwrap_or(self.now));
        }
        self.cached_pods = self.pods.iter().map(|(slot, process)| (*slot, process.pod.clone())).collect();
        Ok(decision)
    }

    /// Fails if the record is of no use.
    pub(crate) fn look(&self, Mishaps { lags, unheard, .. }: Mishaps) -> Result<World, Health> {
        let whole = |record: &Record| Reading::Whole(record.clone().into());
        let found: Vec<_> =
            self.volumes.iter().filter_map(|(slot, it)| Some((*slot, whole(it.copy.as_ref()?)))).collect();
        let stored = self.record.as_ref().map(whole).or_else(|| self.damaged_record.clone());
        let (record, recovery) = match copies::judge(&self.wanted.names, stored, &found) {
            copies::Verdict::Absent => (None, None),
            copies::Verdict::Current(record) => (Some(*record), None),
            copies::Verdict::Recoverable(recovery) => (None, Some(recovery)),
            copies::Verdict::Unusable { reason, message } => return Err(Health::stalled(reason, message)),
        };
        let follows = |(rendered, is_seen): &(Record, bool)| {
            *is_seen && self.record.as_ref().is_some_and(|it| renders_alike(rendered, it))
        };
        let mut world = World {
            record,
            recovery,
            claims: self.volumes.iter().map(|(slot, volume)| (*slot, volume.claim.clone())).collect(),
            pods: if lags {
                self.cached_pods.clone()
            } else {
                self.pods.iter().map(|(slot, it)| (*slot, it.pod.clone())).collect()
            },
            set: self.set.as_ref().map(|set| Set { follows_record: follows(set), nudged: self.now, ..Set::default() }),
            seed: self.seeded.as_ref().map(|(seeded, _)| Work::Done(seeded.clone())),
            upgrade_backup: self.has_backup.then_some(Work::Done(())),
            down_since: self.down_since.clone(),
            unavailable_since: self.unavailable_since,
            replacements_are_full: self.replacements_are_full,
            ..World::default()
        };
        for (slot, pod) in &mut world.pods {
            pod.has_process = self.pods.get(slot).is_some_and(|process| process.container.is_some());
            pod.trouble = (unheard == Some(*slot)).then(|| Trouble { reason: "Crashing", message: String::new() });
        }
        let recorded = world.record.as_ref().and_then(|record| record.cluster.as_ref());
        let Some(cluster) = self.cluster.as_ref().filter(|it| !self.is_blind && recorded == Some(&it.seeded)) else {
            return Ok(world);
        };

        let has_quorum = self.has_quorum();
        for (slot, pod) in &mut world.pods {
            let is_asked = pod.running
                && pod.incarnation.as_ref() == Some(&cluster.seeded.incarnation)
                && unheard != Some(*slot)
                && !self.node_is_dead(*slot);
            let process = self.pods.get(slot).filter(|process| is_asked && process.pod.uid == pod.uid);
            let Some((process, container)) = process.and_then(|it| Some((it, it.container.as_ref()?))) else {
                continue;
            };
            let mut data = self.volumes.get(slot).into_iter().flat_map(|volume| &volume.data);
            pod.agent = Some(AgentState {
                engine_image: container.image.clone(),
                activity: process.activity.clone(),
                has_data: data
                    .any(|data| data.incarnation == cluster.seeded.incarnation && data.content != Content::SetAside),
                other_data: Some(self.other_data(*slot)),
                stopping: process.pod.deleted_by.is_some(),
                ..AgentState::default()
            });
            pod.engine = cluster.members.get(slot).filter(|_| self.is_up(*slot)).map(|peer| Report {
                cluster_id: cluster.seeded.cluster_id,
                id: peer.id,
                version: Some(container.version),
                leader: None,
                current: has_quorum && !peer.learner,
                revision: 0,
                size: 0,
                size_in_use: 0,
                out_of_space: false,
                corrupt: false,
            });
        }
        let witness = world.pods.iter().find(|(_, pod)| pod.engine.as_ref().is_some_and(|report| report.current));
        world.quorum = witness.map(|(witness, _)| Quorum {
            witness: *witness,
            leader: cluster.leader.filter(|leader| cluster.members.contains_key(leader)),
            members: cluster
                .members
                .iter()
                .map(|(slot, it)| (*slot, Member { id: it.id, learner: it.learner }))
                .collect(),
            strangers: Vec::new(),
        });
        let current = world.pods.iter().filter(|(_, pod)| pod.engine.as_ref().is_some_and(|report| report.current));
        world.hashes = current.map(|(slot, _)| (*slot, Hash { revision: 0, compacted: 0, sum: 0 })).collect();
        Ok(world)
    }

    /// Returns whether the step succeeded.
    fn take_checked(&mut self, step: &Step, mishaps: Mishaps) -> Verdict<bool> {
        if matches!(step, Step::Mirror { .. } | Step::Tell(_) | Step::SetServing { .. }) {
            return self.take(step);
        }
        let has_full_copy = |model: &Self| {
            let acknowledged = model.cluster.as_ref().map(|cluster| cluster.acknowledged);
            Slot::all().any(|slot| model.whole_data(slot).is_some_and(|data| Some(data.writes) == acknowledged))
        };
        let staying = |model: &Self| model.voters().filter(|slot| model.stays_up(*slot)).count();
        let (voters, stayed, had_full_copy) = (self.voters().count(), staying(self), has_full_copy(self));

        match step {
            Step::DeleteClaim { slot, .. } => {
                self.volumes[slot].data.iter().try_for_each(|data| self.check_spare(data))?
            }
            Step::DeletePod { slot, uid, .. } if self.has_last_copy_open(*slot) && self.pods[slot].pod.uid == *uid => {
                return Err(format!("{NO_PROOF}: the last survivor was stopped"));
            }
            _ => {}
        }
        let succeeded = self.take(step)?;
        // One that neither its kubelet nor the operator has heard from cannot be told from one that is down.
        let is_unheard =
            |slot: &Slot| mishaps.unheard == Some(*slot) && self.pods.get(slot).is_some_and(|it| !it.pod.ready);
        let seemed_down = matches!(step, Step::DeletePod { slot, .. } if is_unheard(slot));
        let stops_a_voter = !seemed_down && staying(self) < stayed && self.voters().count() == voters;
        if had_full_copy && !has_full_copy(self) {
            Err("the last copy of an acknowledged write is gone".into())
        } else if stops_a_voter && stayed < voters {
            Err("a healthy member was stopped while another was down".into())
        } else if voters >= 3 && stayed > voters / 2 && !self.is_majority(|slot| self.stays_up(slot)) {
            Err("the quorum is lost".into())
        } else {
            Ok(succeeded)
        }
    }

    fn take(&mut self, step: &Step) -> Verdict<bool> {
        let now = self.now;
        match step {
            Step::Begin(_) if !self.volumes.is_empty() => return Ok(false),
            Step::Begin(record) => {
                (self.record, self.cluster) = (Some(*record.clone()), None);
            }
            Step::Record(record) | Step::BeginReplacement(record) => self.write(record)?,
            Step::Mirror { slot, .. } => {
                let volume = self.volumes.get_mut(slot).unwrap();
                (volume.copy, volume.claim.mirrored) = (self.record.clone(), self.record.as_ref().map(|it| it.serial));
            }
            Step::CreateClaim(slot) => {
                self.create_claim(*slot);
                return self.take(&Step::Mirror { slot: *slot, uid: String::new() });
            }
            Step::DeleteClaim { slot, .. } if self.cluster.as_ref().is_some_and(|it| it.members.contains_key(slot)) => {
                return Err("a member's claim was deleted".into());
            }
            Step::DeleteClaim { slot, .. } => self.volumes.get_mut(slot).unwrap().claim.deleting = true,
            Step::DeletePod { slot, uid, .. }
            | Step::MovePod { slot, uid, .. }
            | Step::SetServing { slot, uid, .. }
            | Step::Discard { slot, uid, .. }
                if self.pods.get(slot).is_none_or(|process| process.pod.uid != *uid) =>
            {
                return Ok(matches!(step, Step::DeletePod { .. }));
            }
            Step::DeletePod { slot, force: true, .. } => drop(self.pods.remove(slot)),
            Step::DeletePod { slot, .. } => self.delete_pod(*slot),
            Step::MovePod { slot, to, .. } => {
                let process = self.pods.get_mut(slot).unwrap();
                (process.engine, process.pod.image) = (to.clone(), to.image.clone());
                (process.pod.moved, process.pod.changed) = (now, now);
            }
            Step::SetServing { slot, serving, .. } => {
                self.pods.get_mut(slot).unwrap().pod.drained = (!serving).then_some(now)
            }
            Step::Discard { slot, names, .. } => self.pods.get_mut(slot).unwrap().pod.discards.clone_from(names),
            Step::TakeBackup { .. } => self.has_backup = true,
            Step::Ask(_, request) => return self.ask(request),
            Step::ResizeClaim { .. }
            | Step::Nudge { .. }
            | Step::AllowEviction { .. }
            | Step::RenewSet { .. }
            | Step::NudgeSet
            | Step::RetrySeed
            | Step::Tell(_) => {}
        }
        Ok(true)
    }

    fn write(&mut self, record: &Record) -> Verdict {
        let holds_data = self.volumes.values().any(|volume| volume.data.iter().any(|data| data.writes > 0));
        let is_unknowable = self.is_record_forged && (!holds_data || self.volumes.values().all(|it| it.copy.is_none()));
        match (&record.cluster, &self.cluster) {
            (Some(seeded), Some(cluster))
                if *seeded != cluster.seeded && cluster.acknowledged > 0 && !is_unknowable =>
            {
                return Err("another cluster took the place of one that has data".into());
            }
            (Some(_), Some(cluster)) if record.engine.version.minor < cluster.minor => {
                return Err("the template went back to a version that cannot read the data".into());
            }
            (Some(seeded), cluster) if cluster.as_ref().is_none_or(|cluster| cluster.seeded != *seeded) => {
                self.found_cluster(Slot::FIRST, seeded, record.engine.version.minor);
                self.seeded = None;
            }
            _ => {}
        }
        // The seed Job is named for the engine, so another one starts it anew.
        self.seeded.take_if(|_| self.record.as_ref().is_none_or(|old| old.engine != record.engine));
        (self.record, self.damaged_record) = (Some(record.clone()), None);
        Ok(())
    }

    fn ask(&mut self, request: &Request) -> Verdict<bool> {
        let slot_of = |id: &MemberId| {
            Slot::all().find(|slot| self.cluster.iter().any(|it| it.members.get(slot).is_some_and(|it| it.id == *id)))
        };
        let target = match request {
            Request::AddLearner { peer_url } => self.wanted.names.slot_at(peer_url),
            Request::Promote(id) | Request::Remove(id) | Request::MoveLeader(id) => slot_of(id),
            Request::Compact { .. }
            | Request::Defragment
            | Request::SnapshotLog
            | Request::DisarmSpaceAlarms
            | Request::DisarmCorruptionAlarms => return Ok(true),
        };
        let Some(slot) = target else { return Ok(false) };
        if matches!(request, Request::Remove(_)) && slot.0 < self.wanted.replicas {
            self.justify_replacement(slot)?;
        }
        let (id, is_up, all_are_up) =
            (MemberId(self.new_id()), self.is_up(slot), self.voters().all(|slot| self.is_up(slot)));
        let cluster = self.cluster.as_mut().unwrap();
        match request {
            Request::AddLearner { .. } if cluster.members.values().any(|peer| peer.learner) => {
                return Err("two members joined at once".into());
            }
            Request::AddLearner { .. } if all_are_up => {
                cluster.members.insert(slot, Peer { id, learner: true, has_started: false, last_up: self.now });
            }
            Request::Promote(_) if is_up => cluster.members.get_mut(&slot).unwrap().learner = false,
            Request::MoveLeader(_) if is_up => cluster.leader = Some(slot),
            Request::Remove(_) => {
                cluster.members.remove(&slot);
            }
            _ => return Ok(false),
        }
        Ok(true)
    }

    fn justify_replacement(&self, slot: Slot) -> Verdict {
        let peer = self.cluster.as_ref().unwrap().members[&slot];
        let crashes = self.pods.get(&slot).is_some_and(|it| it.has_bad_flag || it.engine.version.patch == 99);
        if self.whole_data(slot).is_none() {
            Ok(())
        } else if self.now < peer.last_up + REPLACE_AFTER {
            Err("a member was replaced after a brief outage".into())
        } else if crashes && !self.node_is_dead(slot) {
            Err("a member that our own change broke was replaced".into())
        } else {
            Ok(())
        }
    }
}

fn renders_alike(one: &Record, other: &Record) -> bool {
    (one.pod_count(), &one.revision, &one.engine.image, &one.cluster)
        == (other.pod_count(), &other.revision, &other.engine.image, &other.cluster)
}
