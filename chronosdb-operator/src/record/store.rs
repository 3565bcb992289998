//! Where the record is kept: in a ConfigMap that is written by compare-and-swap, and in a copy on every claim.

use std::collections::BTreeMap;

use operator_core::{Cache, Failure, MANAGED_BY, Object, Patch};
use serde::Deserialize;
use serde_json::{Value, json};

use super::Record;
use crate::{
    names::{Names, OPERATOR},
    unowned::shielded,
};

/// The annotation of a claim that holds its copy.
pub const MIRROR_ANNOTATION: &str = "db.novacraft.com/record";
const ENTRY: &str = "record.json";

/// The records of all databases.
#[derive(Clone)]
pub struct Records(pub Cache);

impl Records {
    /// The record, or `None` if it is missing or is garbage.
    pub fn get(&self, names: &Names) -> Result<Option<Record>, Failure> {
        self.0.get(&names.record()).map_or(Ok(None), |object| read(&object))
    }

    pub fn all(&self) -> impl Iterator<Item = Record> {
        self.0.within("").into_iter().filter_map(|object| read(&object).ok().flatten())
    }

    /// Writes a record that [`Record::with`] made, unless the one that it was made from has been overwritten.
    pub async fn write(&self, names: &Names, record: &Record) -> Result<(), Failure> {
        let key = names.record();
        let data = json!({ENTRY: serde_json::to_string(record)?});
        let Some(stored) = self.0.get(&key) else {
            let manifest = json!({"metadata": {"name": &*key.name, "labels": names.labels()}, "data": data});
            return create_or_reclaim(&self.0, names, &manifest, |found| found["data"][ENTRY].is_string()).await;
        };
        if read(&stored)?.is_some_and(|stored| stored.serial >= record.serial) {
            return Err(Failure::wait(Default::default(), "the record has changed"));
        }
        let patch = json!({"metadata": {"resourceVersion": stored.meta.resource_version.to_string()}, "data": data});
        self.0
            .patch(&key, &Patch::Merge(patch))
            .await
            .map_err(|error| Failure::from(error).during("write the record"))?;
        Ok(())
    }
}

/// Reads a record from its JSON. One of a later format stops the reconcile.
pub fn parse(json: &str) -> Result<Option<Record>, Failure> {
    #[derive(Deserialize)]
    struct Header {
        format: u32,
    }

    match serde_json::from_str(json) {
        Ok(Header { format }) if format > Record::FORMAT => Err(Failure::terminal(
            "NewerRecord",
            format!("a newer operator has written this database's record, in format {format}; upgrade the operator"),
        )),
        _ => Ok(serde_json::from_str(json).ok()),
    }
}

fn read(config_map: &Object) -> Result<Option<Record>, Failure> {
    #[derive(Deserialize)]
    struct ConfigMap {
        #[serde(default)]
        data: BTreeMap<String, String>,
    }

    config_map.decode::<ConfigMap>()?.data.get(ENTRY).map_or(Ok(None), |json| parse(json))
}

/// Creates an object that holds state, and so must never be overwritten blindly. If one exists that `is_ours` but has
/// lost our labels, it gets them back and the plan is made again.
pub async fn create_or_reclaim(
    cache: &Cache,
    names: &Names,
    manifest: &Value,
    is_ours: impl Fn(&Value) -> bool,
) -> Result<(), Failure> {
    let key = names.0.sibling(manifest["metadata"]["name"].as_str().unwrap_or_default());
    match cache.create(names.namespace(), &shielded(manifest)?).await {
        Err(error) if error.code() == Some(409) => {}
        created => {
            return created.map(drop).map_err(|error| Failure::from(error).during(format!("create {}", key.name)));
        }
    }
    if let Some(found) = cache.fetch(&key).await? {
        let whole: Value = found.decode()?;
        if whole["metadata"]["labels"][MANAGED_BY] != OPERATOR {
            if !is_ours(&whole) {
                let kind = whole["kind"].as_str().unwrap_or_default();
                let message =
                    format!("{kind} {} exists and belongs to something else; delete it or use another name", key.name);
                return Err(Failure::stalled("NameTaken", message));
            }
            cache
                .patch(&key, &Patch::Merge(json!({"metadata": {"uid": found.meta.uid, "labels": names.labels()}})))
                .await?;
        }
    }
    Err(Failure::wait(std::time::Duration::from_millis(200), format!("{} exists already", key.name)))
}
