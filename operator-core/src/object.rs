//! Cached objects: the metadata that every operator needs, and a summary of the rest.

use std::{
    borrow::Cow,
    collections::BTreeMap,
    fmt,
    hash::{DefaultHasher, Hash, Hasher},
    sync::Arc,
};

use serde::{
    Deserialize, Deserializer, Serialize,
    de::{DeserializeOwned, Error, MapAccess, Visitor},
};
use serde_json::value::RawValue;

use crate::Time;

/// The label that names the operator which manages an object.
pub const MANAGED_BY: &str = "app.kubernetes.io/managed-by";
/// The label that names the resource to which an object belongs.
pub const INSTANCE: &str = "app.kubernetes.io/instance";

/// Names that resource instead, on a child whose [`INSTANCE`] label is the user's own.
pub const OWNER_LABEL: &str = "novacraft.com/owner";
const LAST_APPLIED: &str = "kubectl.kubernetes.io/last-applied-configuration";

/// The namespace and name of an object. The namespace is empty for kinds that have none.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Key {
    pub namespace: Arc<str>,
    pub name: Arc<str>,
}

impl Key {
    pub fn new(namespace: &str, name: &str) -> Self {
        Self { namespace: namespace.into(), name: name.into() }
    }

    pub fn of(resource: &impl kube::Resource) -> Self {
        let meta = resource.meta();
        Self::new(meta.namespace.as_deref().unwrap_or_default(), meta.name.as_deref().unwrap_or_default())
    }

    /// Another name in the same namespace.
    pub fn sibling(&self, name: &str) -> Self {
        Self { namespace: self.namespace.clone(), name: name.into() }
    }
}

impl fmt::Display for Key {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}/{}", self.namespace, self.name)
    }
}

/// The owner reference that is marked as the controller.
#[derive(Clone, Debug, PartialEq, Eq, Deserialize)]
pub struct Owner {
    pub kind: Box<str>,
    pub name: Box<str>,
    pub uid: Box<str>,
}

/// The metadata that is kept of every object.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Meta {
    pub key: Key,
    pub uid: Box<str>,
    pub resource_version: u64,
    pub generation: i64,
    pub created: Time,
    /// Also true from the moment that we asked for the deletion, before the watch shows it.
    pub deleting: bool,
    pub owner: Option<Owner>,
    /// The name under which [`crate::Cache::of`] finds the object: its index label, or else its owner's name.
    pub instance: Option<Arc<str>>,
    /// Changes when labels or annotations do.
    pub fingerprint: u64,
}

/// What a cache keeps of an object in addition to its [`Meta`]. A change that affects neither triggers no reconcile.
pub trait Summary: Clone + PartialEq + Send + Sync + 'static {
    /// Reads the summary from the whole object.
    fn summarize(json: &str) -> serde_json::Result<Self>;
}

impl Summary for () {
    fn summarize(_: &str) -> serde_json::Result<Self> {
        Ok(())
    }
}

/// A cached object.
#[derive(Clone, Debug, PartialEq)]
pub struct Object<S = Json> {
    pub meta: Meta,
    pub summary: S,
}

impl<S: Summary> Object<S> {
    /// Reads an object as the API server sends it, indexed by [`INSTANCE`].
    pub fn parse(json: &str) -> serde_json::Result<Self> {
        Self::parse_indexed(json, INSTANCE)
    }

    pub(crate) fn parse_indexed(json: &str, index_label: &str) -> serde_json::Result<Self> {
        Ok(Self { meta: Meta::parse(json, index_label)?, summary: S::summarize(json)? })
    }
}

impl Object {
    /// Decodes the whole object, or the part of it that `T` names.
    pub fn decode<T: DeserializeOwned>(&self) -> serde_json::Result<T> {
        serde_json::from_str(&self.summary.0)
    }
}

/// An object as the API server sends it, less all that [`Meta`] does not need.
#[derive(Deserialize)]
pub(crate) struct Envelope<'a> {
    /// The `Status` of a watch's error may have none.
    #[serde(borrow)]
    metadata: Option<Metadata<'a>>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Metadata<'a> {
    #[serde(borrow)]
    namespace: Cow<'a, str>,
    #[serde(borrow)]
    name: Cow<'a, str>,
    uid: Box<str>,
    resource_version: &'a str,
    generation: i64,
    creation_timestamp: Option<Time>,
    deletion_timestamp: Option<&'a str>,
    owner_references: Vec<Reference>,
    // The characters that labels may hold need no escape in JSON.
    labels: BTreeMap<&'a str, &'a str>,
    annotations: Option<&'a RawValue>,
}

#[derive(Deserialize)]
struct Reference {
    kind: Box<str>,
    name: Box<str>,
    uid: Box<str>,
    controller: Option<bool>,
}

impl Meta {
    pub(crate) fn parse(json: &str, index_label: &str) -> serde_json::Result<Self> {
        Self::of(serde_json::from_str(json)?, index_label)
    }

    pub(crate) fn of(Envelope { metadata }: Envelope<'_>, index_label: &str) -> serde_json::Result<Self> {
        let metadata = metadata.ok_or_else(|| serde_json::Error::missing_field("metadata"))?;
        let controller = metadata.owner_references.into_iter().find(|reference| reference.controller == Some(true));
        let owner = controller.map(|Reference { kind, name, uid, .. }| Owner { kind, name, uid });
        let label = metadata.labels.get(OWNER_LABEL).filter(|_| index_label == INSTANCE);
        let instance = label.or(metadata.labels.get(index_label)).copied().or(owner.as_ref().map(|owner| &*owner.name));
        let mut hasher = DefaultHasher::new();
        (&metadata.labels, metadata.annotations.map(RawValue::get)).hash(&mut hasher);
        Ok(Self {
            key: Key::new(&metadata.namespace, &metadata.name),
            uid: metadata.uid,
            resource_version: metadata.resource_version.parse().unwrap_or_default(),
            generation: metadata.generation,
            created: metadata.creation_timestamp.unwrap_or_default(),
            deleting: metadata.deletion_timestamp.is_some(),
            instance: instance.map(Into::into),
            owner,
            fingerprint: hasher.finish(),
        })
    }
}

/// The whole object as JSON text, without `managedFields` and kubectl's last-applied annotation. Text is far smaller
/// than the decoded type, and an object that cannot be decoded fails only its own reconcile.
#[derive(Clone, PartialEq)]
pub struct Json(Box<str>);

impl Summary for Json {
    fn summarize(json: &str) -> serde_json::Result<Self> {
        #[derive(Serialize)]
        struct Trimmed<'a, T> {
            #[serde(flatten)]
            rest: Fields<'a>,
            #[serde(flatten)]
            part: BTreeMap<&'static str, T>,
        }

        let (object, mut metadata) = serde_json::Deserializer::from_str(json).deserialize_map(SplitOffMetadata)?;
        let annotations = metadata.remove("annotations").map(|raw| serde_json::from_str(raw.get()));
        let mut annotations: Fields<'_> = annotations.transpose()?.unwrap_or_default();
        metadata.remove("managedFields");
        annotations.remove(LAST_APPLIED);
        let annotations = (!annotations.is_empty()).then_some(("annotations", annotations));
        let metadata = Trimmed { rest: metadata, part: annotations.into_iter().collect() };
        Ok(Self(serde_json::to_string(&Trimmed { rest: object, part: [("metadata", metadata)].into() })?.into()))
    }
}

/// The names of these fields, and of annotations, need no escape in JSON.
type Fields<'a> = BTreeMap<&'a str, &'a RawValue>;

/// Reads an object's other fields and those of its metadata in one pass.
struct SplitOffMetadata;

impl<'a> Visitor<'a> for SplitOffMetadata {
    type Value = (Fields<'a>, Fields<'a>);

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("an object")
    }

    fn visit_map<A: MapAccess<'a>>(self, mut object: A) -> Result<Self::Value, A::Error> {
        let (mut others, mut metadata) = Self::Value::default();
        while let Some(name) = object.next_key()? {
            match name {
                "metadata" => metadata = object.next_value()?,
                _ => drop(others.insert(name, object.next_value()?)),
            }
        }
        Ok((others, metadata))
    }
}

/// Secrets are cached too, so the text is never printed.
impl fmt::Debug for Json {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Json({} bytes)", self.0.len())
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    #[test]
    fn bulky_metadata_is_dropped_and_the_rest_kept() {
        let sent = json!({
            "kind": "Thing", "spec": {"text": "a \"b\""},
            "metadata": {"name": "n", "managedFields": [{}], "annotations": {LAST_APPLIED: "{}", "a": "b"}},
        });
        let kept: Value = Object::parse(&sent.to_string()).unwrap().decode().unwrap();
        let metadata = json!({"name": "n", "annotations": {"a": "b"}});
        assert_eq!(kept, json!({"kind": "Thing", "spec": {"text": "a \"b\""}, "metadata": metadata}));
    }

    #[test]
    fn an_answer_without_metadata_is_no_object() {
        assert_eq!(Meta::parse("{}", INSTANCE).unwrap_err().to_string(), "missing field `metadata`");
    }

    #[test]
    fn only_the_controller_counts_as_owner() {
        let owners = json!([
            {"kind": "A", "name": "a", "uid": "1"},
            {"kind": "B", "name": "b", "uid": "2", "controller": true},
        ]);
        let meta = Meta::parse(&json!({"metadata": {"ownerReferences": owners}}).to_string(), INSTANCE).unwrap();
        assert_eq!(meta.owner.unwrap().uid, "2".into());
        assert_eq!(meta.instance.as_deref(), Some("b"));
    }
}
