//! What becomes of one ChronosDBRestore. Pure.
//!
//! Each phase is in the status before its steps are taken, and the commit leaves the restore's identity in the record.
//! So an operator that dies anywhere finds where it was, and a restore that is created again finds that it has run.

use std::{collections::BTreeMap, time::Duration};

use chrono::{SubsecRound, TimeDelta};
use k8s_openapi::api::{batch::v1::Job, core::v1::Pod};
use kube::ResourceExt;
use operator_core::{Child, Event, Health, Time, digest};

use super::{
    jobs,
    source::{Located, Unlocated, locate},
};
use crate::{
    api::{
        backup::{BackupPhase, ChronosDBBackup},
        restore::{ChronosDBRestore, RestorePhase, RestoreStatus},
        time_of,
    },
    backup::{
        brief::{self, Brief},
        subject::{ClaimState, Subject},
    },
    engine::remote::NO_DONOR,
    record::{Record, RestoreLock, Slot, StartCause},
    seed::{Placing, build::Report},
    store::manifest::Trigger,
    worker::{
        deadline::Deadline,
        progress::{Progress, obstacle, progress},
    },
};

const DEFAULT_TIMEOUT: Duration = Duration::from_hours(2);
/// For a backup that is applied together with its restore.
const BACKUP_APPEARS_WITHIN: Duration = Duration::from_secs(10);
/// How long the result of one restore gets to start before the next may replace it.
const START_TIME: TimeDelta = TimeDelta::minutes(3);
const REMEMBERED_RESTORES: usize = 200;

const HIBERNATED: &str = "a hibernated database cannot be saved first: wake it, or restore with backupFirst: false";
const PREPARING: &str = "fetching and checking the data";
const SAVING: &str = "saving the present data";
const STARTING: &str = "starting the database on the restored data";

#[derive(Default)]
pub struct Observed {
    pub subject: Option<Subject>,
    /// The backup that the source names.
    pub backup: Option<Brief>,
    /// The claim that the source is on. Looked at only before the seed Job is created, as is `placings`.
    pub claim: Option<ClaimState>,
    /// The volumes that could be seeded, best first.
    pub placings: Vec<Placing>,
    /// When each claim that is not being deleted was created.
    pub volumes: BTreeMap<Slot, Time>,
    pub seed: Option<Job>,
    /// The seed's and the volume server's.
    pub pods: Vec<Pod>,
    /// The backup of the data that is being replaced.
    pub saved: Option<Brief>,
}

#[derive(Debug, PartialEq)]
pub enum Step {
    /// Takes the lock, or commits.
    Record(Box<Record>),
    Request(Box<ChronosDBBackup>),
}

pub(super) type Plan = operator_core::Plan<Step, RestoreStatus>;

/// The name of the backup of the data that is being replaced.
pub(super) fn saved_name(restore: &ChronosDBRestore) -> String {
    jobs::name(restore, "before")
}

pub(super) fn plan(restore: &ChronosDBRestore, observed: &Observed, now: Time) -> Plan {
    let status = restore.status.clone().unwrap_or_default();
    if restore.phase().is_final() {
        return report(status).with_children(Vec::new());
    }
    let created = restore.metadata.creation_timestamp.as_ref().map_or(now, time_of);
    let deadline = Deadline::new(restore.spec.timeout.clone().unwrap_or(DEFAULT_TIMEOUT.into()), created, now);
    let run = Run { restore, status, observed, deadline, now: now.trunc_subsecs(0) };
    if let Some(subject) = observed.subject.as_ref().filter(|it| it.record.restored.contains(&run.identity())) {
        return run.after_commit(subject);
    }
    let mut plan = run.before_commit();
    match plan.status.phase.unwrap_or_default() {
        RestorePhase::Failed => {}
        _ if run.deadline.remaining().is_zero() => {
            let (timeout, last) = (&run.deadline.timeout, plan.status.message.unwrap_or_default());
            return run.fail(&format!("it was not ready within its timeout of {timeout}: {last}"));
        }
        _ => plan.wake_within(run.deadline.remaining()),
    }
    plan
}

struct Run<'a> {
    restore: &'a ChronosDBRestore,
    status: RestoreStatus,
    observed: &'a Observed,
    deadline: Deadline,
    now: Time,
}

impl Run<'_> {
    /// The same for an object that GitOps creates again.
    fn identity(&self) -> String {
        digest(&(self.restore.name_any(), &self.restore.spec.source))
    }

    /// A survivor's data is kept as it is.
    fn saves(&self) -> bool {
        self.restore.spec.backup_first != Some(false) && self.restore.spec.source.survivor != Some(true)
    }

    fn before_commit(&self) -> Plan {
        let (database, phase) = (&self.restore.spec.database, self.restore.phase());
        let uid = self.restore.uid().unwrap_or_default();
        let Some(subject) = &self.observed.subject else {
            return self.stay(format!("waiting for a ChronosDB {database} in this namespace"));
        };
        match &subject.record.restore {
            _ if subject.paused => self.stay(format!("waiting: {database} is paused")),
            Some(lock) if lock.uid == uid => match phase {
                RestorePhase::Pending => self.place(subject),
                _ => self.under_lock(subject),
            },
            _ if phase != RestorePhase::Pending => self.fail("the database or its record was replaced meanwhile"),
            Some(lock) => self.stay(format!("waiting for ChronosDBRestore {} to end", lock.name)),
            None => self.lock(subject, RestoreLock { name: self.restore.name_any(), uid }),
        }
    }

    fn lock(&self, subject: &Subject, lock: RestoreLock) -> Plan {
        if subject.cluster.is_some() && self.restore.owner_references().iter().any(|owner| owner.uid == subject.uid) {
            return self.fail("spec.restoreFrom is only for a database without data");
        }
        // The lock stops the lifecycle, so all that it must provide is awaited first.
        if let Err(plan) = self.located(subject) {
            return *plan;
        }
        if subject.cluster.is_some() && subject.hibernated && self.saves() {
            return self.fail(HIBERNATED);
        }
        let is_starting =
            subject.record.stopped || subject.record.starting.is_some_and(|it| self.now - it.since < START_TIME);
        if subject.cluster.is_some() && !subject.hibernated && !subject.serves && is_starting {
            let mut plan = self.stay("waiting for the database to start".into());
            plan.wake_within(Duration::from_secs(10));
            return plan;
        }
        if self.observed.placings.is_empty() {
            return self.stay("waiting for a member's volume".into());
        }
        with_step(
            self.stay("starting".into()),
            Step::Record(subject.record.with(|record| record.restore = Some(lock)).into()),
        )
    }

    fn located(&self, subject: &Subject) -> Result<Located, Box<Plan>> {
        let plan = match locate(&self.restore.spec.source, subject, self.observed.backup.as_ref()) {
            Ok(Located::Stored { destination, .. }) if self.observed.claim == Some(ClaimState::Absent) => {
                self.fail(&format!("there is no PersistentVolumeClaim {}", destination.claim(&subject.site.database)))
            }
            Ok(located) => return Ok(located),
            Err(Unlocated::NotYet(message)) => self.stay(message),
            Err(Unlocated::Never(cause)) => self.fail(&cause),
            Err(Unlocated::NoSuchBackup(name)) if self.deadline.elapsed < BACKUP_APPEARS_WITHIN => {
                let mut plan = self.stay(format!("waiting for a ChronosDBBackup {name} in this namespace"));
                plan.wake_within(BACKUP_APPEARS_WITHIN - self.deadline.elapsed);
                plan
            }
            Err(Unlocated::NoSuchBackup(name)) => self.fail(&format!(
                "there is no ChronosDBBackup {name} in this namespace; without the object, give destination and path"
            )),
        };
        Err(Box::new(plan))
    }

    /// Chooses the volume.
    fn place(&self, subject: &Subject) -> Plan {
        let Some(placing) = self.observed.placings.first() else {
            return self.stay("waiting for a member's volume".into());
        };
        let member = Some(subject.site.names().member(placing.slot).name.to_string());
        self.enter(RestorePhase::Preparing, PREPARING, RestoreStatus { member, ..self.status.clone() })
    }

    fn under_lock(&self, subject: &Subject) -> Plan {
        let names = subject.site.names();
        let slot = Slot::all().find(|slot| Some(&*names.member(*slot).name) == self.status.member.as_deref());
        let Some(slot) = slot else { return self.fail("status.member was changed") };
        // A claim that is younger than the Job is not the one that was seeded.
        let seeded = self.observed.seed.as_ref().and_then(|job| job.metadata.creation_timestamp.as_ref()).map(time_of);
        if self.observed.volumes.get(&slot).is_none_or(|created| seeded.is_some_and(|seeded| *created > seeded)) {
            return self.fail("the member's volume was deleted");
        }
        let Some(job) = &self.observed.seed else { return self.start_seed(subject, slot) };
        let mut plan = match progress::<Report>(job, &self.observed.pods) {
            Progress::Done(report) => return self.finish(subject, slot, &report),
            Progress::Failed { cause, .. } => return self.fail(&cause),
            Progress::Waiting(cause) => self.stay(cause),
            Progress::Running { .. } => {
                self.stay(self.observed.pods.iter().find_map(obstacle).unwrap_or(PREPARING.into()))
            }
        };
        plan.status.start_time.get_or_insert(self.now);
        // The seed may have been created although its volume's server was not.
        let source = locate(&self.restore.spec.source, subject, self.observed.backup.as_ref());
        plan.children = source.ok().filter(Located::is_on_volume).map(|source| self.children(subject, slot, source));
        plan
    }

    fn start_seed(&self, subject: &Subject, slot: Slot) -> Plan {
        if self.status.start_time.is_some() {
            return self.fail("its Job was deleted");
        }
        match self.located(subject) {
            Err(plan) => *plan,
            Ok(source) => self.stay(PREPARING.into()).with_children(self.children(subject, slot, source)),
        }
    }

    fn children(&self, subject: &Subject, slot: Slot, source: Located) -> Vec<Child> {
        let found = self.observed.placings.iter().find(|placing| placing.slot == slot);
        let placing = Placing { slot, node: found.and_then(|placing| placing.node.clone()) };
        jobs::children(self.restore, subject, source, &placing, self.deadline.for_job())
    }

    /// The data is built and proven. The present data is saved last, so that as little as possible is in neither.
    fn finish(&self, subject: &Subject, slot: Slot, report: &Report) -> Plan {
        let status = RestoreStatus {
            revision: Some(report.source_revision),
            key_count: Some(report.key_count),
            incarnation: Some(report.seeded.incarnation.to_string()),
            start_time: self.status.start_time.or(Some(self.now)),
            ..self.status.clone()
        };
        let saves = self.saves() && subject.cluster.is_some();
        match self.restore.phase() {
            _ if self.restore.spec.source.survivor == Some(true) && subject.serves => {
                self.fail("the quorum has come back, and rebuilding from one member would lose writes")
            }
            RestorePhase::Preparing | RestorePhase::BackingUp if saves && subject.hibernated => self.fail(HIBERNATED),
            RestorePhase::Preparing if saves => self.enter(RestorePhase::BackingUp, SAVING, status),
            RestorePhase::BackingUp if saves => self.save(subject, status),
            RestorePhase::Starting => {
                let committed = subject.record.with(|record| {
                    record.commit(slot, &report.seeded, StartCause::Restore, self.now);
                    record.restored.push(self.identity());
                    record.restored.drain(..record.restored.len().saturating_sub(REMEMBERED_RESTORES));
                });
                with_step(self.stay(STARTING.into()), Step::Record(committed.into()))
            }
            _ => self.enter(RestorePhase::Starting, STARTING, status),
        }
    }

    fn save(&self, subject: &Subject, status: RestoreStatus) -> Plan {
        let name = saved_name(self.restore);
        let Some(saved) = &self.observed.saved else {
            let request = brief::request(&name, &subject.site.database, &subject.uid, Trigger::Restore);
            return with_step(self.stay(SAVING.into()), Step::Request(request.into()));
        };
        match saved.phase() {
            BackupPhase::Completed => self.enter(
                RestorePhase::Starting,
                STARTING,
                RestoreStatus { previous_state_backup: Some(name), ..status },
            ),
            // Data that can still be had is not given up because of, say, a full backup volume.
            BackupPhase::Failed if subject.serves || !saved.message().starts_with(NO_DONOR) => self.fail(&format!(
                "the present data could not be saved: {}. Mend that, or restore with backupFirst: false",
                saved.message()
            )),
            BackupPhase::Failed => {
                let mut plan = self.enter(RestorePhase::Starting, STARTING, status);
                plan.events.push(Event::warning("NotSaved", format!("The present data is lost: {}", saved.message())));
                plan
            }
            _ => self.stay(format!("{SAVING} as {name}: {}", saved.message())),
        }
    }

    fn after_commit(&self, subject: &Subject) -> Plan {
        let is_superseded = subject.record.restored.last() != Some(&self.identity());
        let message = match (self.status.key_count, self.status.revision) {
            (Some(keys), Some(revision)) if subject.serves || subject.hibernated || is_superseded => {
                format!("restored {keys} keys as of revision {revision}")
            }
            (Some(_), Some(_)) => return self.stay(STARTING.into()).with_children(Vec::new()),
            _ => "nothing was changed, since a restore of this name and source has run before; \
                  to run it again, use another name"
                .into(),
        };
        self.enter(
            RestorePhase::Completed,
            &message,
            RestoreStatus { completion_time: Some(self.now), ..self.status.clone() },
        )
    }

    fn fail(&self, cause: &str) -> Plan {
        let status = RestoreStatus { completion_time: Some(self.now), incarnation: None, ..self.status.clone() };
        self.enter(RestorePhase::Failed, &format!("{cause}. The database is as it was"), status)
    }

    fn stay(&self, message: String) -> Plan {
        report(RestoreStatus { phase: Some(self.restore.phase()), message: Some(message), ..self.status.clone() })
    }

    /// Only writes the status, which brings on the next look.
    fn enter(&self, phase: RestorePhase, message: &str, status: RestoreStatus) -> Plan {
        let mut plan = report(RestoreStatus { phase: Some(phase), message: Some(message.into()), ..status });
        if phase != RestorePhase::Failed {
            plan.events.push(Event::normal(plan.health.reason, message));
        }
        plan
    }
}

fn report(status: RestoreStatus) -> Plan {
    let message = status.message.clone().unwrap_or_default();
    let health = match status.phase.unwrap_or_default() {
        RestorePhase::Pending => Health::reconciling("Pending", message),
        RestorePhase::Preparing => Health::reconciling("Preparing", message),
        RestorePhase::BackingUp => Health::reconciling("BackingUp", message),
        RestorePhase::Starting => Health::reconciling("Starting", message),
        RestorePhase::Completed => Health::ready("Completed", message),
        RestorePhase::Failed => Health::stalled("Failed", message),
    };
    Plan::new(status, health)
}

fn with_step(mut plan: Plan, step: Step) -> Plan {
    plan.steps.push(step);
    plan
}
