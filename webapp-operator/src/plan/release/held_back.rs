//! An app as its Services must see it while its Deployment runs an earlier revision than the spec's.

use serde_json::{Value, json};

use crate::{
    api::{Service, WebApp},
    manifest::{self, items, text},
    names,
    plan::template::Template,
};

/// An earlier revision may have another port and other labels.
pub(super) fn app(app: &WebApp, running: &Template, is_earlier: bool) -> WebApp {
    let mut held = app.clone();
    let port = &running.pod()["containers"][0]["ports"][0];
    let number = port["containerPort"].as_u64().and_then(|number| number.try_into().ok());
    let number = number.filter(|_| is_earlier && app.spec.port > 0);
    if let Some(number) = number {
        (held.spec.port, held.spec.port_name) = (number, Some(text(&port["name"]).into()));
    }
    for service in held.spec.service.iter_mut().chain(held.spec.extra_services.iter_mut().flatten()) {
        service.selector.take_if(|selector| !manifest::selects(&json!(selector), running.labels()));
        number.inspect(|number| retarget(service, app, *number));
    }
    held
}

/// Leads the entries of `ports` that are for `spec.port` to this number instead.
fn retarget(service: &mut Service, app: &WebApp, number: u16) {
    let Some(given) = service.ports.as_deref() else { return };
    let retarget = |port: &Value| {
        let target = port.get("targetPort").unwrap_or(&port["port"]);
        let is_main = *target == app.spec.port || *target == names::port(app);
        manifest::overlay(port.clone(), &is_main.then(|| json!({"targetPort": number})).into())
    };
    service.ports = serde_json::from_value(items(given).iter().map(retarget).collect()).ok();
}
