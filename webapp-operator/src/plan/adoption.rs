//! What keeps an app from using the objects that have its names. While anything does, none of them is touched.

use operator_core::{Child, Health, Kind};
use serde_json::{Value, json};

use super::{children::Desired, metadata::has_own_selector};
use crate::{
    api::{WebApp, reasons},
    manifest::{self, items, protocol, same_port, text},
    names::{self, ADOPT, AUTOSCALER, BUDGET, DEPLOYMENT, INGRESS, ROUTE, SERVICE, TEMPLATE},
    observed::{Observed, Service},
};

/// The app with the names that its container and its port have in the adopted Deployment, where the spec gives none.
/// Other objects and the former manifests refer to them.
pub(super) fn with_adopted_names(app: &WebApp, observed: &Observed) -> Option<WebApp> {
    let pod = &observed.live_template.as_ref().filter(|_| app.spec.adopt == Some(true))?["spec"];
    let extra = items(app.spec.extra_containers.as_deref().unwrap_or(&Value::Null));
    let candidates =
        || items(&pod["containers"]).iter().filter(|it| extra.iter().all(|extra| extra["name"] != it["name"]));
    let is_the_port = |port: &&Value| port["containerPort"] == app.spec.port;
    let is_ours = observed.deployment.as_ref().is_some_and(|live| live.pod_annotation(TEMPLATE).is_some());
    let listening = candidates().find(|it| !is_ours && items(&it["ports"]).iter().any(|port| is_the_port(&port)));
    let container = listening.or_else(|| candidates().next())?;
    let port = items(&container["ports"]).iter().find(|port| is_ours || is_the_port(port));

    let mut app = app.clone();
    app.spec.container_name.get_or_insert(text(&container["name"]).into());
    app.spec.port_name = app.spec.port_name.or_else(|| Some(port?["name"].as_str()?.into()));
    Some(app)
}

pub(super) fn blocker(app: &WebApp, observed: &Observed, desired: &Desired) -> Option<Health> {
    name_taken(app, observed).or_else(|| selector_mismatch(app, observed)).or_else(|| {
        let adoption = Adoption { app, observed, desired };
        let adoptees = desired.services.all.iter().filter(|service| observed.is_adoptee(&SERVICE, service.name()));
        let of_services = adoptees.filter_map(|it| adoption.harm_to_service(observed.service(it.name())?, it));
        let of_neighbours = observed.neighbours.iter().filter_map(|(kind, object)| adoption.conflict(kind, object));
        let all: Vec<_> = of_services.chain(of_neighbours).collect();
        (!all.is_empty())
            .then(|| Health::stalled(reasons::ADOPTION_BLOCKED, format!("cannot adopt: {}", all.join("; "))))
    })
}

/// A Service with the user's selector could publish the pods of somebody else's Deployment, and half an adoption would
/// leave an object that works against the rest.
fn name_taken(app: &WebApp, observed: &Observed) -> Option<Health> {
    let selects_freely =
        has_own_selector(app, observed) || names::services(app).any(|(_, service)| service.selector.is_some());
    let mut foreign = observed.foreign.iter();
    let taken = foreign.find(|it| !observed.adoptees.is_empty() || (it.kind == DEPLOYMENT && selects_freely))?;
    let cause = match &taken.owner {
        Some(owner) => format!("belongs to {owner}; delete it or use another name"),
        None => "is not this app's; set spec.adopt to take it over, or use another name".into(),
    };
    Some(Health::stalled(reasons::NAME_TAKEN, format!("{} {} exists and {cause}", taken.kind.name(), taken.name)))
}

fn selector_mismatch(app: &WebApp, observed: &Observed) -> Option<Health> {
    let (given, live) = (app.spec.selector.as_deref()?, &observed.deployment.as_ref()?.spec.selector);
    let parts = |selector: &Value| {
        (manifest::overlay(json!({}), &selector["matchLabels"]), items(&selector["matchExpressions"]).to_vec())
    };
    (parts(given) != parts(live)).then(|| {
        let message =
            format!("the Deployment's selector is {live}, and cannot be changed; write that in spec.selector");
        Health::stalled(reasons::SELECTOR_MISMATCH, message)
    })
}

struct Adoption<'a> {
    app: &'a WebApp,
    observed: &'a Observed,
    desired: &'a Desired,
}

impl Adoption<'_> {
    /// The template of the pods that serve now.
    fn running(&self) -> &Value {
        self.observed.live_template.as_ref().unwrap_or(&self.desired.template.manifest)
    }

    fn running_labels(&self) -> &Value {
        &self.running()["metadata"]["labels"]
    }

    /// How the spec would cost a Service requests. All of this can be changed after the adoption.
    fn harm_to_service(&self, live: &Service, desired: &Child) -> Option<String> {
        let (name, spec) = (desired.name(), &desired.manifest()["spec"]);
        if !manifest::selects(&live.spec.selector, self.running_labels()) {
            return Some(format!(
                "Service {name} does not select this app's pods, so give the app's Service another name"
            ));
        }
        if !manifest::selects(&spec["selector"], self.running_labels()) {
            return Some(format!(
                "Service {name} would lose the running pods, so set its selector to {}",
                live.spec.selector
            ));
        }
        if !manifest::selects(&live.spec.selector, &spec["selector"]) {
            return Some(format!(
                "Service {name} would select more pods than now, so set its selector to {}",
                live.spec.selector
            ));
        }
        if spec["type"] != live.spec.r#type {
            return Some(format!("Service {name} has the type {}, so set that type", live.spec.r#type));
        }
        items(&live.spec.ports).iter().find_map(|port| {
            let it = format!("port {}/{} of Service {name}", port["port"], protocol(port));
            let Some(ours) = same_port(&spec["ports"], port) else {
                return Some(format!("{it} is not in the spec, so add it with service.port or extraPorts"));
            };
            let target = manifest::target(port, &self.running()["spec"]);
            if let Some(target) = target.filter(|it| Some(*it) != manifest::target(ours, self.desired.template.pod())) {
                return Some(format!("{it} leads to port {target} of the pods, so write that port"));
            }
            let (theirs, ours) = (text(&port["name"]), text(&ours["name"]));
            (theirs != ours).then(|| format!("{it} is named \"{theirs}\", so write that name"))
        })
    }

    fn serves_others(&self, kind: &Kind, object: &Value) -> bool {
        let spec = &object["spec"];
        if *kind == AUTOSCALER {
            let target = &spec["scaleTargetRef"];
            !(["Deployment", "WebApp"].contains(&text(&target["kind"])) && target["name"] == names::app(self.app))
        } else if *kind == BUDGET {
            !manifest::matches(&spec["selector"], self.running_labels())
        } else {
            // A Service that is being renamed is the app's too.
            let is_own = |name| self.desired.services.spec(name).is_some() || self.observed.service(name).is_some();
            let backends = manifest::backends(spec, text(&object["metadata"]["namespace"]));
            backends.iter().any(|backend| !(backend.is_local_service && is_own(backend.name)))
        }
    }

    /// How an object that the spec does not name would work against the app, or lose its requests.
    fn conflict(&self, kind: &Kind, object: &Value) -> Option<String> {
        let (metadata, spec) = (&object["metadata"], &object["spec"]);
        let name = text(&metadata["name"]);
        let owner = items(&metadata["ownerReferences"]).first();
        let is_ours = owner.is_some_and(|owner| owner["uid"].as_str() == self.app.metadata.uid.as_deref());
        let it = format!("{} {name}", kind.name());
        if is_ours || self.observed.is_adoptee(kind, name) {
            let is_taken = !is_ours && self.serves_others(kind, object);
            return is_taken
                .then(|| format!("{it} serves something else than this app, so give the app's another name"));
        }
        let must_go = |does: &str, field: &str| match owner {
            Some(owner) => {
                format!("{it} {does}, and belongs to {} {}, so delete that", text(&owner["kind"]), text(&owner["name"]))
            }
            None => format!("{it} {does}, so write it as spec.{field} with that name, or delete it"),
        };
        let may_stay = |does: &str, field: &str| {
            let is_left = owner.is_some() || metadata["annotations"][ADOPT] == "false";
            (!is_left).then(|| format!("{}, or annotate it with {ADOPT}=false to leave it", must_go(does, field)))
        };
        if *kind == AUTOSCALER {
            let fights = spec["scaleTargetRef"]["kind"] == DEPLOYMENT.name() && !self.serves_others(kind, object);
            fights.then(|| must_go("scales the Deployment", "autoscaling"))
        } else if *kind == BUDGET && manifest::matches(&spec["selector"], self.running_labels()) {
            // Two budgets on one pod make every eviction fail.
            match self.app.spec.disruption_budget {
                Some(_) => Some(must_go("covers the same pods as the app's budget", "disruptionBudget")),
                None => may_stay("covers the app's pods", "disruptionBudget"),
            }
        } else if *kind == SERVICE && manifest::selects(&spec["selector"], self.running_labels()) {
            let loses_them = !manifest::selects(&spec["selector"], self.desired.template.labels());
            loses_them.then(|| format!("{it} selects the pods by {}, so add that to spec.podLabels", spec["selector"]))
        } else if [INGRESS, ROUTE].contains(kind) {
            let is_the_apps = !manifest::backends(spec, "").is_empty() && !self.serves_others(kind, object);
            may_stay("leads to the app", if *kind == INGRESS { "ingress" } else { "route" }).filter(|_| is_the_apps)
        } else {
            None
        }
    }
}
