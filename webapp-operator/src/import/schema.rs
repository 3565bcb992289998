//! Checks a part of a spec against the CRD's schema, which would drop a field that it does not know without a word.

use std::sync::LazyLock;

use serde_json::Value;

use crate::{api, manifest::items};

/// The schema of a WebApp's spec.
pub(super) static SPEC: LazyLock<Value> =
    LazyLock::new(|| api::crds().first().map(|crd| crd.schema()["properties"]["spec"].clone()).unwrap_or_default());

/// Removes the fields that the schema does not take, and says why for each.
pub(super) fn prune(path: &str, value: &mut Value, schema: &Value) -> Vec<String> {
    let mut problems = Vec::new();
    let mut indexes = 0..;
    value.as_array_mut().into_iter().for_each(|all| {
        all.retain_mut(|item| {
            keep(&format!("{path}[{}]", indexes.next().unwrap_or(0)), item, &schema["items"], &mut problems)
        });
    });
    let Some(fields) = value.as_object_mut() else { return problems };
    fields.retain(|name, field| {
        let path = format!("{path}.{name}");
        let Some(schema) = schema["properties"].get(name).or(schema.get("additionalProperties")) else {
            let is_kept = schema["x-kubernetes-preserve-unknown-fields"] == true;
            problems.extend((!is_kept).then(|| format!("{path} is no field that Kubernetes 1.34 has")));
            return is_kept;
        };
        keep(&path, field, schema, &mut problems)
    });
    let missing =
        items(&schema["required"]).iter().filter_map(Value::as_str).filter(|name| !fields.contains_key(*name));
    problems.extend(missing.map(|name| format!("{path}.{name} is missing")));
    problems
}

fn keep(path: &str, value: &mut Value, schema: &Value, problems: &mut Vec<String>) -> bool {
    let why = problem(value, schema);
    match &why {
        Some(why) => problems.push(format!("{path} {why}")),
        None => problems.extend(prune(path, value, schema)),
    }
    why.is_none()
}

fn problem(value: &Value, schema: &Value) -> Option<String> {
    let (fits, expected) = match schema["type"].as_str() {
        Some("string") => (value.is_string(), "text, in quotes"),
        Some("integer") => (value.is_i64(), "a whole number"),
        Some("boolean") => (value.is_boolean(), "true or false"),
        Some("array") => (value.is_array(), "a list"),
        Some("object") => (value.is_object(), "an object"),
        _ if schema["x-kubernetes-int-or-string"] == true => {
            (value.is_i64() || value.is_string(), "a whole number or text")
        }
        _ => (true, ""),
    };
    if !fits {
        return Some(format!("is {value}, and must be {expected}"));
    }
    if let Some(choices) = schema.get("enum").filter(|choices| !items(choices).contains(value)) {
        return Some(format!("is {value}, and must be one of {choices}"));
    }
    let size =
        value.as_f64().or(value.as_array().map(|it| it.len() as f64)).or(value.as_str().map(|it| it.len() as f64))?;
    let bound = |names: [&str; 3]| names.iter().find_map(|name| schema[name].as_f64());
    let least =
        bound(["minimum", "minItems", "minLength"]).filter(|least| size < *least).map(|it| format!("at least {it}"));
    let most =
        bound(["maximum", "maxItems", "maxLength"]).filter(|most| size > *most).map(|it| format!("at most {it}"));
    let measure = if value.is_number() { "is" } else { "has a length of" };
    Some(format!("{measure} {size}, and a WebApp takes {}", least.or(most)?))
}
