//! Takes the samples of checks. Each runs as a task of its own, so a slow one holds no worker.

mod finding;
mod http;
mod prometheus;
#[cfg(test)]
mod tests;

use std::{
    collections::HashMap,
    sync::{Arc, OnceLock},
    time::Duration,
};

use chrono::Utc;
use finding::{Finding, cause};
pub(crate) use http::HttpProbe;
use operator_core::{Key, Triggers};
use parking_lot::Mutex;
pub(crate) use prometheus::Query;
use reqwest::{Certificate, Client, ClientBuilder, Url, redirect};

use crate::{
    api::CheckResult,
    release::facts::{Sample, Samples},
};

const CONNECT_TIMEOUT: Duration = Duration::from_secs(2);
const TIMEOUT: Duration = Duration::from_secs(5);

#[derive(Debug, PartialEq)]
pub(crate) enum Probe {
    Http(HttpProbe),
    Prometheus(Query),
}

/// An app's samples, by an ID that stands for one check in one trial.
type SamplesById = HashMap<String, Samples>;

#[derive(Clone, Default)]
pub(crate) struct Sampler(Arc<Shared>);

#[derive(Default)]
struct Shared {
    prometheus: Option<Url>,
    triggers: OnceLock<Triggers>,
    /// Most operators never need them, so they are made on first use.
    pod_client: OnceLock<Result<Client, String>>,
    prometheus_client: OnceLock<Result<Client, String>>,
    samples: Mutex<HashMap<Key, SamplesById>>,
}

impl Sampler {
    pub(crate) fn new(prometheus: Option<Url>) -> Self {
        Self(Arc::new(Shared { prometheus, ..Shared::default() }))
    }

    /// From now on, each sample triggers its app's reconcile.
    pub(crate) fn trigger(&self, triggers: &Triggers) {
        self.0.triggers.get_or_init(|| triggers.clone());
    }

    pub(crate) fn has_prometheus(&self) -> bool {
        self.0.prometheus.is_some()
    }

    /// The samples with these IDs. The app's others are dropped.
    pub(crate) fn observe(&self, app: &Key, ids: &[String]) -> Vec<Samples> {
        let mut all = self.0.samples.lock();
        let mut known = all.remove(app).unwrap_or_default();
        known.retain(|id, _| ids.contains(id));
        let samples = ids.iter().map(|id| known.get(id).cloned().unwrap_or_default()).collect();
        all.extend((!known.is_empty()).then(|| (app.clone(), known)));
        samples
    }

    pub(crate) fn forget(&self, app: &Key) {
        self.0.samples.lock().remove(app);
    }

    pub(crate) fn start(&self, app: Key, id: String, probe: Probe) {
        self.0.samples.lock().entry(app.clone()).or_default().entry(id.clone()).or_default().is_under_way = true;
        let sampler = self.clone();
        tokio::spawn(async move {
            let at = Utc::now();
            let (result, message) = sampler.take(&probe).await;
            if let Some(samples) = sampler.0.samples.lock().get_mut(&app).and_then(|samples| samples.get_mut(&id)) {
                samples.add(Sample { at, result, message });
            }
            sampler.0.triggers.get().inspect(|triggers| triggers.trigger(app));
        });
    }

    async fn take(&self, probe: &Probe) -> Finding {
        let build = |builder: ClientBuilder| {
            let builder = builder.redirect(redirect::Policy::none()).connect_timeout(CONNECT_TIMEOUT).timeout(TIMEOUT);
            builder.user_agent(crate::names::OPERATOR).build().map_err(|error| cause(&error))
        };
        let found = match (probe, &self.0.prometheus) {
            (Probe::Http(probe), _) => {
                let builder =
                    || Client::builder().no_proxy().pool_max_idle_per_host(0).tls_danger_accept_invalid_certs(true);
                match self.0.pod_client.get_or_init(|| build(builder())) {
                    Ok(client) => Ok(probe.ask(client).await),
                    Err(cause) => Err(cause.clone()),
                }
            }
            (Probe::Prometheus(query), Some(url)) => {
                let roots = || {
                    rustls_native_certs::load_native_certs().certs.into_iter().flat_map(|it| Certificate::from_der(&it))
                };
                match self.0.prometheus_client.get_or_init(|| build(Client::builder().tls_certs_only(roots()))) {
                    Ok(client) => query.ask(client, url).await,
                    Err(cause) => Err(cause.clone()),
                }
            }
            (Probe::Prometheus(_), None) => {
                Err("the operator has no Prometheus; set prometheusUrl in its chart".into())
            }
        };
        found.unwrap_or_else(|cause| (CheckResult::Unknown, cause))
    }
}
