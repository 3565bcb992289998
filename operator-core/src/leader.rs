//! Leader election on a Lease. Every write is a compare-and-swap. Time is measured only on this process's monotonic
//! clock, so clock skew cannot produce two leaders.

use std::{sync::Arc, time::Duration};

use serde_json::{Value, json};
use tokio::time::{Instant, sleep, sleep_until, timeout_at};

use crate::{
    Api, ApiError, Key, Kind,
    api::WriteGate,
    readiness::{Readiness, explain},
};

const LEASES: Kind = Kind::new("coordination.k8s.io/v1", "Lease", "leases");
/// Others take over when the Lease has not changed for this long.
const LEASE_DURATION: Duration = Duration::from_secs(15);
/// A leader that has not renewed for this long stops.
const RENEW_DEADLINE: Duration = Duration::from_secs(10);
const RETRY_PERIOD: Duration = Duration::from_secs(2);
const STANDBY_POLL: Duration = Duration::from_secs(1);
const REQUEST_TIMEOUT: Duration = Duration::from_secs(5);
pub(crate) const READINESS_CHECK: &str = "the leader election";

pub(crate) struct Elector {
    /// The client whose writes depend on leadership.
    gated: Api,
    api: Api,
    key: Key,
    identity: String,
    readiness: Arc<Readiness>,
    /// The Lease as last seen, and since when it has been so.
    seen: Option<(Value, Instant)>,
    /// The response to our last write. It saves a read before the next one.
    written: Option<Value>,
    /// When the last successful renewal was sent.
    renewed: Instant,
}

impl Elector {
    pub(crate) fn new(api: &Api, key: Key, readiness: Arc<Readiness>) -> Self {
        api.set_gate(WriteGate::Closed);
        let identity = format!("{}_{:08x}", host_name(), rand::random::<u32>());
        Self {
            gated: api.clone(),
            api: api.ungated(),
            key,
            identity,
            readiness,
            seen: None,
            written: None,
            renewed: Instant::now(),
        }
    }

    /// Returns once this replica leads.
    pub(crate) async fn acquire(&mut self) {
        tracing::info!(lease = %self.key, identity = self.identity, "waiting to lead");
        while self.attempt(false).await != Some(true) {
            sleep(STANDBY_POLL).await;
        }
        tracing::info!("leading");
    }

    /// Renews, and returns once this replica can no longer be sure that it leads.
    pub(crate) async fn hold(&mut self) {
        let mut next = self.renewed + RETRY_PERIOD;
        loop {
            let deadline = self.renewed + RENEW_DEADLINE;
            let renewal = async {
                sleep_until(next).await;
                self.attempt(true).await
            };
            match timeout_at(deadline, renewal).await {
                Ok(Some(true)) => next = self.renewed + RETRY_PERIOD,
                Ok(None) => next = Instant::now() + STANDBY_POLL,
                Ok(Some(false)) | Err(_) => break,
            }
        }
        self.gated.set_gate(WriteGate::Closed);
        tracing::warn!("cannot renew the Lease; stopped all work");
    }

    /// Lets a standby take over at once. No write may be under way.
    pub(crate) async fn release(&mut self) {
        self.gated.set_gate(WriteGate::Closed);
        let mut result = self.clear_holder().await;
        // A renewal that was under way may have landed since.
        if result.as_ref().is_err_and(|error| error.code() == Some(409)) {
            result = self.clear_holder().await;
        }
        if let Err(error) = result {
            tracing::warn!(%error, "cannot release the Lease; it will expire");
        }
    }

    async fn clear_holder(&mut self) -> Result<(), ApiError> {
        if let Some(mut lease) = self.read().await?.filter(|lease| lease["spec"]["holderIdentity"] == self.identity) {
            lease["spec"]["holderIdentity"] = "".into();
            self.with_timeout(self.api.replace(&LEASES, &self.key, &lease)).await?;
        }
        Ok(())
    }

    async fn read(&mut self) -> Result<Option<Value>, ApiError> {
        match self.written.take() {
            Some(lease) => Ok(Some(lease)),
            None => self.with_timeout(self.api.get(&LEASES, &self.key)).await,
        }
    }

    async fn with_timeout<T>(&self, request: impl Future<Output = Result<T, ApiError>>) -> Result<T, ApiError> {
        self.api.within(REQUEST_TIMEOUT, request).await
    }

    /// Whether we lead now, or `None` if that could not be found out.
    async fn attempt(&mut self, leading: bool) -> Option<bool> {
        let started = Instant::now();
        match self.try_acquire_or_renew(leading).await {
            Ok(leads) => {
                self.readiness.resolve(READINESS_CHECK);
                if leads {
                    self.renewed = started;
                    self.gated.set_gate(WriteGate::Until {
                        start_by: started + RENEW_DEADLINE,
                        end_by: started + LEASE_DURATION,
                    });
                }
                Some(leads)
            }
            Err(error) if error.code() == Some(409) => None,
            Err(error) if error.code() == Some(404) => {
                self.readiness.report(
                    READINESS_CHECK,
                    format!("cannot write the Lease: {error}; check --leader-election-namespace"),
                );
                None
            }
            Err(error) => {
                self.readiness.report(READINESS_CHECK, explain(&error, &LEASES, "get, create and update"));
                None
            }
        }
    }

    async fn try_acquire_or_renew(&mut self, leading: bool) -> Result<bool, ApiError> {
        let found = self.read().await?;
        // A Lease that was deleted while held still counts as held until it would have expired.
        let (lease, since) = match (&found, self.seen.take()) {
            (Some(found), Some((seen, since))) if seen["spec"] == found["spec"] => (found.clone(), since),
            (Some(found), _) => (found.clone(), Instant::now()),
            (None, Some(seen)) => seen,
            (None, None) => (Value::Null, Instant::now()),
        };
        let (lease, since) = self.seen.insert((lease, since));
        let holder = lease["spec"]["holderIdentity"].as_str().unwrap_or_default();
        let is_ours = holder == self.identity;
        let time = lease["spec"]["leaseDurationSeconds"].as_u64().map_or(LEASE_DURATION, Duration::from_secs);
        let is_free = holder.is_empty() || since.elapsed() >= time;
        if !is_ours && (leading || !is_free) {
            return Ok(false);
        }

        let now = chrono::Utc::now().to_rfc3339_opts(chrono::SecondsFormat::Micros, true);
        let mut claimed = found.clone().unwrap_or_else(|| json!({"metadata": {"name": &*self.key.name}}));
        let spec = &mut claimed["spec"];
        if !is_ours {
            spec["acquireTime"] = now.as_str().into();
            spec["leaseTransitions"] = spec["leaseTransitions"].as_i64().map_or(0, |count| count + 1).into();
        }
        spec["holderIdentity"] = self.identity.as_str().into();
        spec["leaseDurationSeconds"] = LEASE_DURATION.as_secs().into();
        spec["renewTime"] = now.into();
        let answer = match found {
            Some(_) => self.with_timeout(self.api.replace(&LEASES, &self.key, &claimed)).await?,
            None => self.with_timeout(self.api.create(&LEASES, &self.key.namespace, &claimed)).await?,
        };
        self.written = Some(serde_json::from_str(&answer)?);
        self.seen = Some((claimed, Instant::now()));
        Ok(true)
    }
}

pub(crate) fn host_name() -> String {
    ["POD_NAME", "HOSTNAME"].into_iter().find_map(|name| std::env::var(name).ok()).unwrap_or_else(|| "local".into())
}
