//! Where the record is kept: in a ConfigMap that is written by compare-and-swap, and in a copy on every claim.

use std::collections::BTreeMap;

use chronosdb_protocol::Ordinal;
use kube::api::ObjectMeta;
use operator_core::{Cache, Failure, MANAGED_BY, Object, Patch};
use serde::Deserialize;
use serde_json::{Value, json};

use super::{
    copies::{self, RECORD_COPY_ANNOTATION, RecordState},
    encoding::ParsedRecord,
    fields::Record,
};
use crate::state::{
    labels::{self, StringMap},
    names::{Names, OPERATOR},
    prune_protection::with_prune_protection,
};

pub const ENTRY: &str = "record.json";
/// The ConfigMap key that keeps a damaged record's text after it was overwritten.
pub const DAMAGED_ENTRY: &str = "damaged.json";

/// The records of all databases.
#[derive(Clone)]
pub struct Records(pub Cache);

/// One database's record and its copies, as they are stored.
pub struct Stored {
    record: Option<ParsedRecord>,
    copies: Vec<(Ordinal, ParsedRecord)>,
}

impl Stored {
    /// The record to trust, after comparing the ConfigMap with the copies on the claims.
    pub fn choose(self, names: &Names) -> RecordState {
        copies::choose_record(names, self.record, &self.copies)
    }

    pub fn serial_on(&self, claim: Ordinal) -> Option<u64> {
        Some(self.copies.iter().find(|(ordinal, _)| *ordinal == claim)?.1.valid()?.serial)
    }
}

impl Records {
    pub fn read(&self, names: &Names, claims: &Cache) -> Result<Stored, Failure> {
        let stored = self.0.get(&names.record()).map(|object| text(&object)).transpose()?;
        let stored = stored.map(|text| (ParsedRecord::of(&text), text));
        // Nearly always, a copy has the very same text.
        let parse = |copy: String| match &stored {
            Some((parsed, text)) if *text == copy => parsed.clone(),
            _ => ParsedRecord::of(&copy),
        };
        let mut found = Vec::new();
        for (ordinal, claim) in Ordinal::all().filter_map(|ordinal| Some((ordinal, claims.get(&names.claim(ordinal))?)))
        {
            found.extend(text_of_copy(&claim)?.map(|copy| (ordinal, parse(copy))));
        }
        Ok(Stored { record: stored.map(|(parsed, _)| parsed), copies: found })
    }

    /// The record in the ConfigMap, if it is valid. Base decisions only on [`Stored::choose`].
    pub fn get(&self, names: &Names) -> Option<Record> {
        valid(&*self.0.get(&names.record())?)
    }

    /// Writes a record that [`Record::with`] made, unless the one that it was made from has been overwritten.
    pub async fn write(&self, names: &Names, record: &Record) -> Result<(), Failure> {
        self.write_labelled(names, record, &StringMap::new()).await
    }

    /// Like [`Records::write`], and sets `labels` if the ConfigMap has to be created.
    pub async fn write_labelled(&self, names: &Names, record: &Record, labels: &StringMap) -> Result<(), Failure> {
        let key = names.record();
        let mut data = json!({ENTRY: record.encode()?});
        let Some(stored) = self.0.get(&key) else {
            let manifest = json!({"metadata": {"name": &*key.name, "labels": names.labels()}, "data": data});
            let manifest = labels::added(labels, manifest);
            return create_or_reclaim(&self.0, names, &manifest, |found| found["data"][ENTRY].is_string()).await;
        };
        let before = text(&stored)?;
        let parsed = ParsedRecord::of(&before);
        if matches!(parsed, ParsedRecord::Newer { .. }) || parsed.serial() >= Some(record.serial) {
            return Err(Failure::wait(Default::default(), "the record has changed"));
        }
        if parsed.valid().is_none() {
            data[DAMAGED_ENTRY] = before.into();
        }
        let patch = json!({"metadata": {"resourceVersion": stored.meta.resource_version.to_string()}, "data": data});
        self.0
            .patch(&key, &Patch::Merge(patch))
            .await
            .map_err(|error| Failure::from(error).during("write the record"))?;
        Ok(())
    }
}

fn text_of_copy(claim: &Object) -> serde_json::Result<Option<String>> {
    #[derive(Deserialize)]
    struct Claim {
        metadata: ObjectMeta,
    }

    Ok(claim.decode::<Claim>()?.metadata.annotations.unwrap_or_default().remove(RECORD_COPY_ANNOTATION))
}

/// Base decisions on a database only on [`Stored::choose`].
pub fn valid(config_map: &Object) -> Option<Record> {
    ParsedRecord::of(&text(config_map).ok()?).valid().cloned()
}

/// Empty if the entry was removed.
fn text(config_map: &Object) -> serde_json::Result<String> {
    #[derive(Deserialize)]
    struct ConfigMap {
        #[serde(default)]
        data: BTreeMap<String, String>,
    }

    Ok(config_map.decode::<ConfigMap>()?.data.remove(ENTRY).unwrap_or_default())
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
    match cache.create(names.namespace(), &with_prune_protection(manifest)?).await {
        Err(error) if error.code() == Some(409) => {}
        created => {
            return created.map(drop).map_err(|error| Failure::from(error).during(format!("create {}", key.name)));
        }
    }
    if let Some(found) = cache.fetch(&key).await? {
        let existing: Value = found.decode()?;
        if existing["metadata"]["labels"][MANAGED_BY] != OPERATOR {
            if !is_ours(&existing) {
                let kind = existing["kind"].as_str().unwrap_or_default();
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
