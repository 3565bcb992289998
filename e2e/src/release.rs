//! The releases that the checkout must get along with.

use std::path::PathBuf;

use crate::Operator;
use crate::programs::{cache, checkout, profile};

/// The commit of the first release. The Makefile names it too.
const FIRST: &str = "34720af";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Release {
    /// As `e2e/scripts/build-release` leaves it in the cache.
    First,
    Checkout,
}

impl Release {
    pub fn name(self) -> &'static str {
        match self {
            Self::First => FIRST,
            Self::Checkout => "checkout",
        }
    }

    pub fn binary(self, operator: Operator) -> PathBuf {
        match self {
            Self::First => first_release(operator).join(profile()).join(operator.name()),
            Self::Checkout => operator.binary(),
        }
    }

    pub fn chart(self, operator: Operator) -> PathBuf {
        match self {
            Self::First => first_release(operator).join("source/charts").join(operator.name()),
            Self::Checkout => operator.chart(),
        }
    }
}

/// A file or folder that the first release wrote.
pub fn fixture(path: &str) -> PathBuf {
    checkout().join("e2e/fixtures").join(FIRST).join(path)
}

fn first_release(operator: Operator) -> PathBuf {
    let folder = cache().join("releases").join(FIRST);
    let is_built = folder.join(profile()).join(operator.name()).exists();
    assert!(is_built, "{FIRST}'s {} is not built: run `make test-upgrade`", operator.name());
    folder
}
