//! Problems that keep the whole operator from working. Each is logged once, with how to fix it, and shown on `/readyz`
//! until it is resolved.

use std::collections::BTreeMap;

use parking_lot::Mutex;

use crate::{ApiError, Kind};

#[derive(Default)]
pub(crate) struct Readiness {
    pending: Mutex<BTreeMap<String, CheckState>>,
}

#[derive(PartialEq)]
enum CheckState {
    Starting,
    Problem(String),
}

impl Readiness {
    /// Makes `/readyz` fail until the check of this `name` is resolved.
    pub(crate) fn await_start(&self, name: &str) {
        self.pending.lock().insert(name.into(), CheckState::Starting);
    }

    pub(crate) fn report(&self, name: &str, problem: String) {
        let mut pending = self.pending.lock();
        if !pending.values().any(|known| matches!(known, CheckState::Problem(known) if *known == problem)) {
            tracing::error!("{problem}");
        }
        pending.insert(name.into(), CheckState::Problem(problem));
    }

    pub(crate) fn resolve(&self, name: &str) {
        let mut pending = self.pending.lock();
        let was_problem = matches!(pending.remove(name), Some(CheckState::Problem(_)));
        if was_problem && pending.values().all(|state| *state == CheckState::Starting) {
            tracing::info!("recovered");
        }
    }

    pub(crate) fn keep_only(&self, name: &str) {
        self.pending.lock().retain(|other, _| other == name);
    }

    pub(crate) fn check(&self) -> Result<(), String> {
        let pending = self.pending.lock();
        let mut lines: Vec<String> = (pending.iter())
            .map(|(name, state)| match state {
                CheckState::Starting => format!("waiting for {name}"),
                CheckState::Problem(problem) => problem.clone(),
            })
            .collect();
        lines.sort();
        lines.dedup();
        if lines.is_empty() { Ok(()) } else { Err(lines.join("\n")) }
    }
}

/// The cause and how to fix it, in one line.
pub(crate) fn explain(error: &ApiError, kind: &Kind, verbs: &str) -> String {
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
