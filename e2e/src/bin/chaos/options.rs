//! The command line.

use std::path::PathBuf;

use clap::{Parser, ValueEnum};
use e2e::programs::checkout;

use crate::{faults::Fault, operations::Operation};

#[derive(Parser)]
pub(crate) struct Options {
    /// Chooses the operations, faults and requests. Their timing against the operator differs from run to run
    #[arg(long, default_value_t = 1)]
    pub(crate) seed: u64,
    /// Begin no round after this many faults
    #[arg(long, default_value_t = 36)]
    pub(crate) faults: usize,
    /// Begin no round after this many minutes
    #[arg(long, default_value_t = 30)]
    pub(crate) minutes: u64,
    /// Faults during each operation
    #[arg(long, default_value_t = 6)]
    pub(crate) faults_per_round: usize,
    /// Only these operations
    #[arg(long, value_delimiter = ',')]
    operations: Vec<Operation>,
    /// Only these kinds of fault
    #[arg(long, value_delimiter = ',')]
    kinds: Vec<Fault>,
    /// Run nothing, and check the history that an earlier run has saved in target/chaos
    #[arg(long, value_name = "FILE")]
    pub(crate) check: Option<PathBuf>,
}

impl Options {
    pub(crate) fn operations(&self) -> Vec<Operation> {
        or_all(&self.operations)
    }

    pub(crate) fn kinds(&self) -> Vec<Fault> {
        or_all(&self.kinds)
    }

    pub(crate) fn history(&self) -> PathBuf {
        checkout().join(format!("target/chaos/seed-{}.jsonl", self.seed))
    }
}

fn or_all<T: ValueEnum>(chosen: &[T]) -> Vec<T> {
    if chosen.is_empty() { T::value_variants() } else { chosen }.to_vec()
}
