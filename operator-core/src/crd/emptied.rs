//! Lets a server-side apply remove an object's last field, as in a change from `podLabels: {a: b}` to `podLabels: {}`.
//!
//! The API server makes that object null, and then refuses the resource unless the field is nullable or has a default
//! (<https://github.com/kubernetes/kubernetes/issues/117447>).

use serde_json::Value;

/// Makes each object below `schema` nullable that such an apply can empty.
pub(super) fn allow_null(schema: &mut Value) {
    let required = schema["required"].as_array().cloned().unwrap_or_default();
    let fields = schema.get_mut("properties").and_then(Value::as_object_mut).into_iter().flatten();
    // An atomic object is replaced as a whole, and so is a list.
    for (name, field) in fields.filter(|(_, it)| it["type"] == "object" && it["x-kubernetes-map-type"] != "atomic") {
        let is_optional = !required.iter().any(|it| it == name) && field["default"].is_null();
        if is_optional && field["required"][0].is_null() {
            field["nullable"] = true.into();
        }
        allow_null(field);
    }
}
