//! A small model of Kubernetes, the agents and etcd. It lacks etcd's own checks on changes of membership, so that
//! ours are what is tested.

use std::{
    collections::{BTreeMap, BTreeSet},
    time::Duration,
};

use chronosdb_api::values::Size;
use chronosdb_etcd::{ClusterId, Incarnation, MemberId, volume::Content};
use chronosdb_protocol::{Ordinal, agent_state::Activity, jobs::seed::SeededCluster};
use operator_core::{Key, Time};

use crate::{
    config::catalog::Engine,
    lifecycle::{
        desired::{DesiredState, WindowState},
        observed::{Claim, Pod, Refusal},
    },
    removable_guards::Guard,
    state::{
        names::Names,
        record::{Record, Settings, encoding::ParsedRecord},
    },
};

const TICK: Duration = Duration::from_secs(3);
pub const REPLACE_AFTER: Duration = Duration::from_secs(1800);
const EVICT_AFTER: Duration = Duration::from_secs(300);
/// The last version crashes.
pub const VERSIONS: [&str; 4] = ["3.4.23", "3.5.16", "3.5.30", "3.5.99"];
/// A member with this flag crashes.
pub const BAD_FLAG: &str = "--bad";

#[derive(Clone)]
pub struct Model {
    pub now: Time,
    pub desired: DesiredState,
    pub record: Option<Record>,
    /// What the ConfigMap holds, if that is not a valid record.
    pub damaged_record: Option<ParsedRecord>,
    /// Somebody has made the record name another cluster, or none.
    pub is_record_forged: bool,
    /// The incarnations that the user has given up.
    pub given_up: BTreeSet<Incarnation>,
    /// The invariant that an agent has broken.
    pub broken: Option<String>,
    /// The record that the StatefulSet was rendered from, and whether its controller has seen it.
    pub set: Option<(Record, bool)>,
    pub volumes: BTreeMap<Ordinal, Volume>,
    pub pods: BTreeMap<Ordinal, Process>,
    pub cluster: Option<Cluster>,
    /// The result of the seed Job, and the claim that it is on.
    pub seeded: Option<(SeededCluster, String)>,
    pub has_backup: bool,
    /// The operator cannot reach any pod.
    pub is_blind: bool,
    /// The members that count a peer as disconnected, and so refuse to add or remove one.
    pub refusing: BTreeSet<Ordinal>,
    pub refusal: Option<Refusal>,
    pub replacements_are_full: bool,
    pub down_since: BTreeMap<Ordinal, Time>,
    pub unavailable_since: Option<Time>,
    /// The pods as the operator's cache had them after its last write.
    pub cached_pods: BTreeMap<Ordinal, Pod>,
    ids: u64,
}

#[derive(Clone)]
pub struct Volume {
    pub claim: Claim,
    pub copy: Option<Record>,
    pub data: Vec<Data>,
    /// What a volume snapshot holds.
    pub earlier: Option<Vec<Data>>,
    pub node_is_dead: bool,
}

#[derive(Clone)]
pub struct Data {
    pub incarnation: Incarnation,
    pub member: MemberId,
    pub writes: u64,
    pub is_damaged: bool,
    pub content: Content,
}

#[derive(Clone)]
pub struct Process {
    pub pod: Pod,
    /// What the pod's spec asks for, and what its container runs.
    pub engine: Engine,
    pub container: Option<Engine>,
    pub has_bad_flag: bool,
    pub activity: Activity,
    /// The member ID of its etcd, while that runs.
    pub member: Option<MemberId>,
    /// How many writes its etcd has in its open files.
    pub writes: u64,
    pub replaced: Vec<Incarnation>,
}

#[derive(Clone)]
pub struct Cluster {
    pub seeded: SeededCluster,
    pub members: BTreeMap<Ordinal, Peer>,
    pub leader: Option<Ordinal>,
    pub acknowledged: u64,
    /// The minor version that etcd has committed to.
    pub minor: u32,
}

#[derive(Clone, Copy)]
pub struct Peer {
    pub id: MemberId,
    pub learner: bool,
    pub has_started: bool,
    pub last_up: Time,
}

pub fn engine(version: &str) -> Engine {
    Engine { name: version.into(), version: version.parse().unwrap(), image: version.into(), repository: None }
}

impl Model {
    pub fn new(replicas: u8) -> Self {
        let desired = DesiredState {
            names: Names(Key::new("ns", "db")),
            uid: "first".into(),
            generation: 1,
            replicas,
            paused: false,
            hibernated: false,
            external: None,
            restores_first: false,
            engine: Ok(engine(VERSIONS[0])),
            agent_image: "agent".into(),
            settings: Settings { quota_bytes: 1 << 30, compact_after_seconds: Some(1), ..Settings::default() },
            volume_size: Size::gibibytes(0),
            volume_class: None,
            owns_volumes: false,
            discard: Vec::new(),
            backup_first: true,
            member_timeout: Duration::from_secs(60),
            replace_after: Some(REPLACE_AFTER),
            window: WindowState::Open,
            certificate_is_ending: false,
        };
        Self {
            now: Time::default(),
            desired,
            record: None,
            damaged_record: None,
            is_record_forged: false,
            given_up: BTreeSet::new(),
            broken: None,
            set: None,
            volumes: BTreeMap::new(),
            pods: BTreeMap::new(),
            cluster: None,
            seeded: None,
            has_backup: false,
            is_blind: false,
            refusing: BTreeSet::new(),
            refusal: None,
            replacements_are_full: false,
            down_since: BTreeMap::new(),
            unavailable_since: None,
            cached_pods: BTreeMap::new(),
            ids: 0,
        }
    }

    pub fn new_id(&mut self) -> u64 {
        self.ids += 1;
        self.ids
    }

    pub fn create_claim(&mut self, ordinal: Ordinal) {
        let claim = Claim { uid: self.new_id().to_string(), created: self.now, ..Claim::default() };
        self.volumes.entry(ordinal).or_insert(Volume {
            claim,
            copy: None,
            data: Vec::new(),
            earlier: None,
            node_is_dead: false,
        });
    }

    /// What a seed Job does.
    pub fn seed(&mut self, ordinal: Ordinal) -> Option<SeededCluster> {
        let id = self.new_id();
        let incarnation: Incarnation = format!("{id}-aaaaaa").parse().unwrap();
        let data = Data {
            incarnation: incarnation.clone(),
            member: MemberId(id),
            writes: 0,
            is_damaged: false,
            content: Content::Unused { serial: 0 },
        };
        let volume = self.volumes.get_mut(&ordinal).filter(|volume| !volume.claim.deleting && !volume.node_is_dead)?;
        volume.data.push(data);
        volume.claim.bound = true;
        Some(SeededCluster { incarnation, cluster_id: ClusterId(id), member_id: MemberId(id), revision: 0 })
    }

    pub fn start_cluster(&mut self, ordinal: Ordinal, seeded: &SeededCluster, minor: u32) {
        let initial_member = Peer { id: seeded.member_id, learner: false, has_started: true, last_up: self.now };
        let members = [(ordinal, initial_member)].into();
        self.cluster = Some(Cluster { seeded: seeded.clone(), members, leader: None, acknowledged: 0, minor });
    }

    pub fn delete_pod(&mut self, ordinal: Ordinal) {
        if let Some(process) = self.pods.get_mut(&ordinal) {
            process.pod.deleted_by.get_or_insert(self.now + Duration::from_secs(30));
        }
    }

    pub fn node_is_dead(&self, ordinal: Ordinal) -> bool {
        self.volumes.get(&ordinal).is_some_and(|volume| volume.node_is_dead)
    }

    pub fn voters(&self) -> impl Iterator<Item = Ordinal> + Clone {
        self.cluster.iter().flat_map(|it| &it.members).filter(|(_, peer)| !peer.learner).map(|(ordinal, _)| *ordinal)
    }

    pub fn is_up(&self, ordinal: Ordinal) -> bool {
        let peer = self.cluster.as_ref().and_then(|cluster| cluster.members.get(&ordinal));
        peer.zip(self.pods.get(&ordinal)).is_some_and(|(peer, it)| it.member == Some(peer.id))
            && !self.node_is_dead(ordinal)
    }

    /// Up, and not about to stop.
    pub fn stays_up(&self, ordinal: Ordinal) -> bool {
        let stays = |it: &Process| it.pod.deleted_by.is_none() && it.container.as_ref() == Some(&it.engine);
        self.is_up(ordinal) && self.pods.get(&ordinal).is_some_and(stays)
    }

    pub fn is_majority(&self, counts: impl Fn(Ordinal) -> bool) -> bool {
        self.voters().filter(|ordinal| counts(*ordinal)).count() > self.voters().count() / 2
    }

    pub fn has_quorum(&self) -> bool {
        self.is_majority(|ordinal| self.is_up(ordinal))
    }

    /// The member's data, if it is intact and its claim is not being deleted.
    pub fn intact_data(&self, ordinal: Ordinal) -> Option<&Data> {
        let id = self.cluster.as_ref()?.members.get(&ordinal)?.id;
        let volume = self.volumes.get(&ordinal).filter(|volume| !volume.claim.deleting)?;
        volume.data.iter().find(|data| data.member == id && !data.is_damaged && data.content != Content::SetAside)
    }

    /// Lets everything but the operator take one step.
    pub fn tick(&mut self) {
        self.now += TICK;
        self.run_kubelets();
        self.volumes
            .retain(|ordinal, it| !it.claim.deleting || self.pods.get(ordinal).is_some_and(|it| it.pod.node.is_some()));
        self.run_stateful_set();
        let had_quorum = self.has_quorum();
        for ordinal in self.pods.keys().copied().collect::<Vec<_>>() {
            self.run_agent(ordinal, had_quorum);
        }
        self.run_raft();

        let claim = self.volumes.get(&Ordinal::FIRST).map(|volume| volume.claim.uid.clone());
        self.seeded.take_if(|(_, uid)| Some(&*uid) != claim.as_ref());
        let is_used = |(ordinal, it): (&Ordinal, &Volume)| {
            *ordinal != Ordinal::FIRST || it.data.iter().any(|it| it.content == Content::Data)
        };
        if self.seeded.is_none()
            && (!self.volumes.iter().any(is_used) || Guard::Record.is_removed())
            && self.record.as_ref().is_some_and(|it| it.cluster.is_none() && it.engine.version.patch != 99)
        {
            self.seeded = self.seed(Ordinal::FIRST).zip(claim);
        }
    }

    fn run_stateful_set(&mut self) {
        let Some((record, _)) = self.set.take() else { return };
        for ordinal in Ordinal::all() {
            if ordinal.0 >= record.pod_count() {
                self.delete_pod(ordinal);
            } else if !self.pods.contains_key(&ordinal) {
                self.create_claim(ordinal);
                let pod = Pod {
                    uid: self.new_id().to_string(),
                    created: self.now,
                    moved: self.now,
                    changed: self.now,
                    incarnation: record.cluster.as_ref().map(|cluster| cluster.incarnation.clone()),
                    revision: record.revision.clone(),
                    image: record.engine.image.clone(),
                    agent_image: record.agent_image.clone(),
                    ..Pod::default()
                };
                let has_bad_flag = record.settings.extra_flags.iter().any(|flag| flag == BAD_FLAG);
                let (engine, activity) = (record.engine.clone(), Activity::Starting);
                self.pods.insert(
                    ordinal,
                    Process {
                        pod,
                        engine,
                        container: None,
                        has_bad_flag,
                        activity,
                        member: None,
                        writes: 0,
                        replaced: record.replaced.clone(),
                    },
                );
            }
        }
        self.set = Some((record, true));
    }

    fn run_kubelets(&mut self) {
        let (volumes, now) = (&mut self.volumes, self.now);
        self.pods.retain(|ordinal, process| {
            let pod = &mut process.pod;
            match volumes.get_mut(ordinal) {
                Some(volume) if volume.node_is_dead && pod.node.is_some() => {
                    let is_evicted = !pod.ready && now >= pod.changed + EVICT_AFTER;
                    pod.deleted_by = pod.deleted_by.or(is_evicted.then(|| now + Duration::from_secs(30)));
                }
                _ if pod.deleted_by.is_some() => return false,
                Some(volume) if pod.node.is_none() && !volume.claim.deleting && !volume.node_is_dead => {
                    (pod.node, pod.running, volume.claim.bound) = (Some(String::new()), true, true);
                    process.container = Some(process.engine.clone());
                }
                _ if pod.running && process.container.as_ref() != Some(&process.engine) => {
                    (process.member, pod.has_been_ready) = (None, false);
                    process.container = process.container.is_none().then(|| process.engine.clone());
                }
                _ => {}
            }
            true
        });
    }

    pub fn run_agent(&mut self, ordinal: Ordinal, has_quorum: bool) {
        self.clean_up_volume(ordinal, has_quorum);
        let (Some(process), Some(volume), Some(cluster)) =
            (self.pods.get_mut(&ordinal), self.volumes.get_mut(&ordinal), &mut self.cluster)
        else {
            return;
        };
        let Some(version) = process.container.as_ref().filter(|_| !volume.node_is_dead).map(|it| it.version) else {
            return;
        };
        let incarnation = process.pod.incarnation.as_ref();
        let is_ours = incarnation == Some(&cluster.seeded.incarnation);
        let peer = cluster.members.get_mut(&ordinal).filter(|_| is_ours);
        let data = volume
            .data
            .iter_mut()
            .find(|data| Some(&data.incarnation) == incarnation && data.content != Content::SetAside);
        let crashes = process.has_bad_flag || version.patch == 99 || (is_ours && version.minor < cluster.minor);
        let damaged = || Activity::Damaged { cause: String::new() };

        let was = process.member.take();
        process.activity = match (data, peer) {
            // The files were deleted while etcd was running.
            (None, Some(peer)) if was == Some(peer.id) => {
                process.member = was;
                damaged()
            }
            (None, Some(peer)) if has_quorum && peer.has_started => Activity::Lost { member: peer.id },
            (None, Some(_)) if has_quorum && crashes => Activity::Crashing { cause: String::new() },
            (None, Some(peer)) if has_quorum => {
                peer.has_started = true;
                let incarnation = cluster.seeded.incarnation.clone();
                volume.data.push(Data {
                    incarnation,
                    member: peer.id,
                    writes: 0,
                    is_damaged: false,
                    content: Content::Data,
                });
                process.member = Some(peer.id);
                Activity::Running
            }
            (None, _) => Activity::Empty,
            (Some(_), _) if crashes => Activity::Crashing { cause: String::new() },
            (Some(data), peer)
                if data.is_damaged || (is_ours && peer.as_ref().is_none_or(|it| it.id != data.member)) =>
            {
                damaged()
            }
            (Some(data), _) => {
                (process.member, data.content) = (Some(data.member), Content::Data);
                Activity::Running
            }
        };
    }

    fn run_raft(&mut self) {
        let has_quorum = self.has_quorum();
        let up: Vec<Ordinal> = Ordinal::all().filter(|ordinal| self.is_up(*ordinal)).collect();
        let Some(cluster) = &mut self.cluster else { return };
        let votes = |ordinal: &Ordinal| has_quorum && up.contains(ordinal) && !cluster.members[ordinal].learner;
        cluster.leader = cluster.leader.filter(votes).or(up.iter().copied().rfind(votes));
        for (ordinal, process) in &mut self.pods {
            if process.pod.ready != votes(ordinal) {
                (process.pod.ready, process.pod.changed) = (votes(ordinal), self.now);
            }
            process.pod.has_been_ready |= process.pod.ready;
        }
        if !has_quorum {
            return;
        }
        cluster.acknowledged += 1;
        for (ordinal, peer) in cluster.members.iter_mut().filter(|(ordinal, _)| up.contains(ordinal)) {
            peer.last_up = self.now;
            self.pods.entry(*ordinal).and_modify(|process| process.writes = cluster.acknowledged);
            let data = self.volumes.get_mut(ordinal).into_iter().flat_map(|volume| &mut volume.data);
            data.filter(|data| data.member == peer.id).for_each(|data| data.writes = cluster.acknowledged);
        }
        if up.len() == cluster.members.len() {
            let minors = up.iter().filter_map(|ordinal| Some(self.pods[ordinal].container.as_ref()?.version.minor));
            cluster.minor = cluster.minor.max(minors.min().unwrap_or(0));
        }
    }
}
