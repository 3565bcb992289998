//! Keeps the pods that a PodSet asks for, and never more.
//!
//! All decisions are in `plan`; `names` holds the reason why no fault makes a pod too many.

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
pub use settings::Settings;
