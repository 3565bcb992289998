//! Keeps the pods that a PodSet asks for, and creates none beyond `replicas` plus `maxSurge`.
//!
//! All decisions are in `plan`. `names` explains why no fault can create an extra pod. Clients use [`api`].

pub mod api;
mod batch;
mod controller;
mod default_pod;
mod names;
mod plan;
mod pod;
mod settings;
mod template;

pub use api::crds;
pub use controller::setup;
pub use pod::OPERATOR as NAME;
pub use settings::Settings;
