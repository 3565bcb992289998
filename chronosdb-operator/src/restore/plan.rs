//! What becomes of one ChronosDBRestore. Pure.
//!
//! The lock in the record holds how far it has come, and its end leaves its identity there. So an operator that dies
//! anywhere finds where it was, and a restore that is created again finds that it has ended.

use std::{collections::BTreeMap, time::Duration};

use chrono::{SubsecRound, TimeDelta};
use k8s_openapi::api::{batch::v1::Job, core::v1::Pod};
use kube::ResourceExt;
use operator_core::{Event, Health, MANAGED_BY, Time, digest};

use super::{
    identity, jobs,
    source::{Located, Unlocated, locate},
    target::{Search, Searcher},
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
    engine::{auth::SWITCHES_OFF, remote::NO_DONOR},
    names::OPERATOR,
    outcome::Outcome,
    record::{Record, RestoreLock, SeedTarget, Slot, StartCause},
    seed::{Placing, build::Report},
    store::manifest::Trigger,
    worker::{
        deadline::Deadline,
        progress::{Progress, is_at_work, obstacle, progress},
    },
};

const DEFAULT_TIMEOUT: Duration = Duration::from_hours(2);
/// For a backup that is applied together with its restore.
const BACKUP_APPEARS_WITHIN: Duration = Duration::from_secs(10);
/// How long the result of one restore gets to start before the next may replace it.
const START_TIME: TimeDelta = TimeDelta::minutes(3);
/// Longer than the database's status takes to show a lost quorum.
const STATUS_LAG: Duration = Duration::from_secs(30);
const LOOK_AGAIN: Duration = Duration::from_secs(5);

const HIBERNATED: &str = "a hibernated database cannot be saved first: wake it, or restore with backupFirst: false";
const HAS_QUORUM: &str = "the database has a quorum, and rebuilding it from one member could lose writes";
const RUN_AGAIN: &str = "to run it again, use another name";
const PREPARING: &str = "fetching and checking the data";
const SAVING: &str = "saving the present data";
const STARTING: &str = "starting the database on the restored data";

#[derive(Default)]
pub struct Observed {
    pub subject: Option<Subject>,
    /// The backup that the source names.
    pub backup: Option<Brief>,
    /// The claim that the source is on. Looked at only while there is no seed Job.
    pub claim: Option<ClaimState>,
    /// The members' claims that are not being deleted.
    pub volumes: BTreeMap<Slot, Volume>,
    pub has_member_pods: bool,
    pub inspections: BTreeMap<Slot, Job>,
    pub seed: Option<Job>,
    /// The Job that serves the backup volume is there, and its pod is not.
    pub server_has_ended: bool,
    /// Those of all its Jobs.
    pub pods: Vec<Pod>,
    /// The backup of the data that is being replaced.
    pub saved: Option<Brief>,
}

#[derive(Clone, Debug, Default)]
pub struct Volume {
    /// The UID of its claim.
    pub claim: String,
    pub is_bound: bool,
    pub placing: Placing,
    /// Whether its member's agent answers: a pod on a dead node stays Running. Asked only while there is no seed Job.
    pub answers: bool,
}

#[derive(Debug, PartialEq)]
pub enum Step {
    /// Takes the lock, notes progress or a failure, or commits.
    Record(Box<Record>),
    Request(Box<ChronosDBBackup>),
    Remember(Box<Outcome<RestoreStatus>>),
}

pub(super) type Plan = operator_core::Plan<Step, RestoreStatus>;

/// The name of the backup of the data that is being replaced.
pub(super) fn saved_name(restore: &ChronosDBRestore) -> String {
    jobs::name(restore, "before")
}

pub(super) fn plan(restore: &ChronosDBRestore, observed: &Observed, now: Time) -> Plan {
    let status = restore.status.clone().unwrap_or_default();
    let created = restore.metadata.creation_timestamp.as_ref().map_or(now, time_of);
    let deadline = Deadline::new(restore.spec.timeout.clone().unwrap_or(DEFAULT_TIMEOUT.into()), created, now);
    let run = Run { restore, status, observed, deadline, now: now.trunc_subsecs(0) };
    match (Outcome::read(restore, &restore.spec), &observed.subject) {
        (outcome, _) if restore.phase().is_final() => return run.remember(outcome),
        (Some(outcome), _) => return report(outcome.status),
        (_, Some(subject)) if subject.record.restored.contains(&run.identity()) => return run.after_commit(subject),
        (_, Some(subject)) if subject.record.ledger.failed_as(&run.request()).is_some_and(|uid| uid != run.uid()) => {
            return run.fail(&format!("a restore of this name and spec has failed before; {RUN_AGAIN}"));
        }
        _ => {}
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
    fn identity(&self) -> String {
        identity(&self.restore.name_any(), &self.restore.spec.source)
    }

    /// What a failure is remembered by. Whoever changes the spec, as the failure may advise, asks anew.
    fn request(&self) -> String {
        digest(&(self.restore.name_any(), &self.restore.spec))
    }

    fn uid(&self) -> String {
        self.restore.uid().unwrap_or_default()
    }

    fn is_rescue(&self) -> bool {
        self.restore.spec.source.survivor == Some(true)
    }

    /// A survivor's data is kept as it is.
    fn saves(&self) -> bool {
        self.restore.spec.backup_first != Some(false) && !self.is_rescue()
    }

    /// Puts the end where it outlives the status. A failure is of no account while there is no data to lose: so the
    /// restore of `spec.restoreFrom` can be tried again.
    fn remember(&self, noted: Option<Outcome<RestoreStatus>>) -> Plan {
        let mut plan = report(self.status.clone()).with_children(Vec::new());
        if noted.as_ref().is_some_and(|noted| noted.recorded) {
            return plan;
        }
        let has_failed = self.restore.phase() == RestorePhase::Failed;
        let record = self.observed.subject.as_ref().map(|subject| &subject.record);
        plan.steps.extend(self.note_failure().filter(|_| has_failed));
        let recorded = !has_failed || record.is_some_and(|record| record.cluster.is_some());
        if noted.is_none() || recorded {
            plan.steps.push(Step::Remember(
                Outcome::new(self.restore, &self.restore.spec, self.status.clone(), recorded).into(),
            ));
        }
        plan
    }

    fn note_failure(&self) -> Option<Step> {
        let record = self.observed.subject.as_ref().map(|subject| &subject.record);
        let record = record.filter(|it| it.cluster.is_some() && it.ledger.failed_as(&self.request()).is_none())?;
        Some(Step::Record(record.with(|record| record.ledger.note_failed(self.request(), self.uid())).into()))
    }

    fn before_commit(&self) -> Plan {
        let (database, uid) = (&self.restore.spec.database, self.uid());
        let Some(subject) = &self.observed.subject else {
            return self.stay(format!("waiting for a ChronosDB {database} in this namespace"));
        };
        match &subject.record.restore {
            _ if subject.paused => self.stay(format!("waiting: {database} is paused")),
            Some(lock) if lock.uid == uid => self.under_lock(subject, lock),
            _ if self.restore.phase() != RestorePhase::Pending => {
                self.fail("the database or its record was replaced meanwhile")
            }
            Some(lock) => self.stay(format!("waiting for ChronosDBRestore {} to end", lock.name)),
            None => {
                let lock =
                    RestoreLock { name: self.restore.name_any(), uid, since: Some(self.now), ..Default::default() };
                self.lock(subject, lock)
            }
        }
    }

    fn lock(&self, subject: &Subject, lock: RestoreLock) -> Plan {
        // It goes by the label, since a namespace that is restored has no owner references.
        if subject.cluster.is_some() && self.restore.labels().get(MANAGED_BY).is_some_and(|it| it == OPERATOR) {
            return self.fail("spec.restoreFrom is only for a database without data");
        }
        // The lock stops the lifecycle, so all that it must provide is awaited first.
        if let Err(plan) = self.located(subject) {
            return *plan;
        }
        let is_starting =
            subject.record.stopped || subject.record.starting.is_some_and(|it| self.now - it.since < START_TIME);
        match &subject.cluster {
            Some(_) if subject.hibernated && self.saves() => self.fail(HIBERNATED),
            Some(_) if !subject.hibernated && !subject.serves && is_starting => {
                self.wait("waiting for the database to start")
            }
            Some(_) if subject.serves && self.is_rescue() && self.deadline.elapsed >= STATUS_LAG => {
                self.fail(HAS_QUORUM)
            }
            Some(_) if subject.serves && self.is_rescue() => self.wait("checking that the quorum is lost"),
            None if self.observed.has_member_pods => self.wait("waiting for the members to stop"),
            _ if self.observed.volumes.is_empty() => self.stay("waiting for a member's volume".into()),
            _ => self.note(subject, lock, "starting"),
        }
    }

    fn note(&self, subject: &Subject, lock: RestoreLock, message: &str) -> Plan {
        with_step(self.stay(message.into()), Step::Record(subject.record.with(|it| it.restore = Some(lock)).into()))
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

    fn under_lock(&self, subject: &Subject, lock: &RestoreLock) -> Plan {
        if self.restore.phase() == RestorePhase::Pending {
            let status = RestoreStatus { start_time: Some(self.now), ..self.status.clone() };
            return self.enter(RestorePhase::Preparing, PREPARING, status);
        }
        if lock.since.is_none() && self.is_rescue() {
            return self.fail(&format!("the operator was upgraded meanwhile, and now rescues from files; {RUN_AGAIN}"));
        }
        let Some(target) = &lock.target else { return self.choose_volume(subject, lock) };
        let Some(volume) = self.observed.volumes.get(&target.slot).filter(|volume| volume.claim == target.claim) else {
            return self.fail("the member's volume was deleted");
        };
        let mut plan = match &lock.built {
            Some(report) => self.finish(subject, lock, target, report),
            None => self.build(subject, lock, target, &volume.placing),
        };
        plan.status.member = Some(subject.site.names().member(target.slot).name.to_string());
        plan
    }

    fn choose_volume(&self, subject: &Subject, lock: &RestoreLock) -> Plan {
        let source = match self.located(subject) {
            Ok(source) => source,
            Err(plan) => return *plan,
        };
        let (restore, observed, now, deadline) = (self.restore, self.observed, self.now, self.deadline.for_job());
        match (Searcher { restore, subject, observed, since: lock.since.unwrap_or(now), now, deadline }).search(&source)
        {
            Search::Found(target) => {
                self.note(subject, RestoreLock { target: Some(target), ..lock.clone() }, PREPARING)
            }
            Search::Underway { message, children } => self.wait(&message).with_children(children),
            Search::Failed(cause) => self.fail(&cause),
        }
    }

    /// A Job that is lost runs again, and finds what it has built.
    fn build(&self, subject: &Subject, lock: &RestoreLock, target: &SeedTarget, placing: &Placing) -> Plan {
        let children = |source| {
            let mut all = jobs::children(self.restore, subject, source, target, placing, self.deadline.for_job());
            // Left out, it is deleted, and then created again.
            all.retain(|child| !self.observed.server_has_ended || child.name() != jobs::name(self.restore, "serve"));
            all
        };
        let Some(job) = &self.observed.seed else {
            let seed = jobs::name(self.restore, "seed");
            let is_seeding = |pod: &&Pod| is_at_work(pod) && pod.owner_references().iter().any(|job| job.name == seed);
            return match (self.observed.pods.iter().find(is_seeding), self.located(subject)) {
                (Some(pod), _) => self.stay(format!("waiting for the earlier pod {} to end", pod.name_any())),
                (None, Err(plan)) => *plan,
                (None, Ok(source)) => self.stay(PREPARING.into()).with_children(children(source)),
            };
        };
        let mut plan = match progress::<Report>(job, &self.observed.pods) {
            Progress::Done(report) => {
                return self.note(subject, RestoreLock { built: Some(report), ..lock.clone() }, PREPARING);
            }
            Progress::Failed { cause, .. } => return self.fail(&cause),
            Progress::Lost => return self.stay("its pod was deleted".into()).with_children(Vec::new()),
            Progress::Waiting(cause) => self.stay(cause),
            Progress::Running { .. } => {
                self.stay(self.observed.pods.iter().find_map(obstacle).unwrap_or(PREPARING.into()))
            }
        };
        // The seed may have been created although its volume's server was not.
        let source = locate(&self.restore.spec.source, subject, self.observed.backup.as_ref());
        plan.children = source.ok().filter(Located::is_on_volume).map(children);
        plan
    }

    /// The data is built and proven. The present data is saved last, so that as little as possible is in neither.
    fn finish(&self, subject: &Subject, lock: &RestoreLock, target: &SeedTarget, report: &Report) -> Plan {
        let caveats: Vec<_> = target.may_be_missing.iter().chain(&report.caveat).cloned().collect();
        let status = RestoreStatus {
            revision: Some(report.source_revision),
            key_count: Some(report.key_count),
            incarnation: Some(report.seeded.incarnation.to_string()),
            may_be_missing: (!caveats.is_empty()).then(|| caveats.join("; ")),
            ..self.status.clone()
        };
        let saves = self.saves() && subject.cluster.is_some();
        match self.restore.phase() {
            _ if self.is_rescue() && subject.serves => {
                self.fail("the quorum has come back, and rebuilding from one member would lose writes")
            }
            // The seed Job has compared what was there before.
            _ if subject.record.auth_since > lock.since && !report.auth_enabled => self.fail(SWITCHES_OFF),
            RestorePhase::Preparing | RestorePhase::BackingUp if saves && subject.hibernated => self.fail(HIBERNATED),
            RestorePhase::Preparing if saves => self.enter(RestorePhase::BackingUp, SAVING, status),
            RestorePhase::BackingUp if saves => self.save(subject, status),
            RestorePhase::Starting => {
                let committed = subject.record.with(|record| {
                    let is_given_up = self.status.set_aside.is_none() && self.gives_up(subject);
                    record.commit_restore(
                        target.slot,
                        &report.seeded,
                        is_given_up,
                        &subject.site.agent_image,
                        self.now,
                    );
                    record.note_restored(self.identity());
                });
                with_step(self.stay(STARTING.into()), Step::Record(committed.into()))
            }
            _ => self.start(subject, status),
        }
    }

    /// Whether the user has done without the present data, or a backup has all of it.
    fn gives_up(&self, subject: &Subject) -> bool {
        let present = subject.record.incarnation().map(ToString::to_string);
        let has_all = |saved: &Brief| {
            saved.phase() == BackupPhase::Completed
                && saved.status.without_quorum.is_none()
                && saved.status.incarnation == present
        };
        // A backup of the first release does not say whether there was a quorum.
        let is_of_this_release = subject.record.restore.as_ref().is_some_and(|lock| lock.since.is_some());
        let is_saved = is_of_this_release && self.observed.saved.as_ref().is_some_and(has_all);
        self.restore.spec.backup_first == Some(false) || is_saved
    }

    fn start(&self, subject: &Subject, status: RestoreStatus) -> Plan {
        let set_aside = subject.record.incarnation().filter(|_| !self.gives_up(subject)).map(ToString::to_string);
        self.enter(RestorePhase::Starting, STARTING, RestoreStatus { set_aside, ..status })
    }

    fn save(&self, subject: &Subject, status: RestoreStatus) -> Plan {
        let name = saved_name(self.restore);
        let Some(saved) = &self.observed.saved else {
            let request = brief::request(&name, &subject.site.database, subject.record.lineage(), Trigger::Restore);
            return with_step(self.stay(SAVING.into()), Step::Request(request.into()));
        };
        match saved.phase() {
            BackupPhase::Completed => {
                self.start(subject, RestoreStatus { previous_state_backup: Some(name), ..status })
            }
            BackupPhase::Failed if subject.serves || !saved.message().starts_with(NO_DONOR) => self.fail(&format!(
                "the present data could not be saved: {}. Mend that, or give it up with backupFirst: false",
                saved.message()
            )),
            BackupPhase::Failed => {
                let mut plan = self.start(subject, status);
                let note = format!("The present data could not be saved, and is set aside: {}", saved.message());
                plan.events.push(Event::warning("NotSaved", note));
                plan
            }
            _ => self.stay(format!("{SAVING} as {name}: {}", saved.message())),
        }
    }

    fn after_commit(&self, subject: &Subject) -> Plan {
        let (record, status) = (&subject.record, &self.status);
        let is_starting = record.restored.last() == Some(&self.identity()) && !subject.serves && !subject.hibernated;
        let message = match status.key_count.zip(status.revision) {
            Some(_) if is_starting => return self.stay(STARTING.into()).with_children(Vec::new()),
            None if is_starting && record.starting.is_some_and(|start| start.cause == StartCause::Restore) => {
                return self.stay(STARTING.into());
            }
            Some((keys, revision)) => {
                let missing = status.may_be_missing.iter().map(|missing| format!(". It may lack {missing}"));
                let kept = status.set_aside.iter().map(|name| format!(". The data from before is set aside as {name}"));
                [format!("restored {keys} keys as of revision {revision}")]
                    .into_iter()
                    .chain(missing)
                    .chain(kept)
                    .collect()
            }
            None => format!("nothing was changed, since a restore of this name and source has run before; {RUN_AGAIN}"),
        };
        self.enter(
            RestorePhase::Completed,
            &message,
            RestoreStatus { completion_time: Some(self.now), ..status.clone() },
        )
    }

    /// The record knows of it before anybody else can.
    fn fail(&self, cause: &str) -> Plan {
        if let Some(step) = self.note_failure() {
            return with_step(self.stay(cause.into()), step);
        }
        let status = RestoreStatus {
            completion_time: Some(self.now),
            incarnation: None,
            set_aside: None,
            ..self.status.clone()
        };
        self.enter(RestorePhase::Failed, &format!("{cause}. The database is as it was"), status)
    }

    fn stay(&self, message: String) -> Plan {
        report(RestoreStatus { phase: Some(self.restore.phase()), message: Some(message), ..self.status.clone() })
    }

    /// For what no watch shows.
    fn wait(&self, message: &str) -> Plan {
        let mut plan = self.stay(message.into());
        plan.wake_within(LOOK_AGAIN);
        plan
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
