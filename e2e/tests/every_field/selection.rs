//! Which cases run, and the command that runs one again.

use rand::{SeedableRng, rngs::StdRng, seq::SliceRandom};

use crate::cases::Field;

/// So many admitted values fit into the time of `make test`.
const QUICK: usize = 40;

pub(crate) struct Selection {
    pub(crate) seed: u64,
    pub(crate) count: usize,
    names: Option<String>,
}

impl Selection {
    pub(crate) fn from_environment() -> Self {
        let variable = |name| std::env::var(name).ok().filter(|value| !value.is_empty());
        let names = variable("FIELD");
        let count = match variable("FIELDS_CASES").as_deref() {
            None if names.is_none() => QUICK,
            None | Some("all") => usize::MAX,
            Some(count) => count.parse().expect("FIELDS_CASES is a number, or all"),
        };
        let seed = variable("FIELDS_SEED").map_or(0, |seed| seed.parse().expect("FIELDS_SEED is a number"));
        Self { seed, count, names }
    }

    pub(crate) fn fields<'a>(&self, all: &'a [Field]) -> Vec<&'a Field> {
        let fits = |field: &Field, name: &str| match name.strip_suffix('*') {
            Some(start) => field.name().starts_with(start),
            None => field.name() == name,
        };
        let names: Vec<_> = self.names.as_deref().unwrap_or("*").split(',').map(without_spec).collect();
        for name in &names {
            let exists = all.iter().any(|field| fits(field, name));
            assert!(exists, "FIELD: there is no field {name}; write one such as WebApp.service.port");
        }
        let mut fields: Vec<_> = all.iter().filter(|field| names.iter().any(|name| fits(field, name))).collect();
        self.shuffle(&mut fields);
        fields
    }

    pub(crate) fn shuffle<T>(&self, items: &mut [T]) {
        items.shuffle(&mut StdRng::seed_from_u64(self.seed));
    }

    /// The command that runs a field's cases again.
    pub(crate) fn again(&self, field: &Field) -> String {
        format!("make test-fields FIELDS_SEED={} FIELD='{}'", self.seed, field.name())
    }

    /// The command that repeats this whole run.
    pub(crate) fn all_again(&self) -> String {
        let names = self.names.as_ref().map(|names| format!(" FIELD='{names}'"));
        format!("make test-fields FIELDS_SEED={}{}", self.seed, names.unwrap_or_default())
    }
}

/// The API reference begins each path with `spec`.
fn without_spec(name: &str) -> String {
    let (kind, path) = name.trim().split_once('.').unwrap_or_default();
    path.strip_prefix("spec.").map_or_else(|| name.trim().into(), |path| format!("{kind}.{path}"))
}
