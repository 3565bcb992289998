//! The cluster's HTTP proxy settings, which the operator passes on to the pods that reach S3.

use std::sync::Once;

use clap::{ArgAction, Args, builder::BoolishValueParser};
use k8s_openapi::api::core::v1::EnvVar;

#[derive(Args, Clone, Debug)]
#[command(about = None, long_about = None)]
pub struct Proxy {
    /// Pass HTTP_PROXY, HTTPS_PROXY and NO_PROXY on to the pods that back up, archive and restore
    #[arg(long, env = "OPERATOR_WORKERS_INHERIT_PROXY", value_name = "BOOL", value_parser = BoolishValueParser::new())]
    #[arg(action = ArgAction::Set, num_args = 0..=1, require_equals = true)]
    #[arg(default_value = "false", default_missing_value = "true")]
    workers_inherit_proxy: bool,
    #[arg(long, env = "HTTP_PROXY", hide = true)]
    http_proxy: Option<String>,
    #[arg(long, env = "HTTPS_PROXY", hide = true)]
    https_proxy: Option<String>,
    #[arg(long, env = "NO_PROXY", hide = true)]
    no_proxy: Option<String>,
}

impl Proxy {
    /// Adds the variables that a database does not set itself, in upper or lower case. A URL with credentials is left
    /// out, since every tenant can read its own pods.
    pub fn add_to(&self, env: &mut Vec<EnvVar>) {
        let all = [("HTTP_PROXY", &self.http_proxy), ("HTTPS_PROXY", &self.https_proxy), ("NO_PROXY", &self.no_proxy)];
        for (name, value) in all.into_iter().filter(|_| self.workers_inherit_proxy) {
            if name != "NO_PROXY" && value.as_ref().is_some_and(|url| url.contains('@')) {
                static WARNED: Once = Once::new();
                WARNED.call_once(|| {
                    tracing::warn!(
                        "a proxy URL with credentials is not passed on to the pods that back up, archive and restore: \
                         set it in each database's spec.backup.env, from a Secret"
                    );
                });
                continue;
            }
            let is_set = env.iter().any(|own| own.name.eq_ignore_ascii_case(name));
            // Escaped, since the kubelet would expand $(NAME) in the value.
            let value = value.as_ref().filter(|_| !is_set).map(|value| value.replace('$', "$$"));
            env.extend(value.map(|value| EnvVar { name: name.into(), value: Some(value), value_from: None }));
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn no_worker_inherits_the_operators_password() {
        let (http_proxy, https_proxy) = (Some("me:secret@proxy:3128".into()), Some("http://me:secret@proxy".into()));
        let mut env = Vec::new();
        Proxy { workers_inherit_proxy: true, http_proxy, https_proxy, no_proxy: None }.add_to(&mut env);
        assert_eq!(env, []);
    }

    #[test]
    fn workers_inherit_on_request_what_their_database_does_not_set() {
        let env = |workers_inherit_proxy| {
            let (https_proxy, no_proxy) = (Some("http://$proxy".into()), Some(".svc".into()));
            let mut env = vec![EnvVar { name: "no_proxy".into(), ..EnvVar::default() }];
            Proxy { workers_inherit_proxy, http_proxy: None, https_proxy, no_proxy }.add_to(&mut env);
            json!(env)
        };
        assert_eq!(env(false), json!([{"name": "no_proxy"}]));
        assert_eq!(env(true), json!([{"name": "no_proxy"}, {"name": "HTTPS_PROXY", "value": "http://$$proxy"}]));
    }
}
