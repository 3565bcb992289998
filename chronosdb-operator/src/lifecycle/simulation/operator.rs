//! The operator in the model: it observes, lets the real lifecycle decide, and takes the steps. Every step is checked
//! against the invariants, using the model's true state rather than the observed one.

use chronosdb_api::database_status::Phase;
use chronosdb_etcd::{
    MemberId,
    admin::{AdminCall, EndpointStatus, KvHash, MemberEntry},
    volume::Content,
};
use chronosdb_protocol::{Ordinal, agent_state::AgentState};
use operator_core::{Health, pod::Trouble};

use super::{
    model::{Model, Peer, REPLACE_AFTER},
    set_aside::NO_PROOF,
};
use crate::{
    lifecycle::{
        answers::{self, Answers},
        decide,
        observed::{LiveClaims, ObservedState, Refusal, StatefulSetState, TaskProgress},
        queries,
        step::{Decision, OwnerChange, Step},
        view::View,
    },
    state::record::{
        Record,
        copies::{self, RecordState},
        encoding::ParsedRecord,
    },
};

/// The error names the invariant that was broken.
pub type Checked<T = ()> = Result<T, String>;

/// The faults that affect one reconcile.
#[derive(Clone, Copy, Debug, Default)]
pub struct Faults {
    /// The cache of pods has shown nothing since our last write.
    pub lags: bool,
    /// The operator dies after this many writes. Losing the response to the last write has the same effect.
    pub dies_after: Option<usize>,
    /// This member misses the probe, while its kubelet still reports how an earlier container ended.
    pub unresponsive: Option<Ordinal>,
}

impl Model {
    pub fn reconcile(&mut self, faults: Faults) -> Checked<Decision> {
        let observed = match self.observe(faults) {
            Ok(observed) => observed,
            Err(refusal) => return Ok(Decision::new(Phase::Failed, refusal)),
        };
        let decision = decide(&self.desired, &observed, self.now);
        let view = View::new(&self.desired, &observed, self.now).filter(|view| view.record.owner == self.desired.uid);
        let down_since = view
            .iter()
            .flat_map(|it| it.record.members.keys().filter_map(|ordinal| Some((*ordinal, it.down_since(*ordinal)?))));
        let down_since = down_since.collect();
        if let Some(record) = view.map(|view| view.record).filter(|_| !self.desired.paused)
            && self.set.as_ref().is_none_or(|(rendered, _)| !renders_alike(rendered, record))
        {
            self.set = Some((record.clone(), false));
        }
        for step in decision.steps.iter().take(faults.dies_after.unwrap_or(usize::MAX)) {
            if !self.take_checked(step, faults).map_err(|broken| format!("{broken}, by {step:?}"))? {
                break;
            }
        }
        if faults.dies_after.is_none() {
            self.down_since = down_since;
            self.unavailable_since = observed.quorum.is_none().then(|| self.unavailable_since.unwrap_or(self.now));
        }
        self.cached_pods = self.pods.iter().map(|(ordinal, process)| (*ordinal, process.pod.clone())).collect();
        Ok(decision)
    }

    /// Fails if the record is unusable.
    pub fn observe(&self, Faults { lags, unresponsive, .. }: Faults) -> Result<ObservedState, Health> {
        let valid = |record: &Record| ParsedRecord::Valid(record.clone().into());
        let found: Vec<_> =
            self.volumes.iter().filter_map(|(ordinal, it)| Some((*ordinal, valid(it.copy.as_ref()?)))).collect();
        let stored = self.record.as_ref().map(valid).or_else(|| self.damaged_record.clone());
        let (record, recovery) = match copies::choose_record(&self.desired.names, stored, &found) {
            RecordState::Absent => (None, None),
            RecordState::Current(record) => (Some(*record), None),
            RecordState::Recoverable(recovery) => (None, Some(recovery)),
            RecordState::Unusable { reason, message } => return Err(Health::stalled(reason, message)),
        };
        let follows = |(rendered, is_seen): &(Record, bool)| {
            *is_seen && self.record.as_ref().is_some_and(|it| renders_alike(rendered, it))
        };
        let mut observed = ObservedState {
            record,
            recovery,
            claims: self.volumes.iter().map(|(ordinal, volume)| (*ordinal, volume.claim.clone())).collect(),
            pods: if lags {
                self.cached_pods.clone()
            } else {
                self.pods.iter().map(|(ordinal, it)| (*ordinal, it.pod.clone())).collect()
            },
            stateful_set: self.set.as_ref().map(|set| StatefulSetState {
                owner: Some(self.desired.uid.clone()),
                follows_record: follows(set),
                nudged: self.now,
                ..StatefulSetState::default()
            }),
            seed: self.seeded.as_ref().map(|(seeded, _)| TaskProgress::Done(seeded.clone())),
            upgrade_backup: self.has_backup.then_some(TaskProgress::Done(())),
            down_since: self.down_since.clone(),
            unavailable_since: self.unavailable_since,
            refusal: self.refusal.clone(),
            replacements_are_full: self.replacements_are_full,
            ..ObservedState::default()
        };
        for (ordinal, pod) in &mut observed.pods {
            pod.has_process = self.pods.get(ordinal).is_some_and(|process| process.container.is_some());
            pod.trouble =
                (unresponsive == Some(*ordinal)).then(|| Trouble { reason: "Crashing", message: String::new() });
        }
        if queries::needs_live_claims(&observed, &self.desired.uid) {
            observed.live_claims = LiveClaims::None;
        }
        let recorded = observed.record.as_ref().and_then(|record| record.cluster.as_ref());
        let Some(cluster) = self.cluster.as_ref().filter(|it| !self.is_blind && recorded == Some(&it.seeded)) else {
            return Ok(observed);
        };

        let has_quorum = self.has_quorum();
        for (ordinal, pod) in &mut observed.pods {
            let is_asked = pod.running
                && pod.incarnation.as_ref() == Some(&cluster.seeded.incarnation)
                && unresponsive != Some(*ordinal)
                && !self.node_is_dead(*ordinal);
            let process = self.pods.get(ordinal).filter(|process| is_asked && process.pod.uid == pod.uid);
            let Some((process, container)) = process.and_then(|it| Some((it, it.container.as_ref()?))) else {
                continue;
            };
            let mut data = self.volumes.get(ordinal).into_iter().flat_map(|volume| &volume.data);
            let agent = Some(AgentState {
                pod_uid: process.pod.uid.clone(),
                engine_image: container.image.clone(),
                activity: process.activity.clone(),
                has_data: data
                    .any(|data| data.incarnation == cluster.seeded.incarnation && data.content != Content::SetAside),
                other_data: Some(self.other_data(*ordinal)),
                stopping: process.pod.deleted_by.is_some(),
                ..AgentState::default()
            });
            let status = cluster.members.get(ordinal).filter(|_| self.is_up(*ordinal)).map(|peer| EndpointStatus {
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
            answers::accept(pod, cluster.seeded.cluster_id, Answers { agent, etcd: status.ok_or_else(String::new) });
        }
        if let Some(&(responding_member, _)) = answers::responders(&observed.pods).first() {
            let addresses = self.desired.names.addresses();
            let entry = |(ordinal, peer): (&Ordinal, &Peer)| MemberEntry {
                id: peer.id,
                name: String::new(),
                peer_url: addresses.peer_url(*ordinal),
                learner: peer.learner,
            };
            let leader = cluster.leader.and_then(|leader| cluster.members.get(&leader)).map(|peer| peer.id);
            let list = cluster.members.iter().map(entry).collect();
            observed.quorum = Some(answers::confirm(addresses, &mut observed.pods, (responding_member, leader), list));
        }
        let current = observed.pods.iter().filter(|(_, pod)| pod.engine.as_ref().is_some_and(|status| status.current));
        observed.hashes =
            current.map(|(ordinal, _)| (*ordinal, KvHash { revision: 0, compacted: 0, sum: 0 })).collect();
        Ok(observed)
    }

    /// Returns whether the step succeeded.
    fn take_checked(&mut self, step: &Step, faults: Faults) -> Checked<bool> {
        if matches!(step, Step::CopyRecord { .. } | Step::EmitEvent(_) | Step::SetServing { .. }) {
            return self.take(step);
        }
        let has_full_copy = |model: &Self| {
            let acknowledged = model.cluster.as_ref().map(|cluster| cluster.acknowledged);
            Ordinal::all()
                .any(|ordinal| model.intact_data(ordinal).is_some_and(|data| Some(data.writes) == acknowledged))
        };
        let staying = |model: &Self| model.voters().filter(|ordinal| model.stays_up(*ordinal)).count();
        let (voters, stayed, had_full_copy) = (self.voters().count(), staying(self), has_full_copy(self));

        match step {
            Step::DeleteClaim { ordinal, .. } => {
                self.volumes[ordinal].data.iter().try_for_each(|data| self.check_spare(data))?
            }
            Step::DeletePod { ordinal, uid, .. }
                if self.has_last_copy_open(*ordinal) && self.pods[ordinal].pod.uid == *uid =>
            {
                return Err(format!("{NO_PROOF}: the last survivor was stopped"));
            }
            _ => {}
        }
        let succeeded = self.take(step)?;
        // A member that answers neither its kubelet nor the operator cannot be distinguished from one that is down.
        let is_silent = |ordinal: &Ordinal| {
            faults.unresponsive == Some(*ordinal) && self.pods.get(ordinal).is_some_and(|it| !it.pod.ready)
        };
        let seemed_down = matches!(step, Step::DeletePod { ordinal, .. } if is_silent(ordinal));
        let stops_a_voter = !seemed_down && staying(self) < stayed && self.voters().count() == voters;
        if had_full_copy && !has_full_copy(self) {
            Err("the last copy of an acknowledged write is gone".into())
        } else if stops_a_voter && stayed < voters {
            Err("a healthy member was stopped while another was down".into())
        } else if voters >= 3 && stayed > voters / 2 && !self.is_majority(|ordinal| self.stays_up(ordinal)) {
            Err("the quorum is lost".into())
        } else {
            Ok(succeeded)
        }
    }

    fn take(&mut self, step: &Step) -> Checked<bool> {
        let now = self.now;
        match step {
            Step::Begin(_) if !self.volumes.is_empty() => return Err("a database began beside existing claims".into()),
            Step::Begin(record) => {
                (self.record, self.cluster) = (Some(*record.clone()), None);
            }
            Step::Record(record) | Step::BeginReplacement(record) => self.write(record)?,
            Step::CopyRecord { ordinal, .. } => {
                let volume = self.volumes.get_mut(ordinal).unwrap();
                (volume.copy, volume.claim.record_copy_serial) =
                    (self.record.clone(), self.record.as_ref().map(|it| it.serial));
            }
            Step::CreateClaim(ordinal) => {
                self.create_claim(*ordinal);
                return self.take(&Step::CopyRecord {
                    ordinal: *ordinal,
                    uid: String::new(),
                    owner: OwnerChange::default(),
                });
            }
            Step::DeleteClaim { ordinal, .. }
                if self.cluster.as_ref().is_some_and(|it| it.members.contains_key(ordinal)) =>
            {
                return Err("a member's claim was deleted".into());
            }
            Step::DeleteClaim { ordinal, .. } => self.volumes.get_mut(ordinal).unwrap().claim.deleting = true,
            Step::DeletePod { ordinal, uid, .. }
            | Step::SetImage { ordinal, uid, .. }
            | Step::SetServing { ordinal, uid, .. }
            | Step::Discard { ordinal, uid, .. }
                if self.pods.get(ordinal).is_none_or(|process| process.pod.uid != *uid) =>
            {
                return Ok(matches!(step, Step::DeletePod { .. }));
            }
            Step::DeletePod { ordinal, force: true, .. } => drop(self.pods.remove(ordinal)),
            Step::DeletePod { ordinal, .. } => self.delete_pod(*ordinal),
            Step::SetImage { ordinal, to, .. } => {
                let process = self.pods.get_mut(ordinal).unwrap();
                (process.engine, process.pod.image) = (to.clone(), to.image.clone());
                (process.pod.moved, process.pod.changed) = (now, now);
            }
            Step::SetServing { ordinal, serving, .. } => {
                self.pods.get_mut(ordinal).unwrap().pod.drained = (!serving).then_some(now)
            }
            Step::Discard { ordinal, names, .. } => self.pods.get_mut(ordinal).unwrap().pod.discards.clone_from(names),
            Step::TakeBackup { .. } => self.has_backup = true,
            Step::EtcdCall(via, request) => return self.call_etcd(*via, request),
            Step::ResizeClaim { .. }
            | Step::RefreshCertificates { .. }
            | Step::AllowEviction { .. }
            | Step::RecreateStatefulSet { .. }
            | Step::LabelClaim { .. }
            | Step::ResyncStatefulSet { .. }
            | Step::RetrySeed
            | Step::EmitEvent(_) => {}
        }
        Ok(true)
    }

    fn write(&mut self, record: &Record) -> Checked {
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
                self.start_cluster(Ordinal::FIRST, seeded, record.engine.version.minor);
                self.seeded = None;
            }
            _ => {}
        }
        // The seed Job is named after the etcd release, so changing the release starts a new Job.
        self.seeded.take_if(|_| self.record.as_ref().is_none_or(|old| old.engine != record.engine));
        (self.record, self.damaged_record) = (Some(record.clone()), None);
        Ok(())
    }

    fn call_etcd(&mut self, via: Ordinal, request: &AdminCall) -> Checked<bool> {
        if matches!(request, AdminCall::AddLearner { .. } | AdminCall::Remove(_)) {
            let since = self.refusal.take().map_or(self.now, |earlier| earlier.since);
            if self.refusing.contains(&via) {
                self.refusal = Some(Refusal { by: via, cause: "unhealthy cluster".into(), since });
                return Ok(false);
            }
        }
        let ordinal_of = |id: &MemberId| {
            Ordinal::all()
                .find(|ordinal| self.cluster.iter().any(|it| it.members.get(ordinal).is_some_and(|it| it.id == *id)))
        };
        let target = match request {
            AdminCall::AddLearner { peer_url } => self.desired.names.addresses().ordinal_of_peer(peer_url),
            AdminCall::Promote(id) | AdminCall::Remove(id) | AdminCall::MoveLeader(id) => ordinal_of(id),
            AdminCall::Compact { .. }
            | AdminCall::Defragment
            | AdminCall::SnapshotLog
            | AdminCall::DisarmSpaceAlarms
            | AdminCall::DisarmCorruptionAlarms => return Ok(true),
        };
        let Some(ordinal) = target else { return Ok(false) };
        if matches!(request, AdminCall::Remove(_)) && ordinal.0 < self.desired.replicas {
            self.justify_replacement(ordinal)?;
        }
        let (id, is_up, all_are_up) =
            (MemberId(self.new_id()), self.is_up(ordinal), self.voters().all(|ordinal| self.is_up(ordinal)));
        let cluster = self.cluster.as_mut().unwrap();
        match request {
            AdminCall::AddLearner { .. } if cluster.members.values().any(|peer| peer.learner) => {
                return Err("two members joined at once".into());
            }
            AdminCall::AddLearner { .. } if all_are_up => {
                cluster.members.insert(ordinal, Peer { id, learner: true, has_started: false, last_up: self.now });
            }
            AdminCall::Promote(_) if is_up => cluster.members.get_mut(&ordinal).unwrap().learner = false,
            AdminCall::MoveLeader(_) if is_up => cluster.leader = Some(ordinal),
            AdminCall::Remove(_) => {
                cluster.members.remove(&ordinal);
            }
            _ => return Ok(false),
        }
        Ok(true)
    }

    fn justify_replacement(&self, ordinal: Ordinal) -> Checked {
        let peer = self.cluster.as_ref().unwrap().members[&ordinal];
        let crashes = self.pods.get(&ordinal).is_some_and(|it| it.has_bad_flag || it.engine.version.patch == 99);
        if self.intact_data(ordinal).is_none() {
            Ok(())
        } else if self.now < peer.last_up + REPLACE_AFTER {
            Err("a member was replaced after a brief outage".into())
        } else if crashes && !self.node_is_dead(ordinal) {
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
