//! What becomes of one ChronosDBRestore. Pure.
//!
//! The lock in the record holds how far it has come, and its end leaves its identity there. So an operator that dies
//! anywhere finds where it was, and a restore that is created again finds that it has ended.

mod building;
mod commit;
mod jobs;
pub mod survivor;
mod target;

use std::time::Duration;

use chrono::{SubsecRound, TimeDelta};
use chronosdb_api::{
    ChronosDBBackup, ChronosDBRestore,
    restore::{RestorePhase, RestoreStatus},
    time_of,
};
use kube::ResourceExt;
use operator_core::{MANAGED_BY, Time, digest};

use super::{
    observe::Observed,
    report::report,
    source::{ResolvedSource, SourceError, resolve},
};
use crate::{
    controllers::{
        restore,
        shared::{
            database_info::{ClaimState, DatabaseInfo},
            deadline::Deadline,
        },
    },
    state::{
        names::OPERATOR,
        outcome::Outcome,
        record::{Record, RestoreLock, restore::restore_identity},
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

#[derive(Debug, PartialEq)]
pub enum Step {
    /// Takes the lock, notes progress or a failure, or commits.
    Record(Box<Record>),
    Request(Box<ChronosDBBackup>),
    /// Discards this Job and its result.
    RunAgain(String),
    Remember(Box<Outcome<RestoreStatus>>),
}

pub type Plan = operator_core::Plan<Step, RestoreStatus>;

pub fn plan(restore: &ChronosDBRestore, observed: &Observed, now: Time) -> Plan {
    let status = RestoreStatus { blocked: None, ..restore.status.clone().unwrap_or_default() };
    let created = restore.metadata.creation_timestamp.as_ref().map_or(now, time_of);
    let deadline = Deadline::new(restore.spec.timeout.clone().unwrap_or(DEFAULT_TIMEOUT.into()), created, now);
    let run = Planner { restore, status, observed, deadline, now: now.trunc_subsecs(0) };
    match (Outcome::read(restore, &restore.spec), &observed.info) {
        (outcome, _) if restore.phase().is_final() => return run.remember(outcome),
        (Some(outcome), _) => return report(outcome.status),
        // What an earlier database of this name began with, this one may begin with too.
        (_, Some(info)) if info.cluster.is_none() && run.is_initial() => {}
        (_, Some(info)) if info.record.restored.contains(&run.identity()) => return run.after_commit(info),
        (_, Some(info)) if info.record.ledger.failed_as(&run.request()).is_some_and(|uid| uid != run.uid()) => {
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

struct Planner<'a> {
    restore: &'a ChronosDBRestore,
    status: RestoreStatus,
    observed: &'a Observed,
    deadline: Deadline,
    now: Time,
}

impl Planner<'_> {
    fn identity(&self) -> String {
        restore_identity(&self.restore.name_any(), &self.restore.spec.source)
    }

    /// What a failure is remembered by. Whoever changes the spec, as the failure may advise, asks anew.
    fn request(&self) -> String {
        digest(&(self.restore.name_any(), &self.restore.spec))
    }

    fn uid(&self) -> String {
        self.restore.uid().unwrap_or_default()
    }

    /// Whether it carries out `spec.restoreFrom`. A namespace that is restored has its labels, and no owner references.
    fn is_initial(&self) -> bool {
        self.restore.labels().get(MANAGED_BY).is_some_and(|it| it == OPERATOR)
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
        let record = self.observed.info.as_ref().map(|info| &info.record);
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
        let record = self.observed.info.as_ref().map(|info| &info.record);
        let record = record.filter(|it| it.cluster.is_some() && it.ledger.failed_as(&self.request()).is_none())?;
        Some(Step::Record(record.with(|record| record.ledger.note_failed(self.request(), self.uid())).into()))
    }

    fn before_commit(&self) -> Plan {
        let (database, uid) = (&self.restore.spec.database, self.uid());
        let Some(info) = &self.observed.info else {
            return self.stay(format!("waiting for a ChronosDB {database} in this namespace"));
        };
        match &info.record.restore {
            _ if info.paused => self.stay(format!("waiting: {database} is paused")),
            Some(lock) if lock.uid == uid => self.under_lock(info, lock),
            _ if self.restore.phase() != RestorePhase::Pending => {
                self.fail("the database or its record was replaced meanwhile")
            }
            Some(lock) => self.stay(format!("waiting for ChronosDBRestore {} to end", lock.name)),
            None => {
                let lock =
                    RestoreLock { name: self.restore.name_any(), uid, since: Some(self.now), ..Default::default() };
                self.lock(info, lock)
            }
        }
    }

    fn lock(&self, info: &DatabaseInfo, lock: RestoreLock) -> Plan {
        if info.cluster.is_some() && self.is_initial() {
            return self.fail("spec.restoreFrom is only for a database without data");
        }
        // The lock stops the lifecycle, so all that it must provide is awaited first.
        if let Err(plan) = self.resolved(info) {
            return *plan;
        }
        let is_starting =
            info.record.stopped || info.record.starting.is_some_and(|it| self.now - it.since < START_TIME);
        match &info.cluster {
            Some(_) if info.hibernated && self.saves() => self.fail(HIBERNATED),
            Some(_) if !info.hibernated && !info.serves && is_starting => {
                self.wait("waiting for the database to start")
            }
            Some(_) if info.serves && self.is_rescue() && self.deadline.elapsed >= STATUS_LAG => self.fail(HAS_QUORUM),
            Some(_) if info.serves && self.is_rescue() => self.wait("checking that the quorum is lost"),
            None if self.observed.has_member_pods => self.wait("waiting for the members to stop"),
            _ if self.observed.volumes.is_empty() => self.stay("waiting for a member's volume".into()),
            _ => self.note(info, lock, "starting"),
        }
    }

    fn note(&self, info: &DatabaseInfo, lock: RestoreLock, message: &str) -> Plan {
        with_step(self.stay(message.into()), Step::Record(info.record.with(|it| it.restore = Some(lock)).into()))
    }

    fn resolve(&self, info: &DatabaseInfo) -> Result<ResolvedSource, SourceError> {
        let Observed { backup, backups_destination, .. } = self.observed;
        resolve(&self.restore.spec.source, info, backup.as_ref(), backups_destination.as_ref())
    }

    fn resolved(&self, info: &DatabaseInfo) -> Result<ResolvedSource, Box<Plan>> {
        let plan = match self.resolve(info) {
            Ok(ResolvedSource::Stored { destination, .. }) if self.observed.claim == Some(ClaimState::Absent) => self
                .fail(&format!("there is no PersistentVolumeClaim {}", destination.claim(&info.pod_config.database))),
            Ok(resolved) => return Ok(resolved),
            Err(SourceError::NotYet(message)) => self.stay(message),
            Err(SourceError::Never(cause)) => self.fail(&cause),
            Err(SourceError::NoSuchBackup(name)) if self.deadline.elapsed < BACKUP_APPEARS_WITHIN => {
                let mut plan = self.stay(format!("waiting for a ChronosDBBackup {name} in this namespace"));
                plan.wake_within(BACKUP_APPEARS_WITHIN - self.deadline.elapsed);
                plan
            }
            Err(SourceError::NoSuchBackup(name)) => self.fail(&format!(
                "there is no ChronosDBBackup {name} in this namespace; without the object, give destination and path"
            )),
        };
        Err(Box::new(plan))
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
        restore::report::entered(phase, message, status)
    }
}

fn with_step(mut plan: Plan, step: Step) -> Plan {
    plan.steps.push(step);
    plan
}
