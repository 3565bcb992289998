//! The operator's own flags.

use clap::{ArgAction, builder::BoolishValueParser};
use reqwest::Url;

/// Runs each WebApp as a Deployment and a Service
#[derive(clap::Args, Debug)]
pub struct Settings {
    /// Watch ConfigMaps and Secrets, so that a WebApp can ask for a restart when one that it references changes
    #[arg(long, env = "OPERATOR_RESTART_ON_CONFIG_CHANGE", value_name = "BOOL", value_parser = BoolishValueParser::new())]
    #[arg(action = ArgAction::Set, num_args = 0..=1, require_equals = true)]
    #[arg(default_value = "false", default_missing_value = "true")]
    pub(crate) restart_on_config_change: bool,
    /// The Prometheus that the checks of releases ask, such as http://prometheus.monitoring.svc:9090
    #[arg(long, env = "OPERATOR_PROMETHEUS_URL", value_name = "URL", value_parser = prometheus_url, default_value = "")]
    #[arg(hide_default_value = true, hide_env_values = true)]
    pub(crate) prometheus_url: Prometheus,
}

/// The address of its query API, if one is set.
#[derive(Clone)]
pub(crate) struct Prometheus(pub(crate) Option<Url>);

/// The address may hold a password.
impl std::fmt::Debug for Prometheus {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self.0.as_ref().and_then(Url::host_str).fmt(f)
    }
}

fn prometheus_url(text: &str) -> Result<Prometheus, &'static str> {
    if text.trim().is_empty() {
        return Ok(Prometheus(None));
    }
    let url = Url::parse(text).ok().filter(|url| ["http", "https"].contains(&url.scheme()));
    let mut url = url.ok_or("it must start with http:// or https://")?;
    url.set_path(&format!("{}/api/v1/query", url.path().trim_end_matches('/')));
    Ok(Prometheus(Some(url)))
}
