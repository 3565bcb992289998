//! Finds out whether the IngressClass and the Gateways that an app names exist. Neither kind is watched, and an operator
//! that is limited to some namespaces may not read them. Then nothing is known to be missing.

use std::{
    collections::HashMap,
    sync::Arc,
    time::{Duration, Instant},
};

use chrono::Utc;
use operator_core::{Api, Key, Kind, Time};
use parking_lot::Mutex;
use serde::de::IgnoredAny;

use crate::api::Gateway;

const INGRESS_CLASS: Kind = Kind::new("networking.k8s.io/v1", "IngressClass", "ingressclasses");
const GATEWAY: Kind = Kind::new("gateway.networking.k8s.io/v1", "Gateway", "gateways");
/// Many apps share one class or Gateway, so one that was not missing is not asked for again this long.
const REMEMBER: Duration = Duration::from_secs(60);

#[derive(Clone)]
pub(crate) struct Gateways {
    api: Api,
    not_missing: Arc<Mutex<HashMap<Key, Instant>>>,
    /// The generation of each app's route, and when it was first seen.
    routes: Arc<Mutex<HashMap<Key, (i64, Time)>>>,
}

impl Gateways {
    pub(crate) fn new(api: Api) -> Self {
        Self { api, not_missing: Arc::default(), routes: Arc::default() }
    }

    /// Since when the Gateways have had this generation of the app's route to answer for, as far as this process knows.
    pub(crate) fn asked_since(&self, app: &Key, generation: i64) -> Time {
        let (mut routes, now) = (self.routes.lock(), (generation, Utc::now()));
        let known = routes.entry(app.clone()).or_insert(now);
        if known.0 != generation {
            *known = now;
        }
        known.1
    }

    pub(crate) fn forget(&self, app: &Key) {
        self.routes.lock().remove(app);
    }

    pub(crate) async fn lacks_class(&self, name: &str) -> bool {
        self.is_missing(&INGRESS_CLASS, &Key::new("", name)).await
    }

    /// The parent's key, if it is a Gateway that does not exist.
    pub(crate) async fn missing(&self, parent: &Gateway, namespace: &str) -> Option<Key> {
        let key = Key::new(parent.namespace.as_deref().unwrap_or(namespace), &parent.name);
        let is_gateway = parent.kind.as_deref().is_none_or(|kind| kind == GATEWAY.name());
        (is_gateway && self.is_missing(&GATEWAY, &key).await).then_some(key)
    }

    async fn is_missing(&self, kind: &Kind, key: &Key) -> bool {
        if self.not_missing.lock().get(key).is_some_and(|at| at.elapsed() < REMEMBER) {
            return false;
        }
        let is_missing = matches!(self.api.get::<IgnoredAny>(kind, key).await, Ok(None));
        let mut not_missing = self.not_missing.lock();
        not_missing.retain(|_, at| at.elapsed() < REMEMBER);
        not_missing.extend((!is_missing).then(|| (key.clone(), Instant::now())));
        is_missing
    }
}
