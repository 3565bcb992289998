//! All of an app's children, and which of them may be written now.

use operator_core::{Child, Time};

use super::{deployment::deployment, handover::Handover, routing, scaling, services::Services, template::Template};
use crate::{
    api::{WebApp, conditions::READY, reasons},
    names::{self, DEPLOYMENT, SERVICE},
    observed::Observed,
    release::trial::Mode,
};

/// The reasons that an app has only once all its children exist.
const AFTER_APPLY: [&str; 12] = [
    reasons::AVAILABLE,
    reasons::SUSPENDED,
    reasons::CRASHING,
    reasons::PROBE_FAILING,
    reasons::IMAGE_UNAVAILABLE,
    reasons::UNSCHEDULABLE,
    reasons::LOAD_BALANCER_PENDING,
    reasons::INGRESS_CLASS_MISSING,
    reasons::GATEWAY_MISSING,
    reasons::ROUTE_REFUSED,
    reasons::AWAITING_PROMOTION,
    reasons::ROLLED_BACK,
];

/// What the spec asks for.
pub(super) struct Desired {
    pub(super) replicas: u32,
    /// See [`scaling::replicas_to_restore`].
    pub(super) replicas_to_restore: Option<u32>,
    pub(super) template: Template,
    pub(super) handover: Option<Handover>,
    pub(super) services: Services,
    pub(super) ingress: Option<Child>,
    pub(super) route: Option<Child>,
    /// `None` leaves the Deployment as it is.
    pub(super) mode: Option<Mode>,
    /// The canary and the Job.
    pub(super) of_release: Vec<Child>,
}

impl Desired {
    pub(super) fn of(app: &WebApp, observed: &Observed, now: Time) -> Self {
        let replicas_to_restore = scaling::replicas_to_restore(app, observed);
        let mut replicas = match app.spec.suspended {
            Some(true) => 0,
            _ => replicas_to_restore.unwrap_or_else(|| scaling::replicas(app)),
        };
        let template = Template::of(app, observed);
        let handover = Handover::of(app, observed, &template, replicas, now);
        if handover.is_some_and(|handover| handover != Handover::Stopping) {
            // A lower count would stop adopted pods while they get requests.
            replicas = replicas.max(observed.deployment.as_ref().map_or(0, |live| live.spec.replicas));
        }
        let services = Services::of(app, observed, &template, handover.is_some_and(Handover::excludes_old_pods));
        let (ingress, route) = (routing::ingress(app, &services), routing::route(app, &services, 0));
        Self {
            replicas,
            replicas_to_restore,
            template,
            handover,
            services,
            ingress,
            route,
            mode: Some(Mode::Normal),
            of_release: Vec::new(),
        }
    }

    /// The children, once nothing stands in the way of any.
    pub(super) fn into_all(self, app: &WebApp, observed: &Observed) -> Vec<Child> {
        let autoscaler =
            scaling::autoscaler(app).filter(|_| self.replicas_to_restore.is_none() || observed.has_autoscaler());
        let optional = [self.ingress, self.route, autoscaler, scaling::budget(app, observed)];
        let deployment = match self.mode {
            Some(mode) => deployment(app, observed, &self.template, self.replicas, (mode, self.handover)),
            None => Child::kept(DEPLOYMENT, names::app(app)),
        };
        [deployment].into_iter().chain(self.services.all).chain(optional.into_iter().flatten()).collect()
    }

    /// The children to write or to keep now.
    pub(super) fn into_children(mut self, app: &WebApp, observed: &Observed) -> Vec<Child> {
        self.route.take_if(|_| observed.lacks_gateway_api);
        let mut kept = std::mem::take(&mut self.of_release);
        // Nothing is published in front of a Service before that is known to be ours. What is published stays while its
        // Service is created again, and goes if somebody else has taken that name.
        if self.services.all.iter().any(|service| observed.service(service.name()).is_none()) {
            let wanted = [self.ingress.take(), self.route.take()];
            let published = observed.published.iter().filter(|published| {
                wanted.iter().flatten().any(|child| *child.kind() == published.kind)
                    && !published.services.iter().any(|name| observed.is_foreign(&SERVICE, name))
            });
            kept.extend(published.map(|published| Child::kept(published.kind.clone(), &published.name)));
        }
        // A Service that was renamed serves until nothing of ours leads to it.
        let is_published = |name: &String| observed.published.iter().any(|published| published.services.contains(name));
        let names = observed.services.iter().map(|service| &service.metadata.name);
        let former = names.filter(|name| self.services.spec(name).is_none() && is_published(name));
        let former: Vec<_> =
            former.filter(|name| !kept.iter().any(|it| *it.kind() == SERVICE && it.name() == *name)).collect();
        kept.extend(former.into_iter().map(|name| Child::kept(SERVICE, name)));

        let status = app.status.as_ref().filter(|status| status.observed_generation == app.metadata.generation);
        let had_pods = status.is_some_and(|status| status.replicas > Some(0));
        let were_applied = app.condition(READY).is_some_and(|ready| AFTER_APPLY.contains(&ready.reason.as_str()));
        let mark = |child: Child| {
            let existed = were_applied || (had_pods && *child.kind() == DEPLOYMENT);
            // Only what this plan has seen and checked is adopted.
            let adopts = observed.is_adoptee(child.kind(), child.name());
            child.adopting(adopts).existed(existed)
        };
        self.into_all(app, observed).into_iter().map(mark).chain(kept).collect()
    }
}
