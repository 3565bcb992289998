//! Observes an app's children and pods.

use std::time::Duration;

use chrono::Utc;
use operator_core::{Api, Cache, Context, Controller, Failure, Key, Kind, Operator, Plan, Time, Watch};

use crate::{
    api::{WebApp, WebAppStatus, conditions},
    caches::Caches,
    configuration::ConfigWatcher,
    gateways::Gateways,
    kubelet,
    names::APP_LABEL,
    observed::{Observed, Pod},
    plan::{self, Step},
    replica_sets,
    settings::Settings,
};

/// Adds the WebApp controller to an operator.
pub fn setup(operator: &mut Operator, settings: Settings) {
    let caches = Caches::watch(operator);
    let pods = operator.summaries(Watch::all(Kind::new("v1", "Pod", "pods")).labelled(APP_LABEL).indexed_by(APP_LABEL));
    let configuration = settings.restart_on_config_change.then(|| ConfigWatcher::watch(operator));

    let apps = WebApps { api: operator.api(), caches, pods, gateways: Gateways::new(operator.api()), configuration };
    let triggers = operator.add(apps.clone());
    for children in apps.caches.all() {
        triggers.owns(children);
    }
    triggers.follows(&apps.pods);
    apps.configuration.inspect(|configuration| configuration.trigger(&triggers));
}

#[derive(Clone)]
struct WebApps {
    api: Api,
    caches: Caches,
    gateways: Gateways,
    pods: Cache<Pod>,
    configuration: Option<ConfigWatcher>,
}

impl Controller for WebApps {
    type Resource = WebApp;
    type Observed = Observed;
    type Step = Step;
    type Status = WebAppStatus;

    const NAME: &'static str = "webapp";
    const CONDITIONS: &'static [&'static str] = &[conditions::SCALING_ACTIVE, conditions::UNWISE_SETTINGS];
    const PLANS_FROM_STATUS: bool = false;

    async fn observe(&self, app: &WebApp) -> Result<Observed, Failure> {
        let key = Key::of(app);
        let mut observed = self.caches.children(app).await?;
        observed.configuration = self.configuration.as_ref().and_then(|configuration| configuration.observe(app));
        observed.pods = self.pods.of(&key);
        // These requests only explain a failure, so the app is reconciled even if they fail.
        if plan::needs_rejections(&observed) {
            observed.rejections = replica_sets::rejections(&self.api, &key).await.ok();
        }
        if let Some(pod) = plan::pod_to_explain(app, &observed, Utc::now()) {
            observed.events = kubelet::events(&self.api, &pod).await.ok().map(|events| (pod.key.name, events));
        }
        if let Some(class) = observed.ingress.as_ref().and_then(|ingress| ingress.spec.ingress_class_name.as_ref()) {
            observed.lacks_ingress_class = self.gateways.lacks_class(class).await;
        }
        for parent in app.spec.route.iter().filter(|_| observed.route.is_some()).flat_map(|route| &route.parent_refs) {
            if observed.missing_gateway.is_none() {
                observed.missing_gateway =
                    self.gateways.missing(parent, &key.namespace).await.map(|key| key.to_string());
            }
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
