//! Reads the files in `cases/`.
//!
//! Each YAML document has `fields`, by their paths, and the `places` where those fields are. A place names a `stage`
//! from `stages.yaml`, and may name the path that the fields are `under`. A place and a field may have:
//!
//! | Key | |
//! |---|---|
//! | `with` | A merge patch at `under`. The result is the earlier spec, which each case changes and goes back to |
//! | `except` | Paths of the end state that may depend on earlier specs, each with the reason |
//! | `inert` | Why a change shows nowhere on this stage |
//!
//! A place with `repeats: true` has fields whose type, and the code behind it, another place covers. All its values go
//! through admission, and of each field only the first is run.
//!
//! A field may also have:
//!
//! | Key | |
//! |---|---|
//! | `good`, `same`, `boundary`, `bad`, `refused`, `admitted` | Values of that [`Class`], besides the schema's |
//! | `running` | Such lists for a database with running members |
//! | `fixed` | Why a change may be turned down, although a new resource can have the value |
//! | `says` | Words by which a message may point to the field, besides its name and its value |
//!
//! In a value, `$NAMESPACE`, `$NODE_PORT` and `$CLUSTER_IP` stand for the case's own, and `$SERVER_PORT` for the port
//! of the played server.

use std::{collections::BTreeMap, sync::Arc};

use e2e::{Object, documents, generate};
use serde_json::Value;

use crate::{
    schema::{self, Schemas},
    spec,
    stage::Stage,
};

const FOLDER: &str = "e2e/tests/every_field";

/// What is expected of a value.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Class {
    /// It has an effect, and raises no alarm.
    Good,
    /// It says in other words what the earlier spec says.
    Same,
    /// It is refused, or it has an effect or a message.
    Boundary,
    /// Like a boundary, but it may mean the same as no value.
    Empty,
    /// It is refused, or a message points to it.
    Bad,
    /// It is refused at admission.
    Refused,
    /// It is admitted. It is not run, as that would take too many pods or too long.
    Admitted,
}

const LISTS: [(&str, Class); 6] = [
    ("good", Class::Good),
    ("same", Class::Same),
    ("boundary", Class::Boundary),
    ("bad", Class::Bad),
    ("refused", Class::Refused),
    ("admitted", Class::Admitted),
];

pub(crate) struct Cases {
    pub(crate) schemas: Schemas,
    pub(crate) stages: BTreeMap<String, Arc<Stage>>,
    /// Objects that all cases share.
    pub(crate) shared: Vec<Value>,
    pub(crate) fields: Vec<Field>,
}

pub(crate) struct Field {
    pub(crate) stage: Arc<Stage>,
    pub(crate) path: String,
    pub(crate) earlier: Value,
    pub(crate) values: Vec<(Class, Value)>,
    pub(crate) running: Vec<(Class, Value)>,
    /// Whether somebody has chosen values for it, or the schema gives them all.
    pub(crate) has_own_values: bool,
    pub(crate) exceptions: Vec<String>,
    pub(crate) is_repeated: bool,
    pub(crate) is_inert: bool,
    pub(crate) is_fixed: bool,
    pub(crate) says: Vec<String>,
}

impl Cases {
    pub(crate) async fn load() -> Self {
        let schemas = Schemas::load().await;
        let setting = generate::document(&generate::read(&format!("{FOLDER}/stages.yaml")));
        let stage = |(name, stage): (&String, &Value)| (name.clone(), Arc::new(Stage::read(name, stage, &schemas)));
        let stages: BTreeMap<_, _> = entries(&setting["stages"]).map(stage).collect();
        let files = generate::files_under(&e2e::programs::checkout().join(FOLDER).join("cases"));
        let mut fields = Vec::new();
        for group in files.iter().flat_map(|file| documents(&std::fs::read_to_string(file).expect("a file of cases"))) {
            check_keys(&group, "places fields");
            for place in group["places"].items() {
                let stage = stages.get(place["stage"].text()).unwrap_or_else(|| panic!("no such stage: {place}"));
                fields
                    .extend(entries(&group["fields"]).map(|(path, it)| Field::read(stage, place, path, it, &schemas)));
            }
        }
        Self { schemas, stages, shared: setting["shared"].items().into(), fields }
    }
}

impl Field {
    fn read(stage: &Arc<Stage>, place: &Value, path: &str, given: &Value, schemas: &Schemas) -> Self {
        check_keys(place, "stage under with except inert repeats");
        check_keys(given, "with except inert good same boundary bad refused admitted running fixed says");
        let under = place["under"].text();
        let (path, mut earlier) = (spec::join(under, path), stage.spec.clone());
        for patch in [&place["with"], &given["with"]].into_iter().filter(|patch| !patch.is_null()) {
            spec::merge(spec::at(&mut earlier, under), patch);
        }
        let schema = schemas.field(&stage.kind, &path);
        let mut values = listed(given);
        let has_own_values = !values.is_empty() || schema::is_enumerable(schema);
        let present = spec::get(&earlier, &path);
        for (class, value) in schema::values(schema).into_iter().chain([(Class::Empty, Value::Null)]) {
            if value != *present && values.iter().all(|(_, listed)| *listed != value) {
                values.push((class, value));
            }
        }
        Self {
            stage: stage.clone(),
            values,
            running: listed(&given["running"]),
            has_own_values,
            exceptions: [&place["except"], &given["except"]].into_iter().flat_map(excepted).collect(),
            is_repeated: place["repeats"] == true,
            is_inert: [place, given].iter().any(|it| !it["inert"].text().is_empty()),
            is_fixed: !given["fixed"].text().is_empty(),
            says: spec::words(&given["says"]),
            path,
            earlier,
        }
    }

    pub(crate) fn name(&self) -> String {
        format!("{}.{}", self.stage.kind, self.path)
    }

    /// The earlier spec, with this value.
    pub(crate) fn set_to(&self, value: &Value) -> Value {
        spec::with(&self.earlier, &self.path, value)
    }
}

fn listed(lists: &Value) -> Vec<(Class, Value)> {
    LISTS.iter().flat_map(|(key, class)| lists[key].items().iter().map(|value| (*class, value.clone()))).collect()
}

fn entries(map: &Value) -> impl Iterator<Item = (&String, &Value)> {
    map.as_object().into_iter().flatten()
}

/// The patterns of a map of exceptions. A key may hold several, separated by spaces.
pub(crate) fn excepted(exceptions: &Value) -> Vec<String> {
    let explained = entries(exceptions).inspect(|(path, why)| assert!(!why.text().is_empty(), "{path} needs a reason"));
    explained.flat_map(|(patterns, _)| patterns.split_whitespace().map(String::from)).collect()
}

pub(crate) fn check_keys(map: &Value, known: &str) {
    entries(map).for_each(|(key, _)| assert!(known.split(' ').any(|it| it == key), "unknown key {key} in {map}"));
}
