//! The watched children, and how an app's are found among them.

use std::sync::Arc;

use operator_core::{Api, Cache, Child, Failure, Key, Kind, Meta, Object, Operator, Owner, Ownership, Patch, Time};
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use crate::{
    api::WebApp,
    manifest,
    names::{self, AUTOSCALER, BUDGET, DEPLOYMENT, DRAINED, INGRESS, JOB, ROUTE, SERVICE},
    observed::{Foreign, Observed, Published},
};

#[derive(Clone)]
pub(crate) struct Caches {
    api: Api,
    deployments: Cache,
    services: Cache,
    ingresses: Cache,
    routes: Cache,
    autoscalers: Cache,
    budgets: Cache,
    jobs: Cache,
}

impl Caches {
    pub(crate) fn watch(operator: &mut Operator) -> Self {
        let [deployments, services, ingresses, autoscalers, budgets, jobs] =
            [DEPLOYMENT, SERVICE, INGRESS, AUTOSCALER, BUDGET, JOB].map(|kind| operator.cache(operator.managed(kind)));
        let routes = operator.cache(operator.managed(ROUTE).optional());
        Self { api: operator.api(), deployments, services, ingresses, routes, autoscalers, budgets, jobs }
    }

    pub(crate) fn all(&self) -> [&Cache; 7] {
        [&self.deployments, &self.services, &self.ingresses, &self.routes, &self.autoscalers, &self.budgets, &self.jobs]
    }

    /// An observation of the app's children, and of what has their names. With `needs_template`, it has the live
    /// Deployment's.
    pub(crate) async fn children(&self, app: &WebApp, needs_template: bool) -> Result<Observed, Failure> {
        let (spec, key) = (&app.spec, Key::of(app));
        let observed = Observed { lacks_gateway_api: !self.routes.is_served(), ..Observed::default() };
        let mut search = Search { api: &self.api, app, observed };
        // The caches lack the objects of others. Asking for them costs requests, so it is done only where using their
        // name could do harm. Elsewhere the create fails, and says so.
        let adopts = spec.adopt == Some(true);
        let selects_freely = spec.selector.is_some() || names::services(app).any(|(_, it)| it.selector.is_some());
        let publishes = spec.ingress.is_some() || spec.route.is_some();

        let deployment = search.find(&self.deployments, DEPLOYMENT, names::app(app), adopts || selects_freely).await?;
        search.observed.deployment = decode(&deployment)?;
        if needs_template || adopts {
            search.observed.live_template = decode::<Value>(&deployment)?.map(|mut it| it["spec"]["template"].take());
        }
        for (name, _) in names::services(app) {
            let service = search.find(&self.services, SERVICE, name, adopts || publishes).await?;
            search.observed.services.extend(decode(&service)?);
        }
        if let Some(name) = names::ingress(app) {
            search.observed.ingress = decode(&search.find(&self.ingresses, INGRESS, name, adopts).await?)?;
        }
        if let Some(name) = names::route(app).filter(|_| self.routes.is_served()) {
            search.observed.route = decode(&search.find(&self.routes, ROUTE, name, adopts).await?)?;
        }
        if let Some(name) = names::autoscaler(app) {
            search.observed.autoscaler = decode(&search.find(&self.autoscalers, AUTOSCALER, name, adopts).await?)?;
        }
        if let Some(name) = names::budget(app) {
            search.find(&self.budgets, BUDGET, &name, adopts).await?;
        }

        let mut observed = search.observed;
        let ours = |cache: &Cache| cache.of(&key).into_iter().filter(|it| is_owned_by(app, it));
        for service in ours(&self.services) {
            if observed.service(&service.meta.key.name).is_none() {
                observed.services.push(service.decode()?);
            }
        }
        for (kind, cache) in [(INGRESS, &self.ingresses), (ROUTE, &self.routes)] {
            for object in ours(cache) {
                let found: Value = object.decode()?;
                let backends = manifest::backends(&found["spec"], &key.namespace);
                let services = backends.iter().map(|backend| backend.name.into()).collect();
                observed.published.push(Published {
                    kind: kind.clone(),
                    name: object.meta.key.name.to_string(),
                    services,
                });
            }
        }
        let ours_or_orphaned = |cache: &Cache| {
            cache
                .of(&key)
                .into_iter()
                .filter(|it| !it.meta.deleting && (it.meta.owner.is_none() || is_owned_by(app, it)))
        };
        let mut others = ours_or_orphaned(&self.deployments).filter(|it| it.meta.key != key);
        if let Some(canary) = others.find(|it| *it.meta.key.name == names::canary(app)) {
            observed.release.canary = Some((canary.meta.clone(), canary.decode()?));
        }
        observed.release.jobs = ours_or_orphaned(&self.jobs).map(|job| job.decode()).collect::<Result<_, _>>()?;
        if app.spec.release.is_some() || observed.release.canary.is_some() {
            for (kind, cache) in [(DEPLOYMENT, &self.deployments), (SERVICE, &self.services), (JOB, &self.jobs)] {
                let is_of_release = |name: &str| kind == JOB || name == names::canary(app);
                let orphans =
                    ours_or_orphaned(cache).filter(|it| it.meta.owner.is_none() && is_of_release(&it.meta.key.name));
                observed.release.orphans.extend(orphans.map(|orphan| Child::kept(kind.clone(), &orphan.meta.key.name)));
            }
        }
        if !observed.adoptees.is_empty() {
            observed.neighbours = self.neighbours(&key.namespace).await?;
        }
        Ok(observed)
    }

    /// Says when a canary may be deleted.
    pub(crate) async fn mark_drained(&self, canary: &Meta, at: Time) -> Result<(), Failure> {
        let metadata = json!({"uid": canary.uid, "annotations": {DRAINED: at}});
        self.deployments.patch(&canary.key, &Patch::Merge(json!({"metadata": metadata}))).await?;
        Ok(())
    }

    async fn neighbours(&self, namespace: &str) -> Result<Vec<(Kind, Value)>, Failure> {
        let mut all = Vec::new();
        for kind in [SERVICE, INGRESS, AUTOSCALER, BUDGET].into_iter().chain(self.routes.is_served().then_some(ROUTE)) {
            let objects = self.api.find_labelled(&kind, namespace, "").await?;
            all.extend(objects.into_iter().map(|object| (kind.clone(), object)));
        }
        Ok(all)
    }
}

struct Search<'a> {
    api: &'a Api,
    app: &'a WebApp,
    observed: Observed,
}

impl Search<'_> {
    /// The object of this name, if it is the app's or about to be. One that is not is noted.
    async fn find(&mut self, cache: &Cache, kind: Kind, name: &str, ask: bool) -> Result<Option<Arc<Object>>, Failure> {
        let key = Key::of(self.app).sibling(name);
        let object = match cache.get(&key) {
            None if ask => cache.fetch(&key).await?.map(Arc::new),
            cached => cached,
        };
        let Some(object) = object else { return Ok(None) };
        if is_owned_by(self.app, &object) {
            return Ok(Some(object));
        }
        let uid = self.app.metadata.uid.as_deref().unwrap_or_default().into();
        let app = Owner { kind: "WebApp".into(), name: names::app(self.app).into(), uid };
        let owner = match Ownership::of(&object.decode::<Value>()?["metadata"], self.api.operator(), &app) {
            Ownership::Ours | Ownership::Orphan => return Ok(Some(object)),
            Ownership::Leftover => return Ok(None),
            Ownership::Ownerless if self.app.spec.adopt == Some(true) => {
                self.observed.adoptees.push((kind, name.into()));
                return Ok(Some(object));
            }
            Ownership::Ownerless => None,
            Ownership::Foreign(owner) => Some(owner),
        };
        self.observed.foreign.push(Foreign { kind, name: name.into(), owner });
        Ok(None)
    }
}

fn is_owned_by(app: &WebApp, object: &Object) -> bool {
    object.meta.owner.as_ref().is_some_and(|owner| Some(&*owner.uid) == app.metadata.uid.as_deref())
}

fn decode<T: DeserializeOwned>(object: &Option<Arc<Object>>) -> serde_json::Result<Option<T>> {
    object.as_ref().map(|object| object.decode()).transpose()
}
