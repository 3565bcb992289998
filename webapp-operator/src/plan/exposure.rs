//! The Service, the Ingress and the route, and the address that follows from them.

use operator_core::Child;
use serde_json::{Value, json};

use super::{
    metadata::{child, legacy_selector, selector},
    workload::PORT_NAME,
};
use crate::{
    api::{Host, Ingress, Path, ServiceType, WebApp},
    observed::{APP_LABEL, Deployment, INGRESS, Observed, ROUTE, SERVICE, TEMPLATE},
};

const HTTP: u16 = 80;

pub(super) fn service(app: &WebApp, observed: &Observed) -> Child {
    let service = app.spec.service.clone().unwrap_or_default();
    // The target port is named, so that during a rollout that changes `spec.port`, old and new pods are both reached.
    let (selector, target) = match serves_legacy_pods(observed) {
        true => (legacy_selector(app), json!(app.spec.port)),
        false => (selector(app), json!(PORT_NAME)),
    };
    let port = json!({"name": PORT_NAME, "protocol": "TCP", "port": port(app), "targetPort": target, "nodePort": service.node_port});
    let spec = json!({"type": service.r#type.unwrap_or_default(), "selector": selector, "ports": [port]});
    child(SERVICE, app, service.annotations.as_ref(), spec)
}

/// Whether the Service still selects pods of the kubebuilder tutorial's operator, which this one can replace. Those
/// pods have neither our label nor a named port.
fn serves_legacy_pods(observed: &Observed) -> bool {
    let has_only_our_pods = |deployment: &Deployment| {
        deployment.spec.selector.match_labels.contains_key(APP_LABEL)
            || (deployment.pod_annotation(TEMPLATE).is_some() && deployment.is_rolled_out())
    };
    match (&observed.service, &observed.deployment) {
        (Some(service), _) if service.spec.selector.contains_key(APP_LABEL) => false,
        (_, Some(deployment)) => !has_only_our_pods(deployment),
        (service, None) => service.is_some(),
    }
}

pub(super) fn ingress(app: &WebApp) -> Option<Child> {
    let ingress = app.spec.ingress.as_ref()?;
    let backend = json!({"service": {"name": app.metadata.name, "port": {"name": PORT_NAME}}});
    let paths = json!([{"path": prefix(&ingress.path), "pathType": "Prefix", "backend": backend}]);
    let hosts: Vec<&Host> = hosts(ingress).collect();
    let spec = json!({
        "ingressClassName": ingress.class_name,
        "tls": ingress.tls_secret_name.as_ref().map(|secret| json!([{"hosts": hosts, "secretName": secret}])),
        "rules": hosts.iter().map(|host| json!({"host": host, "http": {"paths": paths}})).collect::<Value>(),
    });
    Some(child(INGRESS, app, ingress.annotations.as_ref(), spec))
}

pub(super) fn route(app: &WebApp) -> Option<Child> {
    let route = app.spec.route.as_ref()?;
    let spec = json!({
        "parentRefs": route.parent_refs,
        "hostnames": route.hostnames,
        "rules": [{
            "matches": [{"path": {"type": "PathPrefix", "value": prefix(&route.path)}}],
            "backendRefs": [{"name": app.metadata.name, "port": port(app)}],
        }],
    });
    Some(child(ROUTE, app, route.annotations.as_ref(), spec))
}

/// The app's most public address: ingress, route, load balancer or cluster DNS, in that order.
pub(super) fn url(app: &WebApp, observed: &Observed) -> String {
    let spec = &app.spec;
    let by_ingress = || {
        let ingress = spec.ingress.as_ref()?;
        public_url(ingress.tls_secret_name.is_some(), hosts(ingress), &ingress.path)
    };
    let by_route = || {
        let route = spec.route.as_ref().filter(|_| !observed.lacks_gateway_api)?;
        public_url(route.https == Some(true), route.hostnames.iter().flatten(), &route.path)
    };
    let load_balancer = || {
        spec.service.as_ref().filter(|service| service.r#type == Some(ServiceType::LoadBalancer))?;
        let address = observed.service.as_ref()?.load_balancer()?;
        Some(if address.contains(':') { format!("[{address}]") } else { address.into() })
    };
    by_ingress().or_else(by_route).unwrap_or_else(|| {
        let [name, namespace] =
            [&app.metadata.name, &app.metadata.namespace].map(|it| it.as_deref().unwrap_or_default());
        let host = load_balancer().unwrap_or_else(|| format!("{name}.{namespace}.svc"));
        match port(app) {
            HTTP => format!("http://{host}"),
            port => format!("http://{host}:{port}"),
        }
    })
}

fn public_url<'a>(https: bool, mut hosts: impl Iterator<Item = &'a Host>, path: &Option<Path>) -> Option<String> {
    let Host(host) = hosts.find(|Host(host)| !host.starts_with('*'))?;
    Some(format!("{}://{host}{}", if https { "https" } else { "http" }, prefix(path).trim_end_matches('/')))
}

fn hosts(ingress: &Ingress) -> impl Iterator<Item = &Host> {
    std::iter::once(&ingress.host).chain(ingress.extra_hosts.iter().flatten())
}

fn prefix(path: &Option<Path>) -> &str {
    path.as_ref().map_or("/", |Path(path)| path)
}

fn port(app: &WebApp) -> u16 {
    app.spec.service.as_ref().and_then(|service| service.port).unwrap_or(HTTP)
}
