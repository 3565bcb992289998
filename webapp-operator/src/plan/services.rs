//! The Services.

use operator_core::Child;
use serde_json::{Value, json};

use super::{
    metadata::{self, child},
    template::{Template, port_reference},
};
use crate::{
    api::{Service, ServiceType, WebApp},
    manifest::{self, items, overlay, protocol, same_port},
    names::{self, APP_LABEL, SERVICE, TEMPLATE},
    observed::{self, Observed},
};

const HTTP: u16 = 80;

/// An app's Services as they should be, `spec.service` first.
pub(super) struct Services {
    pub(super) all: Vec<Child>,
    /// Of each, the port for `spec.port`, or else its first.
    main_ports: Vec<Value>,
}

impl Services {
    /// With `needs_our_label`, they select only pods whose [`APP_LABEL`] names the app, whatever their selectors say.
    pub(super) fn of(app: &WebApp, observed: &Observed, template: &Template, needs_our_label: bool) -> Self {
        let is_rolled_out = (observed.deployment.as_ref())
            .is_none_or(|live| live.pod_annotation(TEMPLATE) == Some(&template.hash) && live.is_rolled_out());
        let service = |(index, (name, service)): (usize, (&str, &Service))| {
            let live = observed.service(name);
            let mut ports = ports(app, service, live, index == 0);
            if let Some(live) = live.filter(|_| !is_rolled_out) {
                target_old_pods_too(&mut ports, live, template);
            }
            let is_main = |port: &&Value| manifest::target(port, template.pod()) == Some(app.spec.port.into());
            let main_port = ports.iter().find(is_main).or(ports.first()).cloned().unwrap_or_default();
            let mut selector = selector(app, observed, service, live, is_rolled_out);
            if needs_our_label {
                selector[APP_LABEL] = names::app(app).into();
            }
            let spec = json!({"type": service.r#type.unwrap_or_default(), "selector": selector, "ports": ports});
            let spec = overlay(spec, &json!(service.settings));
            (child(SERVICE, app, name, (&service.labels, &service.annotations), spec), main_port)
        };
        let (all, main_ports) = names::services(app).enumerate().map(service).unzip();
        Self { all, main_ports }
    }

    pub(super) fn spec(&self, name: &str) -> Option<&Value> {
        self.all.iter().find(|service| service.name() == name).map(|service| &service.manifest()["spec"])
    }

    /// The name and the main port of this Service, or of the first if the name is missing or empty.
    pub(super) fn backend<'a>(&'a self, name: Option<&'a str>) -> (&'a str, &'a Value) {
        let name = name.filter(|name| !name.is_empty()).or(self.all.first().map(Child::name)).unwrap_or_default();
        let found = self.all.iter().zip(&self.main_ports).find(|(service, _)| service.name() == name);
        (name, found.map_or(&Value::Null, |(_, port)| port))
    }
}

fn ports(app: &WebApp, service: &Service, live: Option<&observed::Service>, is_first: bool) -> Vec<Value> {
    if let Some(given) = service.ports.as_deref() {
        return items(given)
            .iter()
            .map(|port| overlay(json!({"protocol": "TCP", "targetPort": port["port"]}), port))
            .collect();
    }
    let mut main = json!({
        "protocol": protocol(&json!(app.spec.port_settings)),
        "port": service.port.unwrap_or(HTTP),
        // A named target reaches both old and new pods during a rollout that changes the number.
        "targetPort": port_reference(app),
        "nodePort": service.node_port,
        "appProtocol": service.app_protocol,
    });
    // Proxies know a port by its name, and drop requests while that changes. So an adopted port keeps its own.
    let adopted = live.filter(|_| app.spec.adopt == Some(true)).and_then(|live| same_port(&live.spec.ports, &main));
    let name = service.port_name.as_deref().or(adopted.map(|port| manifest::text(&port["name"])));
    main["name"] = Some(name.unwrap_or(names::port(app))).filter(|name| !name.is_empty()).into();

    let has_node_ports = is_first && service.r#type.unwrap_or_default() != ServiceType::ClusterIp;
    let exposed = app.spec.extra_ports.iter().flatten().filter(|port| port.expose != Some(false));
    let extra = exposed.map(|port| {
        let name = port.name.as_deref().filter(|name| !name.is_empty());
        json!({
            "name": name,
            "protocol": protocol(&json!(port.settings)),
            "port": port.service_port.unwrap_or(port.port),
            "targetPort": name.map_or(json!(port.port), Into::into),
            "nodePort": port.node_port.filter(|_| has_node_ports),
            "appProtocol": port.app_protocol,
        })
    });
    let mut ports: Vec<Value> = (app.spec.port > 0).then_some(main).into_iter().chain(extra).collect();
    if ports.len() > 1 {
        for port in ports.iter_mut().filter(|port| port["name"].is_null()) {
            port["name"] = format!("{}-{}", protocol(port).to_lowercase(), port["port"]).into();
        }
    }
    ports
}

/// Old pods may have another name for a port, or none. Until they are gone, its number is the target.
fn target_old_pods_too(ports: &mut [Value], live: &observed::Service, template: &Template) {
    for port in ports {
        if same_port(&live.spec.ports, port).is_some_and(|live| live["targetPort"] != port["targetPort"])
            && let Some(number) = manifest::target(port, template.pod())
        {
            port["targetPort"] = number.into();
        }
    }
}

fn selector(
    app: &WebApp,
    observed: &Observed,
    service: &Service,
    live: Option<&observed::Service>,
    is_rolled_out: bool,
) -> Value {
    if let Some(given) = &service.selector {
        return json!(given);
    }
    let mut deployment = metadata::selector(app, observed);
    let needs_our_label = match metadata::has_own_selector(app, observed) {
        // A Service has no expressions, and without them the labels could select more pods.
        true => !items(&deployment["matchExpressions"]).is_empty(),
        // The pods of the kubebuilder tutorial's operator, which this one can replace, lack the label.
        false => is_rolled_out || live.is_some_and(|live| live.spec.selector[APP_LABEL].is_string()),
    };
    overlay(deployment["matchLabels"].take(), &needs_our_label.then(|| json!({APP_LABEL: names::app(app)})).into())
}
