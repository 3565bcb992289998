//! Observes an app's children and pods.

use std::time::Duration;

use chrono::Utc;
use operator_core::{Api, Cache, Context, Controller, Failure, Key, Kind, Operator, Plan, Time, Watch};
use serde::de::DeserializeOwned;

use crate::{
    api::{WebApp, WebAppStatus},
    configuration::ConfigWatcher,
    kubelet,
    observed::{APP_LABEL, AUTOSCALER, BUDGET, DEPLOYMENT, INGRESS, Observed, Pod, ROUTE, SERVICE},
    plan::{self, Step},
    replica_sets,
    settings::Settings,
};

/// Adds the WebApp controller to an operator.
pub fn setup(operator: &mut Operator, settings: Settings) {
    let [deployments, services, ingresses, autoscalers, budgets] =
        [DEPLOYMENT, SERVICE, INGRESS, AUTOSCALER, BUDGET].map(|kind| operator.cache(operator.managed(kind)));
    let routes = operator.cache(operator.managed(ROUTE).optional());
    let pods = operator.summaries(Watch::all(Kind::new("v1", "Pod", "pods")).labelled(APP_LABEL).indexed_by(APP_LABEL));
    let configuration = settings.restart_on_config_change.then(|| ConfigWatcher::watch(operator));

    let apps = WebApps { api: operator.api(), deployments, services, routes, autoscalers, pods, configuration };
    let triggers = operator.add(apps.clone());
    for children in [&apps.deployments, &apps.services, &apps.routes, &apps.autoscalers, &ingresses, &budgets] {
        triggers.owns(children);
    }
    triggers.follows(&apps.pods);
    apps.configuration.inspect(|configuration| configuration.trigger(&triggers));
}

#[derive(Clone)]
struct WebApps {
    api: Api,
    deployments: Cache,
    services: Cache,
    routes: Cache,
    autoscalers: Cache,
    pods: Cache<Pod>,
    configuration: Option<ConfigWatcher>,
}

impl Controller for WebApps {
    type Resource = WebApp;
    type Observed = Observed;
    type Step = Step;
    type Status = WebAppStatus;

    const NAME: &'static str = "webapp";
    const PLANS_FROM_STATUS: bool = false;

    async fn observe(&self, app: &WebApp) -> Result<Observed, Failure> {
        let key = Key::of(app);
        let mut observed = Observed {
            deployment: child(&self.deployments, &key)?,
            service: child(&self.services, &key)?,
            route: child(&self.routes, &key)?,
            lacks_gateway_api: !self.routes.is_served(),
            has_autoscaler: self.autoscalers.get(&key).is_some(),
            configuration: self.configuration.as_ref().and_then(|configuration| configuration.observe(app)),
            pods: self.pods.of(&key),
            ..Observed::default()
        };
        // These two lists only explain a failure, so the app is reconciled even if they cannot be read.
        if plan::needs_rejections(&observed) {
            observed.rejections = replica_sets::rejections(&self.api, &key).await.ok();
        }
        if let Some(pod) = plan::pod_to_explain(&observed, Utc::now()) {
            let warning = kubelet::last_warning(&self.api, &pod).await.ok().flatten();
            observed.warnings.extend(warning.map(|warning| (pod.key.name, warning)));
        }
        Ok(observed)
    }

    fn plan(&self, app: &WebApp, observed: &Observed, now: Time) -> Plan<Step, WebAppStatus> {
        plan::plan(app, observed, now)
    }

    async fn act(&self, _: &WebApp, Step::Scale(replicas): Step, context: &Context<'_>) -> Result<(), Failure> {
        context.scale(replicas).await.map_err(|failure| failure.during("set spec.replicas for the autoscaler"))?;
        Err(Failure::wait(Duration::from_secs(1), "waiting for the new replica count to reach the operator's cache"))
    }

    fn forget(&self, app: &Key) {
        self.configuration.as_ref().inspect(|configuration| configuration.forget(app));
    }
}

fn child<T: DeserializeOwned>(cache: &Cache, key: &Key) -> serde_json::Result<Option<T>> {
    cache.get(key).map(|child| child.decode()).transpose()
}
