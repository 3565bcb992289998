//! The fields of the CRDs, and the values that follow from their schemas.

use std::collections::BTreeMap;

use e2e::{Object, Operator};
use serde_json::{Value, json};

use crate::{cases::Class, spec::join};

/// The ends of the paths of fields that have a type of Kubernetes' own. Each counts as one field.
const EMBEDDED: &str = "affinity autoscaling.behavior autoscaling.metrics dnsConfig env envFrom extraContainers \
    hostAliases httpHeaders imagePullSecrets ingress.tls initContainers lifecycle livenessProbe os podResources \
    podSecurityContext ports readinessGates readinessProbe resizePolicy resourceClaims resources schedulingGates \
    securityContext selector service.port sessionAffinityConfig startupProbe strategy template.spec tolerations \
    topologySpreadConstraints volumeDevices volumeMounts volumes";

/// The CRDs by their kinds.
pub(crate) struct Schemas(BTreeMap<String, Value>);

impl Schemas {
    /// As the operators' binaries print them.
    pub(crate) async fn load() -> Self {
        let crds = futures::future::join_all(Operator::ALL.map(Operator::crds)).await.concat();
        Self(crds.into_iter().map(|crd| (crd["spec"]["names"]["kind"].text().to_owned(), crd)).collect())
    }

    pub(crate) fn kinds(&self) -> Vec<&str> {
        self.0.keys().map(String::as_str).collect()
    }

    pub(crate) fn api_version(&self, kind: &str) -> String {
        let crd = &self.0[kind]["spec"];
        format!("{}/{}", crd["group"].text(), crd["versions"][0]["name"].text())
    }

    /// All fields that hold no fields of ours, as in `WebApp.service.port`.
    pub(crate) fn leaves(&self) -> Vec<String> {
        self.0.keys().flat_map(|kind| leaves(kind, self.spec(kind))).collect()
    }

    pub(crate) fn field(&self, kind: &str, path: &str) -> &Value {
        let schema = path.split('.').fold(self.spec(kind), |parent, step| match step.strip_suffix("[]") {
            Some(list) => &parent["properties"][list]["items"],
            None => &parent["properties"][step],
        });
        assert!(schema.is_object(), "there are cases for {kind}.{path}, and no such field");
        schema
    }

    fn spec(&self, kind: &str) -> &Value {
        &self.0[kind]["spec"]["versions"][0]["schema"]["openAPIV3Schema"]["properties"]["spec"]
    }
}

fn leaves(path: &str, schema: &Value) -> Vec<String> {
    let is_embedded = EMBEDDED.split_whitespace().any(|end| path.ends_with(&format!(".{end}")));
    match (schema["properties"].as_object(), schema["items"]["properties"].is_object()) {
        (Some(fields), _) if !is_embedded => {
            fields.iter().flat_map(|(name, it)| leaves(&join(path, name), it)).collect()
        }
        (None, true) if !is_embedded => leaves(&format!("{path}[]"), &schema["items"]),
        _ => vec![path.to_owned()],
    }
}

/// Whether [`values`] gives all that the field can be.
pub(crate) fn is_enumerable(schema: &Value) -> bool {
    schema["type"] == "boolean" || schema["enum"].is_array()
}

/// Each limit and the first value beyond it, the empty value, and one of another type.
pub(crate) fn values(schema: &Value) -> Vec<(Class, Value)> {
    let limit = |name: &str| schema[name].as_f64().map(|limit| limit as i64);
    let text = |length: i64| json!("a".repeat(length as usize));
    let mut values: Vec<_> = schema["enum"].items().iter().map(|it| (Class::Boundary, it.clone())).collect();
    values.retain(|(_, value)| !value.is_null());
    match schema["type"].text() {
        "string" if schema["enum"].is_array() => values.push((Class::Refused, json!("NoSuchValue"))),
        "string" => values.extend([(Class::Empty, json!("")), (Class::Refused, json!(["a"]))]),
        "boolean" => values.extend([(Class::Boundary, json!(true)), (Class::Empty, json!(false))]),
        "integer" => values.extend([(Class::Refused, json!(1.5)), (Class::Refused, json!(1e19))]),
        "array" => values.extend([(Class::Empty, json!([])), (Class::Refused, json!("a"))]),
        "object" => values.extend([(Class::Empty, json!({})), (Class::Refused, json!("a"))]),
        _ => {}
    }
    for (name, step) in [("minimum", -1), ("maximum", 1)] {
        values.extend(
            limit(name).into_iter().flat_map(|it| [(Class::Boundary, json!(it)), (Class::Refused, json!(it + step))]),
        );
    }
    values.extend(
        limit("maxLength").into_iter().flat_map(|it| [(Class::Boundary, text(it)), (Class::Refused, text(it + 1))]),
    );
    if let Some(longest) = schema["items"]["maxLength"].as_i64() {
        values.extend([(Class::Boundary, json!([text(longest)])), (Class::Refused, json!([text(longest + 1)]))]);
    }
    values
}
