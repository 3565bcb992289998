//! Reads and changes a spec by a path such as `route.parentRefs[].port`, in which `[]` is a list's first entry.

use serde_json::{Value, json};

pub(crate) fn join(parent: &str, path: &str) -> String {
    [parent, path].into_iter().filter(|part| !part.is_empty()).collect::<Vec<_>>().join(".")
}

pub(crate) fn get<'a>(spec: &'a Value, path: &str) -> &'a Value {
    spec.pointer(&format!("/{}", path.replace("[]", "/0").replace('.', "/"))).unwrap_or(&Value::Null)
}

/// The value at a path, which is made if need be.
pub(crate) fn at<'a>(spec: &'a mut Value, path: &str) -> &'a mut Value {
    path.split('.').filter(|step| !step.is_empty()).fold(spec, |parent, step| match step.strip_suffix("[]") {
        Some(list) if parent[list][0].is_null() => {
            parent[list] = json!([{}]);
            &mut parent[list][0]
        }
        Some(list) => &mut parent[list][0],
        None => &mut parent[step],
    })
}

/// A null removes the field.
pub(crate) fn with(spec: &Value, path: &str, value: &Value) -> Value {
    let mut spec = spec.clone();
    let (parent, name) = path.rsplit_once('.').unwrap_or(("", path));
    let parent = at(&mut spec, parent);
    merge(parent, &json!({name: null}));
    if !value.is_null() {
        parent[name] = value.clone();
    }
    spec
}

/// Applies a JSON merge patch. A null patch changes nothing.
pub(crate) fn merge(target: &mut Value, patch: &Value) {
    match patch {
        Value::Null => {}
        Value::Object(fields) => {
            let mut merged = target.as_object().cloned().unwrap_or_default();
            for (name, field) in fields {
                match field {
                    Value::Null => drop(merged.remove(name)),
                    _ => merge(merged.entry(name).or_insert(Value::Null), field),
                }
            }
            *target = merged.into();
        }
        _ => *target = patch.clone(),
    }
}

/// The merge patch that makes one value of the other.
pub(crate) fn patch(from: &Value, to: &Value) -> Value {
    let (Value::Object(old), Value::Object(new)) = (from, to) else { return to.clone() };
    old.keys().chain(new.keys()).map(|name| (name.clone(), patch(&from[name], &to[name]))).collect()
}

/// The keys and the scalars in a value, as text.
pub(crate) fn words(value: &Value) -> Vec<String> {
    match value {
        Value::Null | Value::Bool(_) => Vec::new(),
        Value::Number(number) => vec![number.to_string()],
        Value::String(text) => vec![text.clone()],
        Value::Array(items) => items.iter().flat_map(words).collect(),
        Value::Object(fields) => fields.iter().flat_map(|(key, it)| [vec![key.clone()], words(it)].concat()).collect(),
    }
}
