//! Decides on which volume a restore builds its data: the best at hand, or the one that the data comes from. Pure.

use std::{collections::BTreeMap, time::Duration};

use chrono::TimeDelta;
use k8s_openapi::api::batch::v1::Job;
use operator_core::{Child, Time};

use super::{
    jobs,
    plan::{Observed, Volume},
    source::Located,
    survivor::{self, Choice, Look},
};
use crate::{
    api::{restore::ChronosDBRestore, time_of},
    backup::subject::Subject,
    record::{Incarnation, SeedTarget, Slot},
    seed::{self, inspect::Finding},
    worker::{progress::Progress, runs::is_collected},
};

/// How long a volume whose member does not answer gets to show its data, when another has some.
const PATIENCE: TimeDelta = TimeDelta::seconds(90);

pub(super) enum Search {
    Found(SeedTarget),
    Underway { message: String, children: Vec<Child> },
    Failed(String),
}

pub(super) struct Searcher<'a> {
    pub restore: &'a ChronosDBRestore,
    pub subject: &'a Subject,
    pub observed: &'a Observed,
    /// When the restore took the lock.
    pub since: Time,
    pub now: Time,
    pub deadline: Duration,
}

impl Searcher<'_> {
    pub(super) fn search(&self, source: &Located) -> Search {
        let record = &self.subject.record;
        match source {
            Located::Stored { .. } => match self.best_at_hand() {
                Some((slot, volume)) => Search::Found(target(slot, volume, None, None)),
                None => Search::Underway { message: "waiting for a member's volume".into(), children: Vec::new() },
            },
            Located::SetAside(name) => {
                let copies = record.set_aside.iter().filter(|copy| copy.incarnation == *name);
                self.among(copies.map(|copy| copy.slot).collect(), Some(name), source)
            }
            Located::Survivor if record.cluster.is_none() => {
                self.among(self.observed.volumes.keys().copied().collect(), None, source)
            }
            Located::Survivor => self.among(
                Slot::all().filter(|slot| record.may_have_data(*slot)).collect(),
                record.incarnation(),
                source,
            ),
        }
    }

    /// First the volumes on a node that is known to be alive. The first release has chosen in the status alone.
    fn best_at_hand(&self) -> Option<(Slot, &Volume)> {
        let (names, chosen) =
            (self.subject.site.names(), self.restore.status.as_ref().and_then(|it| it.member.as_deref()));
        let volumes = self.observed.volumes.iter().map(|(slot, volume)| (*slot, volume));
        volumes.min_by_key(|(slot, volume)| (chosen != Some(&names.member(*slot).name), !volume.answers))
    }

    fn among(&self, slots: Vec<Slot>, incarnation: Option<&Incarnation>, source: &Located) -> Search {
        let (names, record) = (self.subject.site.names(), &self.subject.record);
        let (mut looks, mut children) = (BTreeMap::new(), Vec::new());
        for slot in slots {
            let (look, job) = self.look(slot, incarnation);
            looks.insert(slot, look);
            children.extend(job);
        }
        let waiting = |children| {
            let awaited = |(slot, look): (&Slot, &Look)| match look {
                Look::Waiting(cause) => Some(format!("{} ({cause})", names.member(*slot).name)),
                // Its member answers, so it is waited for, whatever keeps its Job from starting.
                Look::Underway => Some(match self.observed.inspections.get(slot).map(|job| self.progress(job)) {
                    Some(Progress::Waiting(cause)) => format!("{} ({cause})", names.member(*slot).name),
                    _ => names.member(*slot).name.to_string(),
                }),
                Look::Found(_) | Look::Nothing(_) => None,
            };
            let all: Vec<_> = looks.iter().filter_map(awaited).collect();
            Search::Underway { message: format!("looking at the volumes of {}", all.join(", ")), children }
        };
        let missing = || match source {
            Located::Survivor if record.cluster.is_some() => {
                let mut voters = looks.clone();
                voters.retain(|slot, _| record.members.get(slot).is_some_and(|seat| !seat.learner));
                survivor::may_be_missing(&names, &voters)
            }
            // It is no longer known which members that data had, nor so how many make a majority.
            Located::SetAside(_) => survivor::unread(&names, &looks, 1),
            _ => Some("writes that only members without a volume had, if there were any".into()),
        };
        let running = self.best_at_hand().filter(|(_, volume)| volume.answers && *source == Located::Survivor);
        let is_any_unreached = looks.values().any(|look| matches!(look, Look::Waiting(_)));
        // A Job that was made anew gets its time again.
        let created = self.observed.inspections.values().filter_map(|job| job.metadata.creation_timestamp.as_ref());
        let since = created.map(time_of).fold(self.since, Time::max);
        match (survivor::choose(&looks, self.now - since < PATIENCE), running, is_any_unreached) {
            (Choice::Take(slot, finding), ..) => match self.observed.volumes.get(&slot) {
                Some(volume) => Search::Found(target(slot, volume, Some(finding), missing())),
                None => waiting(children),
            },
            // A running member may still have the data open.
            (Choice::Nothing, Some((slot, volume)), false) => Search::Found(target(slot, volume, None, missing())),
            (Choice::Wait, ..) | (Choice::Nothing, _, true) => waiting(children),
            (Choice::Nothing, None, false) => {
                let cause = |(slot, look): (&Slot, &Look)| match look {
                    Look::Nothing(cause) => Some(format!("{}: {cause}", names.member(*slot).name)),
                    _ => None,
                };
                let causes: Vec<_> = looks.iter().filter_map(cause).collect();
                Search::Failed(format!("no volume has that data ({}); restore a backup", causes.join("; ")))
            }
        }
    }

    fn progress(&self, job: &Job) -> Progress<Option<Finding>> {
        self.observed.pod_refusals.progress(job, &self.observed.pods)
    }

    /// What is known of a volume, and the Job that should exist for it.
    fn look(&self, slot: Slot, incarnation: Option<&Incarnation>) -> (Look, Option<Child>) {
        let Some(volume) = self.observed.volumes.get(&slot).filter(|volume| volume.is_bound) else {
            return (Look::Nothing("its volume is gone".into()), None);
        };
        let (found, name) = (self.observed.inspections.get(&slot), jobs::inspection_name(self.restore, slot));
        let waiting = |cause| if volume.answers { Look::Underway } else { Look::Waiting(cause) };
        let is_outdated = |is_at_work| found.is_some_and(|job| self.subject.has_outdated(job, None, is_at_work));
        let look = match found.map(|job| self.progress(job)) {
            None => waiting("its Job is starting".into()),
            Some(Progress::Lost) => return (Look::Underway, None),
            Some(Progress::Waiting(cause)) if is_outdated(false) => return (waiting(cause), None),
            Some(Progress::Running { .. }) if is_outdated(true) => return (Look::Underway, None),
            Some(Progress::Waiting(cause)) => waiting(cause),
            Some(Progress::Running { .. }) => Look::Underway,
            Some(Progress::Done(Some(finding))) => Look::Found(finding),
            Some(Progress::Done(None)) => Look::Nothing("its volume is empty".into()),
            Some(Progress::Failed { cause, .. }) => Look::Nothing(format!("its data cannot be opened: {cause}")),
        };
        let job = || seed::inspect_job(&self.subject.site, &name, &volume.placing, incarnation.cloned(), self.deadline);
        (look, (!found.is_some_and(is_collected)).then(|| Child::new(&self.subject.stamp(job(), None)).once()))
    }
}

fn target(slot: Slot, volume: &Volume, finding: Option<&Finding>, may_be_missing: Option<String>) -> SeedTarget {
    SeedTarget {
        slot,
        claim: volume.claim.clone(),
        directory: finding.map(|it| it.incarnation.clone()),
        may_be_missing,
    }
}
