//! Turns a WebApp into a Deployment, a Service, and the optional children around them.
//!
//! All decisions are in `plan`, which sees the cluster only as `observed` describes it.

mod api;
mod configuration;
mod controller;
mod kubelet;
mod observed;
mod plan;
mod replica_sets;

pub use api::crds;
use clap::{ArgAction, builder::BoolishValueParser};
pub use controller::setup;

/// Runs each WebApp as a Deployment and a Service
#[derive(clap::Args, Debug)]
pub struct Settings {
    /// Watch ConfigMaps and Secrets, so that a WebApp can ask for a restart when one that it references changes
    #[arg(long, env = "OPERATOR_RESTART_ON_CONFIG_CHANGE", value_name = "BOOL", value_parser = BoolishValueParser::new())]
    #[arg(action = ArgAction::Set, num_args = 0..=1, require_equals = true)]
    #[arg(default_value = "false", default_missing_value = "true")]
    restart_on_config_change: bool,
}
