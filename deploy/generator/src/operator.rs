//! The three operators, and the names that follow from each.

use std::collections::BTreeMap;
use std::fmt;
use std::path::PathBuf;

use serde_json::Value;

use crate::json::documents;
use crate::programs::{built, checkout, command, run};

pub(crate) type Crds = BTreeMap<Operator, Vec<Value>>;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Operator {
    WebApp,
    PodSet,
    ChronosDb,
}

impl Operator {
    pub const ALL: [Self; 3] = [Self::WebApp, Self::PodSet, Self::ChronosDb];

    /// The name of its crate, binary, image and chart.
    pub fn name(self) -> &'static str {
        match self {
            Self::WebApp => "webapp-operator",
            Self::PodSet => "podset-operator",
            Self::ChronosDb => "chronosdb-operator",
        }
    }

    /// The kind that it is named after.
    pub fn kind(self) -> &'static str {
        match self {
            Self::WebApp => "WebApp",
            Self::PodSet => "PodSet",
            Self::ChronosDb => "ChronosDB",
        }
    }

    pub fn binary(self) -> PathBuf {
        built(self.name())
    }

    pub fn chart(self) -> PathBuf {
        checkout().join("charts").join(self.name())
    }

    /// Its basic sample from `deploy/samples`.
    pub fn sample(self) -> Value {
        let file = checkout().join(format!("deploy/samples/{}.yaml", self.kind().to_lowercase()));
        documents(&std::fs::read_to_string(file).expect("a sample")).remove(0)
    }

    /// The CRDs that its binary prints.
    pub async fn crds(self) -> Vec<Value> {
        documents(&run(command(self.binary()).arg("crd")).await)
    }
}

impl fmt::Display for Operator {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(self.name())
    }
}
