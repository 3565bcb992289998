//! Parts of a spec that an operator only passes on.

use std::{borrow::Cow, fmt, marker::PhantomData, ops::Deref};

use schemars::{JsonSchema, Schema, SchemaGenerator};
use serde::{Deserialize, Deserializer, Serialize, de::DeserializeOwned};
use serde_json::Value;

use crate::children::drop_nulls;

/// The title by which [`crate::Crd`] finds these fields in a schema.
pub(crate) const MARK: &str = "A type of Kubernetes' own";

/// JSON that has the schema of `T`, one of Kubernetes' own types, and is kept as the user wrote it, less any nulls.
/// The API server has checked it already, and the code to decode those types would be much of an operator's binary.
#[derive(Serialize, Deserialize)]
#[serde(transparent, bound = "")]
pub struct Verbatim<T>(#[serde(deserialize_with = "without_nulls")] Value, #[serde(skip)] PhantomData<fn() -> T>);

fn without_nulls<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Value, D::Error> {
    let mut value = Value::deserialize(deserializer)?;
    drop_nulls(&mut value);
    Ok(value)
}

impl<T> Verbatim<T> {
    /// For clients that write a spec.
    pub fn new(value: &T) -> Self
    where
        T: Serialize,
    {
        // Only a map with non-string keys can fail to serialize, and Kubernetes' types have none.
        Self(serde_json::to_value(value).unwrap_or_default(), PhantomData)
    }

    /// For clients that read one.
    pub fn decode(&self) -> serde_json::Result<T>
    where
        T: DeserializeOwned,
    {
        T::deserialize(&self.0)
    }
}

impl<T> Deref for Verbatim<T> {
    type Target = Value;

    fn deref(&self) -> &Value {
        &self.0
    }
}

impl<T> Clone for Verbatim<T> {
    fn clone(&self) -> Self {
        Self(self.0.clone(), PhantomData)
    }
}

impl<T> fmt::Debug for Verbatim<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

impl<T: JsonSchema> JsonSchema for Verbatim<T> {
    fn inline_schema() -> bool {
        true
    }

    fn schema_name() -> Cow<'static, str> {
        T::schema_name()
    }

    fn json_schema(generator: &mut SchemaGenerator) -> Schema {
        let mut schema = T::json_schema(generator);
        schema.insert("title".into(), MARK.into());
        schema
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_field_that_is_null_is_absent() {
        let written = json!({"affinity": {"nodeAffinity": null}, "nodeSelector": null, "securityContext": {}});
        let read: Verbatim<()> = serde_json::from_value(written).unwrap();
        assert_eq!(*read, json!({"affinity": {}, "securityContext": {}}));
    }
}
