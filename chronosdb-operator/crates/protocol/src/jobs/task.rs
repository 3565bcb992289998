//! The tasks that a worker container can run.

/// Its name is also that of its container.
#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum, strum::IntoStaticStr)]
#[strum(serialize_all = "lowercase")]
pub enum Task {
    Seed,
    Inspect,
    Snapshot,
    Verify,
    Prune,
    Find,
    Archive,
    Serve,
}
