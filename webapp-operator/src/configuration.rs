//! Notices changes to the ConfigMaps and Secrets that an app references. Only a hash of each is kept.

use std::{collections::BTreeMap, sync::Arc};

use operator_core::{Cache, Key, Kind, Object, Operator, Summary, Triggers, Watch, digest};
use parking_lot::Mutex;
use serde::Deserialize;
use serde_json::{Value, value::RawValue};

use crate::api::{WebApp, WebAppSpec};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Source {
    ConfigMap,
    Secret,
}

/// The value says whether the reference is required, that is, not `optional`.
type References = BTreeMap<(Source, String), bool>;

/// A hash of all ConfigMaps and Secrets that an app references.
pub(crate) struct ConfigHash {
    pub(crate) hash: String,
    /// Whether all required ones exist.
    pub(crate) is_complete: bool,
}

#[derive(Clone)]
pub(crate) struct ConfigWatcher {
    config_maps: Cache<DataHash>,
    secrets: Cache<DataHash>,
    /// The references of each app that sets `restartOnConfigChange`.
    references: Arc<Mutex<BTreeMap<Key, References>>>,
}

impl ConfigWatcher {
    pub(crate) fn watch(operator: &mut Operator) -> Self {
        // Helm's release Secrets are large and many, and no pod mounts them.
        let mut watch = |kind| operator.summaries(Watch::all(kind).labelled("owner!=helm"));
        Self {
            config_maps: watch(Kind::new("v1", "ConfigMap", "configmaps")),
            secrets: watch(Kind::new("v1", "Secret", "secrets")),
            references: Arc::default(),
        }
    }

    pub(crate) fn trigger(&self, triggers: &Triggers) {
        for source in [Source::ConfigMap, Source::Secret] {
            let references = self.references.clone();
            triggers.watches(self.cache(source), move |object: &Object<DataHash>| {
                let (key, references) = (&object.meta.key, references.lock());
                let reference = (source, key.name.to_string());
                let same_namespace =
                    references.range(key.sibling("")..).take_while(|(app, _)| app.namespace == key.namespace);
                same_namespace
                    .filter(|(_, all)| all.contains_key(&reference))
                    .map(|(app, _)| app.clone())
                    .collect::<Vec<_>>()
            });
        }
    }

    /// The hash of what the app references, if it sets `restartOnConfigChange`. From now on, changes to those objects
    /// trigger its reconcile.
    pub(crate) fn observe(&self, app: &WebApp) -> Option<ConfigHash> {
        let key = Key::of(app);
        if app.spec.restart_on_config_change != Some(true) {
            self.forget(&key);
            return None;
        }
        let mut all = self.references.lock();
        let references = all.entry(key.clone()).insert_entry(references(&app.spec));
        let content =
            |(source, name): &(Source, String)| Some(self.cache(*source).get(&key.sibling(name))?.summary.0.clone());
        let contents: Vec<_> = references.get().keys().map(content).collect();
        let is_complete = references.get().values().zip(&contents).all(|(needed, found)| !needed || found.is_some());
        Some(ConfigHash { hash: digest(&contents), is_complete })
    }

    pub(crate) fn forget(&self, app: &Key) {
        self.references.lock().remove(app);
    }

    fn cache(&self, source: Source) -> &Cache<DataHash> {
        match source {
            Source::ConfigMap => &self.config_maps,
            Source::Secret => &self.secrets,
        }
    }
}

/// A hash of an object's data, without labels and annotations. Anybody who can read pods can see it, so it is salted
/// with the object's UID. Otherwise a short password could be guessed from it.
#[derive(Clone, PartialEq)]
struct DataHash(Box<str>);

impl Summary for DataHash {
    fn summarize(json: &str) -> serde_json::Result<Self> {
        #[derive(Deserialize)]
        #[serde(rename_all = "camelCase")]
        struct Fields<'a> {
            metadata: Metadata<'a>,
            #[serde(borrow)]
            data: Option<&'a RawValue>,
            binary_data: Option<&'a RawValue>,
        }
        #[derive(Deserialize)]
        struct Metadata<'a> {
            uid: &'a str,
        }

        let Fields { metadata, data, binary_data } = serde_json::from_str(json)?;
        Ok(Self(digest(&(metadata.uid, data, binary_data)).into()))
    }
}

fn references(spec: &WebAppSpec) -> References {
    fn collect(value: &Value, found: &mut References) {
        for (field, inner) in value.as_object().into_iter().flatten() {
            let source = match field.as_str() {
                "configMap" | "configMapRef" | "configMapKeyRef" => Some(Source::ConfigMap),
                "secret" | "secretRef" | "secretKeyRef" => Some(Source::Secret),
                _ => None,
            };
            match source.zip(inner["name"].as_str().or(inner["secretName"].as_str())) {
                Some((source, name)) => *found.entry((source, name.into())).or_default() |= inner["optional"] != true,
                None => collect(inner, found),
            }
        }
        value.as_array().into_iter().flatten().for_each(|item| collect(item, found));
    }

    let mut found = References::new();
    let lists = [spec.env.as_deref(), spec.env_from.as_deref(), spec.volumes.as_deref()];
    let containers = [spec.init_containers.as_deref(), spec.extra_containers.as_deref()];
    lists.into_iter().chain(containers).flatten().for_each(|part| collect(part, &mut found));
    found
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn references_are_found_wherever_a_pod_can_have_them() {
        let spec = json!({
            "image": "a",
            "env": [{"name": "secret", "value": "x"}, {"name": "B", "valueFrom": {"secretKeyRef": {"name": "s1", "key": "k"}}}],
            "envFrom": [{"configMapRef": {"name": "c1"}}],
            "volumes": [
                {"name": "a", "secret": {"secretName": "s2"}},
                {"name": "b", "projected": {"sources": [{"configMap": {"name": "c2"}}, {"secret": {"name": "s3"}}]}},
            ],
            "initContainers": [{"name": "i", "envFrom": [{"secretRef": {"name": "s4"}}]}],
            "imagePullSecrets": [{"name": "registry"}],
        });
        let found = references(&serde_json::from_value(spec).unwrap());
        assert_eq!(found.keys().map(|(_, name)| name).collect::<Vec<_>>(), ["c1", "c2", "s1", "s2", "s3", "s4"]);
    }

    #[test]
    fn only_data_counts_as_content() {
        let content = |data: &str, note: &str| {
            let secret = json!({"metadata": {"uid": "1", "annotations": {"note": note}}, "data": {"key": data}});
            DataHash::summarize(&secret.to_string()).unwrap().0
        };
        assert_eq!(content("a", "one"), content("a", "two"));
        assert_ne!(content("a", "one"), content("b", "one"));
    }
}
