//! What a sample of a check asks.

use std::{collections::BTreeSet, net::SocketAddr};

use operator_core::{Object, digest};
use serde_json::{Value, json};

use crate::{
    api::{Bound, Check, HttpCheck, Path, WebApp},
    checks::{HttpProbe, Probe, Query},
    manifest::{self, items, protocol, text},
    names,
    observed::Pod,
};

/// The most pods that one sample asks.
const MAX_PODS: usize = 10;
const VARIABLES: [&str; 4] = ["name", "namespace", "revision", "pods"];

/// `pods` are the revision's, `spec` is theirs, and `turn` differs from one sample to the next.
pub(super) fn probe(
    app: &WebApp,
    check: &Check,
    (hash, spec): (&str, &Value),
    pods: &[&Object<Pod>],
    turn: &impl serde::Serialize,
) -> Option<Probe> {
    if let Some(http) = &check.http_get {
        let port = port(app, http, spec);
        let target =
            |pod: &&Object<Pod>| Some((pod.meta.key.name.to_string(), SocketAddr::new(pod.summary.address?, port?)));
        let mut pods: Vec<_> = pods.iter().filter(|pod| pod.summary.state.ready).filter_map(target).collect();
        if pods.len() > MAX_PODS {
            pods.sort_by_cached_key(|(name, _)| digest(&(name, turn)));
            pods.truncate(MAX_PODS);
        }
        let headers = items(http.http_headers.as_deref().unwrap_or(&Value::Null));
        return Some(Probe::Http(HttpProbe {
            pods,
            is_tls: http.scheme.as_deref() == Some("HTTPS"),
            path: http.path.as_ref().map_or("/".into(), |Path(path)| path.clone()),
            headers: headers
                .iter()
                .map(|header| (text(&header["name"]).into(), text(&header["value"]).into()))
                .collect(),
        }));
    }
    let prometheus = check.prometheus.as_ref()?;
    // These names have only letters, digits and hyphens, which mean nothing in a string or in a regular expression. The
    // pods of one ReplicaSet differ in their last five characters.
    let stems: BTreeSet<_> =
        pods.iter().filter_map(|pod| pod.meta.key.name.get(..pod.meta.key.name.len().checked_sub(5)?)).collect();
    let pods = format!("({})[a-z0-9]{{5}}", Vec::from_iter(stems).join("|"));
    let values = [names::app(app), app.metadata.namespace.as_deref().unwrap_or_default(), hash, &pods];
    let fill = |query: String, (variable, value)| query.replace(&format!("$({variable})"), value);
    Some(Probe::Prometheus(Query {
        text: VARIABLES.into_iter().zip(values).fold(prometheus.query.clone(), fill),
        min: prometheus.min.as_ref().and_then(Bound::number),
        max: prometheus.max.as_ref().and_then(Bound::number),
    }))
}

/// The number of the check's port, if the pods declare it. With `hostNetwork`, any other would be the node's.
pub(super) fn port(app: &WebApp, check: &HttpCheck, pod: &Value) -> Option<u16> {
    let wanted = check.port.as_deref().cloned().unwrap_or_else(|| json!(app.spec.port));
    let mut ports = manifest::containers(pod).flat_map(|container| items(&container["ports"]));
    let is_it =
        |port: &&Value| port["name"] == wanted || manifest::plain(&port["containerPort"]) == manifest::plain(&wanted);
    ports.find(|port| is_it(port) && protocol(port) == "TCP")?["containerPort"].as_u64()?.try_into().ok()
}

pub(super) fn unknown_variable(query: &str) -> Option<&str> {
    query.split("$(").skip(1).filter_map(|rest| Some(rest.split_once(')')?.0)).find(|name| !VARIABLES.contains(name))
}
