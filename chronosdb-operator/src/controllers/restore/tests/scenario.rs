//! The cluster that the tests run a restore in.

use super::*;

/// A restore, and a cluster that does at once what its plans ask.
pub(super) struct Scenario {
    pub(super) restore: ChronosDBRestore,
    pub(super) observed: Observed,
    pub(super) seed_report: Value,
    pub(super) commits: usize,
}

pub(super) fn volume(ordinal: u8, claim: &str) -> (Ordinal, Volume) {
    let seed_target = SeedTarget { ordinal: Ordinal(ordinal), node: Some("node-b".into()) };
    (Ordinal(ordinal), Volume { claim: claim.into(), is_bound: true, seed_target, answers: true })
}

impl Scenario {
    pub(super) fn new(source: Value) -> Self {
        let seeded = json!({"incarnation": "2-bbbbbb", "clusterId": "c2", "memberId": "d", "revision": 900, "sourceRevision": 5, "keyCount": 3});
        Self {
            restore: from(
                json!({"metadata": metadata("undo", "0123456789"), "spec": {"database": "orders", "source": source}}),
            ),
            observed: Observed {
                database: Some(database_info(json!({}))),
                backup: Some(backup_summary("nightly", Trigger::Schedule, BackupPhase::Completed, 5)),
                volumes: [volume(1, "claim")].into(),
                ..Observed::default()
            },
            seed_report: json!({"done": seeded}),
            commits: 0,
        }
    }

    pub(super) fn of_backup() -> Self {
        Self::new(json!({"backupName": "nightly"}))
    }

    pub(super) fn database(&mut self) -> &mut DatabaseInfo {
        self.observed.database.as_mut().unwrap()
    }

    pub(super) fn record(&mut self) -> &mut Record {
        &mut self.database().record
    }

    pub(super) fn run_until(&mut self, phase: RestorePhase) {
        assert!((0..16).any(|_| self.reconcile(false).status.phase == Some(phase)));
    }

    /// One reconcile. An operator that dies has acted, but not written the status.
    pub(super) fn reconcile(&mut self, dies: bool) -> Plan {
        let plan = plan(&self.restore, &self.observed, at(60));
        if plan.children.iter().flatten().any(|child| child.name().contains("inspect")) {
            let finding = json!({"incarnation": INCARNATION, "log": {"term": 2, "index": 9}, "revision": 5});
            (self.observed.inspections, self.observed.pods) =
                ([(Ordinal(1), job())].into(), vec![ended(0, json!({"done": finding}))]);
        } else if let Some(children) = &plan.children {
            let exit_code = self.seed_report.get("failed").is_some().into();
            self.observed.seed = (!children.is_empty()).then(job);
            self.observed.pods =
                self.observed.seed.iter().map(|_| ended(exit_code, self.seed_report.clone())).collect();
        }
        for step in &plan.steps {
            match step {
                Step::Request(_) => {
                    self.observed.saved = Some(backup_summary("saved", Trigger::Restore, BackupPhase::Completed, 50))
                }
                Step::Remember(outcome) => {
                    self.restore.metadata.annotations = Some([outcome.annotation().unwrap()].into())
                }
                Step::RunAgain(_) => (self.observed.seed, self.observed.pods) = (None, Vec::new()),
                Step::Record(record) => {
                    self.commits += usize::from(record.cluster != self.record().cluster);
                    *self.record() = (**record).clone();
                }
            }
        }
        if !dies {
            self.restore.status = Some(plan.status.clone());
        }
        plan
    }

    pub(super) fn end(&mut self) -> (RestorePhase, String) {
        let message = (0..16).map(|_| self.reconcile(false).health.message).last().unwrap();
        (self.restore.phase(), message)
    }

    /// Deletes and recreates the restore, as a GitOps tool does.
    pub(super) fn recreate(&mut self) {
        let uid = format!("1{}", self.restore.metadata.uid.take().unwrap());
        (self.restore.status, self.restore.metadata.uid, self.restore.metadata.annotations) = (None, Some(uid), None);
        (self.observed.seed, self.observed.saved, self.record().restore) = (None, None, None);
    }

    pub(super) fn set_aside(&mut self) -> Vec<String> {
        self.record().set_aside.iter().map(|copy| format!("{} on {}", copy.incarnation, copy.ordinal)).collect()
    }

    pub(super) fn assert_refused(&mut self, cause: &str) {
        let (phase, message) = self.end();
        assert!(phase == RestorePhase::Failed && message.contains(cause), "{phase:?}: {message}");
        assert_eq!(self.record().cluster.as_ref().unwrap().incarnation.to_string(), INCARNATION);
    }
}
