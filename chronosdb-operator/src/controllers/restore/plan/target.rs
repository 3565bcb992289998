//! Decides on which volume a restore builds its data: the best at hand, or the one that the data comes from. Pure.

use std::{collections::BTreeMap, time::Duration};

use chrono::TimeDelta;
use chronosdb_api::{ChronosDBRestore, time_of};
use chronosdb_etcd::Incarnation;
use chronosdb_protocol::{
    Ordinal,
    jobs::inspect::{InspectArgs, InspectResult},
};
use k8s_openapi::api::batch::v1::Job;
use operator_core::{Child, Time};

use super::survivor::{self, Choice, VolumeState};
use crate::{
    controllers::{
        restore::{
            observe::{Observed, Volume},
            source::ResolvedSource,
        },
        shared::{database_info::DatabaseInfo, job_cache::is_collected, job_progress::JobProgress},
    },
    render::jobs::seed,
    state::{job_names, record::RestoreTarget},
};

/// How long a volume whose member does not answer gets to show its data, when another has some.
const PATIENCE: TimeDelta = TimeDelta::seconds(90);

pub enum Search {
    Found(RestoreTarget),
    Underway { message: String, children: Vec<Child> },
    Failed(String),
}

pub struct VolumeChooser<'a> {
    pub restore: &'a ChronosDBRestore,
    pub info: &'a DatabaseInfo,
    pub observed: &'a Observed,
    /// When the restore took the lock.
    pub since: Time,
    pub now: Time,
    pub deadline: Duration,
}

impl VolumeChooser<'_> {
    pub fn search(&self, source: &ResolvedSource) -> Search {
        let record = &self.info.record;
        match source {
            ResolvedSource::Stored { .. } => match self.best_at_hand() {
                Some((ordinal, volume)) => Search::Found(target(ordinal, volume, None, None)),
                None => Search::Underway { message: "waiting for a member's volume".into(), children: Vec::new() },
            },
            ResolvedSource::SetAside(name) => {
                let copies = record.set_aside.iter().filter(|copy| copy.incarnation == *name);
                self.among(copies.map(|copy| copy.ordinal).collect(), Some(name), source)
            }
            ResolvedSource::Survivor if record.cluster.is_none() => {
                self.among(self.observed.volumes.keys().copied().collect(), None, source)
            }
            ResolvedSource::Survivor => self.among(
                Ordinal::all().filter(|ordinal| record.may_have_data(*ordinal)).collect(),
                record.incarnation(),
                source,
            ),
        }
    }

    /// First the volumes on a node that is known to be alive. The first release has chosen in the status alone.
    fn best_at_hand(&self) -> Option<(Ordinal, &Volume)> {
        let (names, chosen) =
            (self.info.pod_config.names(), self.restore.status.as_ref().and_then(|it| it.member.as_deref()));
        let volumes = self.observed.volumes.iter().map(|(ordinal, volume)| (*ordinal, volume));
        volumes.min_by_key(|(ordinal, volume)| (chosen != Some(&names.member(*ordinal).name), !volume.answers))
    }

    fn among(&self, ordinals: Vec<Ordinal>, incarnation: Option<&Incarnation>, source: &ResolvedSource) -> Search {
        let (names, record) = (self.info.pod_config.names(), &self.info.record);
        let (mut looks, mut children) = (BTreeMap::new(), Vec::new());
        for ordinal in ordinals {
            let (look, job) = self.look(ordinal, incarnation);
            looks.insert(ordinal, look);
            children.extend(job);
        }
        let waiting = |children| {
            let awaited = |(ordinal, look): (&Ordinal, &VolumeState)| match look {
                VolumeState::Waiting(cause) => Some(format!("{} ({cause})", names.member(*ordinal).name)),
                // Its member answers, so it is waited for, whatever keeps its Job from starting.
                VolumeState::Underway => {
                    Some(match self.observed.inspections.get(ordinal).map(|job| self.progress(job)) {
                        Some(JobProgress::Waiting(cause)) => format!("{} ({cause})", names.member(*ordinal).name),
                        _ => names.member(*ordinal).name.to_string(),
                    })
                }
                VolumeState::Found(_) | VolumeState::Nothing(_) => None,
            };
            let all: Vec<_> = looks.iter().filter_map(awaited).collect();
            Search::Underway { message: format!("looking at the volumes of {}", all.join(", ")), children }
        };
        let missing = || match source {
            ResolvedSource::Survivor if record.cluster.is_some() => {
                let mut voters = looks.clone();
                voters.retain(|ordinal, _| record.members.get(ordinal).is_some_and(|recorded| !recorded.learner));
                survivor::may_be_missing(&names, &voters)
            }
            // It is no longer known which members that data had, nor so how many make a majority.
            ResolvedSource::SetAside(_) => survivor::unread(&names, &looks, 1),
            _ => Some("writes that only members without a volume had, if there were any".into()),
        };
        let running = self.best_at_hand().filter(|(_, volume)| volume.answers && *source == ResolvedSource::Survivor);
        let is_any_unreached = looks.values().any(|look| matches!(look, VolumeState::Waiting(_)));
        // A Job that was made anew gets its time again.
        let created = self.observed.inspections.values().filter_map(|job| job.metadata.creation_timestamp.as_ref());
        let since = created.map(time_of).fold(self.since, Time::max);
        match (survivor::choose(&looks, self.now - since < PATIENCE), running, is_any_unreached) {
            (Choice::Take(ordinal, finding), ..) => match self.observed.volumes.get(&ordinal) {
                Some(volume) => Search::Found(target(ordinal, volume, Some(finding), missing())),
                None => waiting(children),
            },
            // A running member may still have the data open.
            (Choice::Nothing, Some((ordinal, volume)), false) => {
                Search::Found(target(ordinal, volume, None, missing()))
            }
            (Choice::Wait, ..) | (Choice::Nothing, _, true) => waiting(children),
            (Choice::Nothing, None, false) => {
                let cause = |(ordinal, look): (&Ordinal, &VolumeState)| match look {
                    VolumeState::Nothing(cause) => Some(format!("{}: {cause}", names.member(*ordinal).name)),
                    _ => None,
                };
                let causes: Vec<_> = looks.iter().filter_map(cause).collect();
                Search::Failed(format!("no volume has that data ({}); restore a backup", causes.join("; ")))
            }
        }
    }

    fn progress(&self, job: &Job) -> JobProgress<Option<InspectResult>> {
        self.observed.pod_rejections.progress::<InspectArgs>(job, &self.observed.pods)
    }

    /// What is known of a volume, and the Job that should exist for it.
    fn look(&self, ordinal: Ordinal, incarnation: Option<&Incarnation>) -> (VolumeState, Option<Child>) {
        let Some(volume) = self.observed.volumes.get(&ordinal).filter(|volume| volume.is_bound) else {
            return (VolumeState::Nothing("its volume is gone".into()), None);
        };
        let (found, name) =
            (self.observed.inspections.get(&ordinal), job_names::inspect_job_name(self.restore, ordinal));
        let waiting = |cause| if volume.answers { VolumeState::Underway } else { VolumeState::Waiting(cause) };
        let is_outdated = |is_active| found.is_some_and(|job| self.info.has_outdated(job, None, is_active));
        let look = match found.map(|job| self.progress(job)) {
            None => waiting("its Job is starting".into()),
            Some(JobProgress::Lost) => return (VolumeState::Underway, None),
            Some(JobProgress::Waiting(cause)) if is_outdated(false) => return (waiting(cause), None),
            Some(JobProgress::Running { .. }) if is_outdated(true) => return (VolumeState::Underway, None),
            Some(JobProgress::Waiting(cause)) => waiting(cause),
            Some(JobProgress::Running { .. }) => VolumeState::Underway,
            Some(JobProgress::Done(Some(finding))) => VolumeState::Found(finding),
            Some(JobProgress::Done(None)) => VolumeState::Nothing("its volume is empty".into()),
            Some(JobProgress::Failed { cause, .. }) => {
                VolumeState::Nothing(format!("its data cannot be opened: {cause}"))
            }
        };
        let job = || {
            seed::inspect_job(&self.info.pod_config, &name, &volume.seed_target, incarnation.cloned(), self.deadline)
        };
        (look, (!found.is_some_and(is_collected)).then(|| Child::new(&self.info.stamp(job(), None)).once()))
    }
}

fn target(
    ordinal: Ordinal,
    volume: &Volume,
    finding: Option<&InspectResult>,
    may_be_missing: Option<String>,
) -> RestoreTarget {
    RestoreTarget {
        ordinal,
        claim: volume.claim.clone(),
        directory: finding.map(|it| it.incarnation.clone()),
        may_be_missing,
    }
}
