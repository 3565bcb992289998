//! Following and steering a WebApp's releases.

use serde_json::Value;

use crate::kind::kubectl_with_plugin;
use crate::{Namespace, Object, Operator};

impl Namespace {
    /// Waits until the trial of the app's present spec is in this phase, and returns `status.release`.
    pub async fn wait_phase(&self, app: &str, phase: &str) -> Value {
        let is_there = |app: &Value| app.is_observed() && app["status"]["release"]["phase"] == phase;
        self.wait("WebApp", app, phase, is_there).await["status"]["release"].take()
    }

    /// Runs `kubectl webapp`, and returns its exit code and all that it printed.
    pub async fn kubectl_webapp(&self, arguments: &[&str]) -> (i32, String) {
        let output = kubectl_with_plugin(self, Operator::WebApp, &["webapp"], arguments).await;
        (output.status.code().unwrap_or(-1), String::from_utf8_lossy(&[output.stdout, output.stderr].concat()).into())
    }

    /// Likewise for a command that must succeed.
    pub async fn steer(&self, arguments: &[&str]) -> String {
        let (code, printed) = self.kubectl_webapp(arguments).await;
        assert_eq!(code, 0, "{arguments:?}: {printed}");
        printed
    }
}
