//! Changes every field of every kind to good, boundary and bad values, with the real operators running.
//!
//! The fields and their boundaries come from the CRDs' schemas, and the other values from `cases/`, which [`cases`]
//! describes. [`oracles`] says what must hold.
//!
//! | Variable | |
//! |---|---|
//! | `FIELDS_CASES` | How many of the admitted values to run, or `all` |
//! | `FIELDS_SEED` | Chooses those values, and the order. The default is 0 |
//! | `FIELD` | Runs all values of these fields, as in `PodSet.replicas,WebApp.service.*` |

mod cases;
mod details;
mod emptied;
mod members;
mod mirror;
mod oracles;
mod played;
mod run;
mod schema;
mod selection;
mod site;
mod spec;
mod stage;

use std::collections::BTreeSet;

use cases::Cases;
use selection::Selection;

#[tokio::test]
async fn every_field_has_cases() {
    let Cases { fields, schemas, .. } = Cases::load().await;
    let covered: BTreeSet<_> = fields.iter().filter(|field| field.has_own_values).map(|field| field.name()).collect();
    let mut bare = schemas.leaves();
    bare.retain(|name| !covered.contains(name));
    assert!(bare.is_empty(), "these fields need cases in e2e/tests/every_field/cases:\n{}", bare.join("\n"));
}

#[tokio::test(flavor = "multi_thread")]
async fn every_value_is_refused_or_takes_effect_and_can_be_taken_back() {
    let selection = Selection::from_environment();
    let failures = run::on_control_plane(&Cases::load().await, &selection).await;
    assert!(failures.is_empty(), "{} cases failed:\n\n{}", failures.len(), failures.join("\n\n"));
}

#[tokio::test]
#[ignore = "needs the kind cluster"]
async fn running_members_follow_each_change() {
    members::run(&Cases::load().await, &Selection::from_environment()).await;
}
