//! Takes an object apart field by field, so that what nobody took can be named.

use serde_json::{Map, Value};

pub(super) struct Fields {
    path: String,
    rest: Map<String, Value>,
}

impl Fields {
    pub(super) fn new(path: &str, value: Value) -> Self {
        let rest = if let Value::Object(fields) = value { fields } else { Map::new() };
        Self { path: path.into(), rest }
    }

    /// Null if the field is missing or empty.
    pub(super) fn take(&mut self, name: &str) -> Value {
        self.rest.remove(name).filter(|value| !is_empty(value)).unwrap_or_default()
    }

    /// A field of another shape stays, and so is named in the end.
    fn take_if(&mut self, name: &str, has_shape: impl Fn(&Value) -> bool) -> Value {
        if self.rest.get(name).is_some_and(has_shape) { self.take(name) } else { Value::Null }
    }

    pub(super) fn take_object(&mut self, name: &str) -> Self {
        Self::new(&self.path_of(name), self.take_if(name, Value::is_object))
    }

    /// A list of objects.
    pub(super) fn take_list(&mut self, name: &str) -> Vec<Self> {
        let list = self.take_if(name, |list| list.as_array().is_some_and(|all| all.iter().all(Value::is_object)));
        let (path, items) = (self.path_of(name), if let Value::Array(items) = list { items } else { Vec::new() });
        items.into_iter().enumerate().map(|(index, item)| Self::new(&format!("{path}[{index}]"), item)).collect()
    }

    /// Takes a field that has the value which Kubernetes gives it anyway.
    pub(super) fn skip(&mut self, name: &str, default: impl Into<Value>) {
        if self.rest.get(name) == Some(&default.into()) {
            self.rest.remove(name);
        }
    }

    /// Moves the fields that `names` lists, with spaces between them, into `target`.
    pub(super) fn carry(&mut self, names: &str, target: &mut Value) {
        for name in names.split_whitespace() {
            self.carry_as(name, name, target);
        }
    }

    pub(super) fn carry_as(&mut self, name: &str, new_name: &str, target: &mut Value) {
        let value = self.take(name);
        if !value.is_null() {
            target[new_name] = value;
        }
    }

    /// Moves the fields that `T` has into `target`.
    pub(super) fn carry_all_of<T: schemars::JsonSchema>(&mut self, target: &mut Value) {
        let schema = schemars::schema_for!(T).to_value();
        schema["properties"].as_object().into_iter().flatten().for_each(|(name, _)| self.carry(name, target));
    }

    pub(super) fn into_value(self) -> Value {
        self.rest.into()
    }

    /// The paths of the fields that are left.
    pub(super) fn finish(self) -> Vec<String> {
        self.rest.iter().filter(|(_, value)| !is_empty(value)).map(|(name, _)| self.path_of(name)).collect()
    }

    fn path_of(&self, name: &str) -> String {
        if self.path.is_empty() { name.into() } else { format!("{}.{name}", self.path) }
    }
}

pub(super) fn is_empty(value: &Value) -> bool {
    match value {
        Value::Null => true,
        Value::String(text) => text.is_empty(),
        Value::Array(items) => items.is_empty(),
        Value::Object(fields) => fields.is_empty(),
        Value::Bool(_) | Value::Number(_) => false,
    }
}

/// For an object that stays as it is if a part of it has no place in a WebApp.
pub(super) fn all_carried(left: impl IntoIterator<Item = String>) -> Result<(), String> {
    let left: Vec<_> = left.into_iter().collect();
    if left.is_empty() { Ok(()) } else { Err(format!("a WebApp has no place for {}", left.join(", "))) }
}
