//! Empties each object of the good specs by a server-side apply, as Flux does with a manifest that now says `{}`.

use std::collections::BTreeSet;

use serde_json::{Value, json};

use crate::{
    cases::{Class, Field},
    oracles::Verdict,
    site::{Ground, Site},
    spec,
};

/// A spec, and an object in it that may be empty in a new resource.
pub(crate) struct Emptied<'a> {
    pub(crate) field: &'a Field,
    pub(crate) path: String,
    full: Value,
}

impl<'a> Emptied<'a> {
    /// One for each path of each kind.
    pub(crate) async fn all(ground: &Ground, fields: &[&'a Field]) -> Vec<Self> {
        let (mut all, mut found) = (Vec::new(), BTreeSet::new());
        for &field in fields.iter().filter(|field| !field.stage.is_immutable) {
            for (_, value) in field.values.iter().filter(|(class, _)| *class == Class::Good) {
                let full = field.set_to(value);
                for path in filled_objects("", &full) {
                    let case = Self { field, path, full: full.clone() };
                    let key = (&field.stage.kind, case.path.clone());
                    if !found.contains(&key) && Site::admits(ground, &field.stage, &case.empty()).await.is_ok() {
                        found.insert(key);
                        all.push(case);
                    }
                }
            }
        }
        all
    }

    pub(crate) async fn judge(&self, ground: &Ground) -> Verdict {
        let site = Site::vacant(ground, &self.field.stage).await;
        let verdict = self.judge_in(&site).await;
        site.close().await;
        verdict
    }

    /// The API server stores null at first, and `{}` at the second apply.
    async fn judge_in(&self, site: &Site<'_>) -> Verdict {
        let empty = self.empty();
        let fresh = site.dry_run(&empty).await?;
        site.apply(&self.full).await?;
        let first = match site.apply(&empty).await {
            Ok(first) => first,
            // The field may be one that never changes.
            Err(refusal) => return site.change(&empty).await.map_or(Ok(()), |()| Err(refusal)),
        };
        let status = first["status"].to_string();
        if status.contains("null") {
            return Err(format!("the operator cannot read the spec: {status}"));
        }
        let second = site.apply(&empty).await?;
        match second["spec"] == fresh["spec"] {
            true => Ok(()),
            false => Err(format!("the spec stays {}, and a new resource has {}", second["spec"], fresh["spec"])),
        }
    }

    fn empty(&self) -> Value {
        spec::with(&self.full, &self.path, &json!({}))
    }
}

/// The paths of the objects that have fields. A list is applied as a whole, so those in lists are left out.
fn filled_objects(parent: &str, object: &Value) -> Vec<String> {
    let fields = object.as_object().into_iter().flatten();
    let filled = fields.filter(|(_, value)| value.as_object().is_some_and(|it| !it.is_empty()));
    let below = |(name, value): (&String, &Value)| {
        let path = spec::join(parent, name);
        filled_objects(&path, value).into_iter().chain([path])
    };
    filled.flat_map(below).collect()
}
