//! Turns a WebApp into a Deployment, a Service, and the optional children around them.
//!
//! All decisions are in `plan`, which sees the cluster only through `observed`. Clients use [`api`].

pub mod api;
mod caches;
mod checks;
mod cli;
mod configuration;
mod controller;
mod gateways;
mod import;
mod kubelet;
mod manifest;
mod names;
mod observed;
mod plan;
mod plugin;
mod release;
mod replica_sets;
mod revision;
mod revision_store;
mod settings;

pub use api::crds;
pub use cli::main;
pub use controller::setup;
pub use settings::Settings;
