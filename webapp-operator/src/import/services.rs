//! Services, and the container's ports, in the shortest form that means the same.

use serde_json::{Value, json};

use super::{
    fields::{Fields, all_carried},
    input::Document,
    server::Part,
};
use crate::{
    api::ServiceSettings,
    manifest::{items, protocol, text},
    names::PORT,
};

/// A Service as an entry of `extraServices`, with all its `ports`. `selector` is the Deployment's.
pub(super) fn service(document: &Document, selector: &Value, notes: &mut Vec<String>) -> Result<Value, String> {
    let Part { mut value, mut spec, is_live, left } = Part::of(document, "");
    let address = text(&document.object["spec"]["clusterIP"]);
    if is_live {
        spec.take("clusterIPs");
        spec.skip("ipFamilies", ["IPv4"]);
        if address != "None" && !spec.take("clusterIP").is_null() {
            notes.push(format!(
                "the cluster IP of Service {}, {address}, is left to the cluster; adopting keeps it",
                document.name()
            ));
        }
    }
    spec.skip("type", "ClusterIP");
    if items(&selector["matchExpressions"]).is_empty() {
        spec.skip("selector", selector["matchLabels"].clone());
    }
    spec.carry("type selector", &mut value);
    spec.carry_all_of::<ServiceSettings>(&mut value);
    let mut left_of_ports = Vec::new();
    let port = |mut given: Fields| {
        let mut port = json!({});
        given.skip("protocol", "TCP");
        given.skip("nodePort", 0);
        given.carry("name port protocol targetPort appProtocol nodePort", &mut port);
        left_of_ports.extend(given.finish());
        port
    };
    value["ports"] = spec.take_list("ports").into_iter().map(port).collect();
    all_carried([left, spec.finish(), left_of_ports].concat())?;
    Ok(value)
}

/// Writes the container's `ports` and the `services` into the spec. Returns whether a Service leads to `spec.port`.
pub(super) fn fold(spec: &mut Value, app: &str, mut ports: Vec<Value>, mut services: Vec<Value>) -> bool {
    services.sort_by_key(|service| (service["name"] != app, service["clusterIP"] == "None"));
    let exposed = services.iter().flat_map(|service| {
        let mut exposed: Vec<_> = items(&service["ports"]).iter().collect();
        exposed.sort_by_key(|port| (protocol(port) != "TCP", port["name"] != PORT));
        exposed
    });
    let served = exposed.into_iter().find_map(|port| target(port, &ports));
    if !ports.is_empty() {
        ports[..=served.unwrap_or(0)].rotate_right(1);
    }

    for (index, service) in services.iter_mut().enumerate() {
        let extra_is_exposed = ports.iter().skip(1).any(|port| port["expose"] != false);
        // Only the first Service has a say in `extraPorts`.
        if index == 0 || !(extra_is_exposed || items(&service["ports"]).len() > 1) {
            shorten(service, &mut ports);
        }
    }
    let mut services = services.into_iter();
    spec["service"] = services.next().unwrap_or_else(|| json!({"enabled": false}));
    if spec["service"]["name"] == app {
        spec["service"]["name"] = Value::Null;
    }
    spec["extraServices"] = services.collect();

    let mut ports = ports.into_iter();
    let mut main = Fields::new("", ports.next().unwrap_or_else(|| json!({"port": 0, "name": PORT})));
    spec["portName"] = Some(text(&main.take("name"))).filter(|name| *name != PORT).into();
    main.carry("port protocol hostPort hostIP", spec);
    spec["extraPorts"] = ports.collect();
    served.is_some()
}

/// The index of the container's port to which a Service's leads.
fn target(exposed: &Value, ports: &[Value]) -> Option<usize> {
    let target = exposed.get("targetPort").unwrap_or(&exposed["port"]);
    ports
        .iter()
        .position(|port| protocol(port) == protocol(exposed) && (port["name"] == *target || port["port"] == *target))
}

/// Replaces the Service's `ports` if each leads to another of the container's, and has its name unless that is the first.
fn shorten(service: &mut Value, ports: &mut [Value]) {
    let mut exposed = vec![None; ports.len()];
    for port in items(&service["ports"]) {
        match target(port, ports) {
            Some(at) if exposed[at].is_none() && (at == 0 || ports[at]["name"] == port["name"]) => {
                exposed[at] = Some(port.clone())
            }
            _ => return,
        }
    }
    let Some((Some(main), extra)) = exposed.split_first() else { return };
    service["ports"] = Value::Null;
    service["port"] = Some(main["port"].clone()).filter(|number| number != 80).into();
    service["portName"] = Some(text(&main["name"])).filter(|name| *name != text(&ports[0]["name"])).into();
    (service["nodePort"], service["appProtocol"]) = (main["nodePort"].clone(), main["appProtocol"].clone());
    for (port, exposed) in ports.iter_mut().skip(1).zip(extra) {
        let Some(exposed) = exposed else {
            port["expose"] = false.into();
            continue;
        };
        port["servicePort"] = Some(exposed["port"].clone()).filter(|number| *number != port["port"]).into();
        (port["nodePort"], port["appProtocol"]) = (exposed["nodePort"].clone(), exposed["appProtocol"].clone());
    }
}
