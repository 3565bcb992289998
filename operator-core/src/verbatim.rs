//! Parts of a spec that an operator only passes on.

use std::{borrow::Cow, fmt, marker::PhantomData, ops::Deref};

use schemars::{JsonSchema, Schema, SchemaGenerator};
use serde::{Deserialize, Serialize, de::DeserializeOwned};
use serde_json::Value;

/// The title by which [`crate::Crd`] finds these fields in a schema.
pub(crate) const MARK: &str = "A type of Kubernetes' own";

/// JSON that has the schema of `T`, one of Kubernetes' own types, and is kept as the user wrote it. The API server
/// has checked it already, and the code to decode those types would be much of an operator's binary.
#[derive(Serialize, Deserialize)]
#[serde(transparent, bound = "")]
pub struct Verbatim<T>(Value, #[serde(skip)] PhantomData<fn() -> T>);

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
