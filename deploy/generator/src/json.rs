//! Reads YAML into JSON values, and fields out of them.

use serde_json::Value;

/// The documents of a YAML stream, empty ones left out.
pub fn documents(yaml: &str) -> Vec<Value> {
    let all: Vec<Value> = serde_saphyr::from_multiple(yaml).unwrap_or_else(|error| panic!("invalid YAML: {error}"));
    all.into_iter().filter(|document| !document.is_null()).collect()
}

/// The only document of a YAML text.
pub fn document(yaml: &str) -> Value {
    let [only] = documents(yaml).try_into().unwrap_or_else(|_| panic!("expected one YAML document:\n{yaml}"));
    only
}

/// Accessors that return an empty result if the value has another type.
pub(crate) trait ValueExt {
    fn items(&self) -> &[Value];
    fn text(&self) -> &str;
    /// An object's `metadata.name`.
    fn name(&self) -> &str;
}

impl ValueExt for Value {
    fn items(&self) -> &[Value] {
        self.as_array().map_or(&[], Vec::as_slice)
    }

    fn text(&self) -> &str {
        self.as_str().unwrap_or_default()
    }

    fn name(&self) -> &str {
        self["metadata"]["name"].text()
    }
}
