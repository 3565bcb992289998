//! Keeps the pods that a PodSet asks for, and never more.
//!
//! All decisions are in `plan`; `names` holds the reason why no fault makes a pod too many.

mod api;
mod burst;
mod controller;
mod default_pod;
mod names;
mod plan;
mod pod;
mod template;

pub use api::crds;
pub use controller::setup;

/// Keeps the pods that each PodSet asks for
#[derive(clap::Args, Debug)]
pub struct Settings {
    /// The image of pods whose PodSet has no template
    #[arg(long, env = "OPERATOR_DEFAULT_IMAGE", default_value = "busybox", value_name = "IMAGE")]
    #[arg(value_parser = clap::builder::NonEmptyStringValueParser::new())]
    default_image: String,

    /// More of those pods, as JSON: resources, securityContext, imagePullSecrets, nodeSelector, tolerations, affinity
    /// and priorityClassName
    #[arg(long, env = "OPERATOR_DEFAULT_POD", default_value = "{}", value_name = "JSON")]
    default_pod: default_pod::DefaultPod,
}
