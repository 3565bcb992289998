//! Kubernetes objects as plain JSON.

use deploy_generator::document;
use serde_json::Value;

/// One object or patch, as YAML text or as JSON.
pub trait Manifest {
    fn into_value(self) -> Value;
}

impl Manifest for Value {
    fn into_value(self) -> Value {
        self
    }
}

impl Manifest for &Value {
    fn into_value(self) -> Value {
        self.clone()
    }
}

impl Manifest for &str {
    fn into_value(self) -> Value {
        document(self)
    }
}

impl Manifest for String {
    fn into_value(self) -> Value {
        self.as_str().into_value()
    }
}

impl Manifest for &String {
    fn into_value(self) -> Value {
        self.as_str().into_value()
    }
}

/// What tests often ask of an object.
pub trait Object {
    fn name(&self) -> &str;
    fn uid(&self) -> &str;
    fn condition(&self, type_: &str) -> Option<&Value>;
    /// Whether the condition is `True`.
    fn is(&self, type_: &str) -> bool;
    fn is_stalled_by(&self, reason: &str) -> bool;
    /// Whether the status, if it names a generation, is about the present one.
    fn is_observed(&self) -> bool;
    fn is_terminating(&self) -> bool;
    /// This value as a list, empty if it is none.
    fn items(&self) -> &[Value];
    /// This value as a string, empty if it is none.
    fn text(&self) -> &str;
    /// One value of this Secret, as text.
    fn entry(&self, key: &str) -> String;
}

impl Object for Value {
    fn name(&self) -> &str {
        self["metadata"]["name"].text()
    }

    fn uid(&self) -> &str {
        self["metadata"]["uid"].text()
    }

    fn condition(&self, type_: &str) -> Option<&Value> {
        self["status"]["conditions"].items().iter().find(|condition| condition["type"] == type_)
    }

    fn is(&self, type_: &str) -> bool {
        self.condition(type_).is_some_and(|condition| condition["status"] == "True")
    }

    fn is_stalled_by(&self, reason: &str) -> bool {
        self.is("Stalled") && self.condition("Stalled").is_some_and(|stalled| stalled["reason"] == reason)
    }

    fn is_observed(&self) -> bool {
        self["status"].get("observedGeneration").is_none_or(|observed| *observed == self["metadata"]["generation"])
    }

    fn is_terminating(&self) -> bool {
        !self["metadata"]["deletionTimestamp"].is_null()
    }

    fn items(&self) -> &[Value] {
        self.as_array().map_or(&[], Vec::as_slice)
    }

    fn text(&self) -> &str {
        self.as_str().unwrap_or_default()
    }

    fn entry(&self, key: &str) -> String {
        String::from_utf8(decoded(self, key)).expect("text")
    }
}

/// One value of a Secret.
pub(crate) fn decoded(secret: &Value, key: &str) -> Vec<u8> {
    let value = serde_json::from_value::<k8s_openapi::ByteString>(secret["data"][key].clone());
    value.unwrap_or_else(|_| panic!("the Secret {} has no {key}", secret.name())).0
}
