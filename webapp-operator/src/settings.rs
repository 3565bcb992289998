//! The operator's own flags.

use clap::{ArgAction, builder::BoolishValueParser};

/// Runs each WebApp as a Deployment and a Service
#[derive(clap::Args, Debug)]
pub struct Settings {
    /// Watch ConfigMaps and Secrets, so that a WebApp can ask for a restart when one that it references changes
    #[arg(long, env = "OPERATOR_RESTART_ON_CONFIG_CHANGE", value_name = "BOOL", value_parser = BoolishValueParser::new())]
    #[arg(action = ArgAction::Set, num_args = 0..=1, require_equals = true)]
    #[arg(default_value = "false", default_missing_value = "true")]
    pub(crate) restart_on_config_change: bool,
}
