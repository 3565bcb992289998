//! Observes an app's children and pods.

use std::time::Duration;

use chrono::Utc;
use operator_core::{Api, Cache, Context, Controller, Failure, Key, Kind, Object, Operator, Plan, Time, Watch};

use crate::{
    api::{WebApp, WebAppStatus, conditions},
    caches::Caches,
    checks::Sampler,
    configuration::ConfigWatcher,
    gateways::Gateways,
    kubelet,
    names::{self, APP_LABEL},
    observed::{Observed, Pod},
    plan::{self, Step},
    replica_sets,
    revision_store::RevisionStore,
    settings::Settings,
};

/// Adds the WebApp controller to an operator.
pub fn setup(operator: &mut Operator, settings: Settings) {
    let caches = Caches::watch(operator);
    let pods = operator.summaries(Watch::all(Kind::new("v1", "Pod", "pods")).labelled(APP_LABEL).indexed_by(APP_LABEL));
    let configuration = settings.restart_on_config_change.then(|| ConfigWatcher::watch(operator));
    let (api, revisions, sampler) =
        (operator.api(), RevisionStore::watch(operator), Sampler::new(settings.prometheus_url.0));

    let apps = WebApps { gateways: Gateways::new(api.clone()), api, caches, pods, revisions, sampler, configuration };
    let triggers = operator.add(apps.clone());
    for children in apps.caches.all() {
        triggers.owns(children);
    }
    triggers.follows(&apps.revisions.0).watches(&apps.pods, |pod: &Object<Pod>| {
        let app = pod.summary.guest.as_ref().map(|guest| &*guest.app).or(pod.meta.instance.as_deref());
        app.map(|app| pod.meta.key.sibling(app))
    });
    apps.sampler.trigger(&triggers);
    apps.configuration.inspect(|configuration| configuration.trigger(&triggers));
}

#[derive(Clone)]
struct WebApps {
    api: Api,
    caches: Caches,
    gateways: Gateways,
    pods: Cache<Pod>,
    revisions: RevisionStore,
    sampler: Sampler,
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
        let revisions = self.revisions.observe(app)?;
        let needs_first = app.spec.release.is_some() && revisions.is_empty();
        let mut observed = self.caches.children(app, needs_first).await?;
        if let Some(live) = observed.deployment.as_ref().filter(|live| needs_first && !live.is_uniform()) {
            observed.release.serving_template = replica_sets::earlier_template(&self.api, &key, live).await?;
        }
        observed.release.revisions = revisions;
        observed.release.samples = self.sampler.observe(&key, &plan::check_ids(app, &observed));
        observed.release.has_prometheus = self.sampler.has_prometheus();
        observed.configuration = self.configuration.as_ref().and_then(|configuration| configuration.observe(app));
        (observed.pods, observed.release.pods) =
            self.pods.of(&key).into_iter().partition(|pod| pod.summary.guest.is_none());
        if app.spec.release.is_some() || observed.release.canary.is_some() {
            observed.release.pods.extend(self.pods.of(&key.sibling(&names::isolated(app))));
        }
        observed.route_changed =
            observed.route.as_ref().map(|it| self.gateways.asked_since(&key, it.metadata.generation));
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

    async fn act(&self, app: &WebApp, step: Step, context: &Context<'_>) -> Result<(), Failure> {
        match step {
            Step::Scale(replicas) => {
                context
                    .scale(replicas)
                    .await
                    .map_err(|failure| failure.during("set spec.replicas for the autoscaler"))?;
                let message = "waiting for the new replica count to reach the operator's cache";
                return Err(Failure::wait(Duration::from_secs(1), message));
            }
            Step::Revise(write) => self.revisions.write(app, &write, context).await?,
            Step::Announce(event) => context.publish(event).await,
            Step::MarkDrained(canary, at) => self.caches.mark_drained(&canary, at).await?,
            Step::Sample(id, probe) => self.sampler.start(Key::of(app), id, probe),
        }
        Ok(())
    }

    fn forget(&self, app: &Key) {
        self.gateways.forget(app);
        self.sampler.forget(app);
        self.configuration.as_ref().inspect(|configuration| configuration.forget(app));
    }
}
