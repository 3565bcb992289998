//! The operator's own flags.

use crate::default_pod::DefaultPod;

/// Keeps the pods that each PodSet asks for
#[derive(clap::Args, Debug)]
pub struct Settings {
    /// The image of pods whose PodSet has no template
    #[arg(long, env = "OPERATOR_DEFAULT_IMAGE", default_value = "busybox", value_name = "IMAGE")]
    #[arg(value_parser = clap::builder::NonEmptyStringValueParser::new())]
    pub(crate) default_image: String,

    /// Other settings for those pods, as JSON: resources, securityContext, imagePullSecrets, nodeSelector, tolerations,
    /// affinity and priorityClassName
    #[arg(long, env = "OPERATOR_DEFAULT_POD", default_value = "{}", value_name = "JSON")]
    pub(crate) default_pod: DefaultPod,
}
