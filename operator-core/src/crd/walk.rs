//! Visits the parts of a schema.

use serde_json::Value;

use crate::verbatim;

/// Calls `visit` with the schema of each [`crate::Verbatim`] field.
pub(super) fn for_each_verbatim(schema: &mut Value, visit: &mut impl FnMut(&mut Value)) {
    if schema["title"] == verbatim::MARK {
        return visit(schema);
    }
    schemas_below(schema).for_each(|(_, inner)| for_each_verbatim(inner, visit));
}

/// The schemas of an object's fields, each with `true`, and of a list's or map's values.
pub(super) fn schemas_below(schema: &mut Value) -> impl Iterator<Item = (bool, &mut Value)> {
    schema.as_object_mut().into_iter().flatten().flat_map(|(keyword, value)| match (keyword.as_str(), value) {
        ("properties", Value::Object(fields)) => fields.values_mut().map(|field| (true, field)).collect(),
        ("items" | "additionalProperties", inner) if inner.is_object() => vec![(false, inner)],
        _ => Vec::new(),
    })
}
