//! Keeps `spec.labels` on the objects that exist already. A changed label restarts nothing.

use kube::api::ObjectMeta;
use operator_core::{Cache, Failure, Meta};
use serde::Deserialize;
use serde_json::Value;

use super::context::Databases;
use crate::state::{
    labels::{self, StringMap},
    names::{COMPONENT_LABEL, MEMBER_COMPONENT, Names, USER_LABEL},
};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Labelled {
    Record,
    Secret,
    Claim,
    Member,
}

#[derive(Debug)]
pub struct Found {
    of: Labelled,
    meta: Meta,
    metadata: ObjectMeta,
}

#[derive(Debug)]
pub struct Relabel {
    pub of: Labelled,
    pub meta: Meta,
    pub patch: Value,
}

impl Databases {
    pub fn cache_of(&self, labelled: Labelled) -> &Cache {
        match labelled {
            Labelled::Record => &self.caches.records.0,
            Labelled::Secret => &self.caches.secrets,
            Labelled::Claim => &self.caches.claims,
            Labelled::Member => &self.caches.pods,
        }
    }

    pub fn labelled_objects(&self, names: &Names) -> Result<Vec<Found>, Failure> {
        #[derive(Deserialize)]
        struct Object {
            metadata: ObjectMeta,
        }

        let mut found = Vec::new();
        for of in [Labelled::Record, Labelled::Secret, Labelled::Claim, Labelled::Member] {
            for object in self.cache_of(of).of(&names.0) {
                let Object { metadata } = object.decode()?;
                let component = metadata.labels.as_ref().and_then(|labels| labels.get(COMPONENT_LABEL));
                let is_worker = of == Labelled::Member && component.is_none_or(|it| it != MEMBER_COMPONENT);
                // The Secret of a ChronosDBUser that has the database's name has the same instance label.
                let is_a_users = metadata.labels.as_ref().is_some_and(|labels| labels.contains_key(USER_LABEL));
                // The client Secret is applied from the plan.
                if !is_worker && !is_a_users && !object.meta.deleting && object.meta.key != names.client_secret() {
                    found.push(Found { of, meta: object.meta.clone(), metadata });
                }
            }
        }
        Ok(found)
    }
}

/// On pods, `spec.podLabels` wins.
pub fn plan(labels: &StringMap, pod_labels: &StringMap, found: &[Found]) -> Vec<Relabel> {
    let none = StringMap::new();
    let relabel = |Found { of, meta, metadata }: &Found| {
        let patch = labels::patch(labels, if *of == Labelled::Member { pod_labels } else { &none }, metadata)?;
        Some(Relabel { of: *of, meta: meta.clone(), patch })
    };
    found.iter().filter_map(relabel).collect()
}
