//! Turns a WebApp into a Deployment, a Service, and the optional children around them.
//!
//! All decisions are in `plan`, which sees the cluster only through `observed`. Clients use [`api`].

pub mod api;
mod configuration;
mod controller;
mod kubelet;
mod observed;
mod plan;
mod replica_sets;
mod settings;

pub use api::crds;
pub use controller::setup;
pub use settings::Settings;
