//! What a WebApp adds to the pods of an imported Deployment.

use operator_core::Child;
use serde_json::{Value, json};

use super::fields::is_empty;
use crate::manifest::{self, items};

/// What the defaults add to this spec. Unless they are `wanted`, they are switched off instead. `rendered` is the spec
/// of the Deployment that it gives.
pub(super) fn settle(spec: &mut Value, rendered: &Value, wanted: bool) -> Vec<String> {
    let pod = &rendered["template"]["spec"];
    let container = &pod["containers"][0];
    let pause = &container["lifecycle"]["preStop"]["sleep"]["seconds"];
    let defaults = [
        ("resources", &container["resources"], json!({}), "requests of 50m CPU and 64Mi of memory".into()),
        (
            "readinessProbe",
            &container["readinessProbe"],
            json!({}),
            format!("a readiness probe on port {}", spec["port"]),
        ),
        ("lifecycle.preStop", pause, json!({}), format!("a preStop sleep of {pause} seconds")),
        ("topologySpreadConstraints", &pod["topologySpreadConstraints"], json!([]), "spreading over nodes".into()),
        (
            "strategy.rollingUpdate.maxUnavailable",
            Some(&rendered["strategy"]["rollingUpdate"]["maxUnavailable"])
                .filter(|it| **it == 0)
                .unwrap_or(&Value::Null),
            json!("25%"),
            "maxUnavailable: 0".into(),
        ),
        (
            "progressDeadlineSeconds",
            Some(&rendered["progressDeadlineSeconds"]).filter(|it| **it != 600).unwrap_or(&Value::Null),
            json!(600),
            format!("progressDeadlineSeconds: {}", rendered["progressDeadlineSeconds"]),
        ),
        ("terminationMessagePolicy", &container["terminationMessagePolicy"], json!("File"), QUOTE_LOG.into()),
        (
            "disruptionBudget.unhealthyPodEvictionPolicy",
            &spec["disruptionBudget"].clone(),
            json!("IfHealthyBudget"),
            "unhealthyPodEvictionPolicy: AlwaysAllow".into(),
        ),
    ];
    let mut added = Vec::new();
    for (path, rendered, off, what) in defaults {
        if !rendered.is_null() && path.split('.').fold(&*spec, |value, name| &value[name]).is_null() {
            match wanted {
                true => added.push(what),
                false => *path.split('.').fold(&mut *spec, |value, name| &mut value[name]) = off,
            }
        }
    }
    for list in ["initContainers", "extraContainers"] {
        let containers = spec.get_mut(list).and_then(Value::as_array_mut).into_iter().flatten();
        for container in containers.filter(|it| it.is_object() && it["terminationMessagePolicy"].is_null()) {
            match wanted {
                true if added.iter().all(|it| it != QUOTE_LOG) => added.push(QUOTE_LOG.into()),
                true => {}
                false => container["terminationMessagePolicy"] = "File".into(),
            }
        }
    }
    let unselective = items(&spec["topologySpreadConstraints"]).iter().filter(|it| it["labelSelector"].is_null());
    added.extend(
        unselective.map(|it| format!("a labelSelector to the spreading over {}", manifest::plain(&it["topologyKey"]))),
    );
    added
}

/// The default probe is for `spec.port`. If the Service leads to another, this writes a probe for that one, and says so.
pub(super) fn probe_served_port(spec: &mut Value, service: &Child, rendered: &Value) -> Option<String> {
    let port = items(&service.manifest()["spec"]["ports"]).iter().find(|port| manifest::protocol(port) == "TCP")?;
    let number = manifest::target(port, &rendered["template"]["spec"])?;
    let declares = |container: &Value| items(&container["ports"]).iter().any(|port| port["containerPort"] == number);
    let container = match items(&spec["extraContainers"]).iter().position(declares) {
        Some(index) => &mut spec["extraContainers"][index],
        None => spec,
    };
    is_empty(&container["readinessProbe"]).then(|| {
        container["readinessProbe"] = json!({"tcpSocket": {"port": number}, "periodSeconds": 2, "failureThreshold": 5});
        format!("a readiness probe on port {number}")
    })
}

const QUOTE_LOG: &str = "terminationMessagePolicy: FallbackToLogsOnError";
