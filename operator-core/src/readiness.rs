//! What keeps the operator as a whole from working. Each cause is logged once, with its cure, and shown on `/readyz`
//! until it has passed.

use std::collections::BTreeMap;

use parking_lot::Mutex;

use crate::{ApiError, Kind};

#[derive(Default)]
pub(crate) struct Readiness {
    obstacles: Mutex<BTreeMap<String, Obstacle>>,
}

#[derive(PartialEq)]
enum Obstacle {
    Starting,
    Problem(String),
}

impl Readiness {
    /// Holds readiness back until `subject` is resolved.
    pub(crate) fn await_start(&self, subject: &str) {
        self.obstacles.lock().insert(subject.into(), Obstacle::Starting);
    }

    pub(crate) fn report(&self, subject: &str, problem: String) {
        let mut obstacles = self.obstacles.lock();
        if !obstacles.values().any(|known| matches!(known, Obstacle::Problem(known) if *known == problem)) {
            tracing::error!("{problem}");
        }
        obstacles.insert(subject.into(), Obstacle::Problem(problem));
    }

    pub(crate) fn resolve(&self, subject: &str) {
        let mut obstacles = self.obstacles.lock();
        let was_problem = matches!(obstacles.remove(subject), Some(Obstacle::Problem(_)));
        if was_problem && obstacles.values().all(|obstacle| *obstacle == Obstacle::Starting) {
            tracing::info!("recovered");
        }
    }

    pub(crate) fn keep_only(&self, subject: &str) {
        self.obstacles.lock().retain(|other, _| other == subject);
    }

    pub(crate) fn check(&self) -> Result<(), String> {
        let obstacles = self.obstacles.lock();
        let mut lines: Vec<String> = (obstacles.iter())
            .map(|(subject, obstacle)| match obstacle {
                Obstacle::Starting => format!("waiting for {subject}"),
                Obstacle::Problem(problem) => problem.clone(),
            })
            .collect();
        lines.sort();
        lines.dedup();
        if lines.is_empty() { Ok(()) } else { Err(lines.join("\n")) }
    }
}

/// The cause and the cure, in one line.
pub(crate) fn advice(error: &ApiError, kind: &Kind, verbs: &str) -> String {
    let resource = kind.resource();
    match error.code() {
        Some(401) => {
            "the API server rejects our credentials; renew the kubeconfig or the service account's token".into()
        }
        Some(403) => format!("missing permission: {error}; grant {verbs} on {resource}, as the operator's chart does"),
        Some(404) => format!(
            "the CRD {resource} is not installed; install the operator's chart, or pipe the output of its `crd` \
             command to `kubectl apply -f -`"
        ),
        Some(_) => format!("the API server refuses requests for {resource}: {error}; trying again"),
        None => format!("{error}; check KUBECONFIG and the network, trying again"),
    }
}
