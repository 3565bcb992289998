//! The reasons of a WebApp's conditions and Events.

pub use operator_core::{pod::reasons::*, reasons::*};

/// All pods run the current spec, and are available.
pub const AVAILABLE: &str = "Available";
/// The Deployment is starting or replacing pods.
pub const ROLLING_OUT: &str = "RollingOut";
/// A container runs, but its readiness or startup probe does not pass.
pub const PROBE_FAILING: &str = "ProbeFailing";
/// The kubelet cannot set a pod up, for example because a volume cannot be mounted.
pub const SETUP_FAILED: &str = "SetupFailed";
/// A quota or an admission policy rejects the app's pods.
pub const PODS_REFUSED: &str = "PodsRefused";
/// Somebody has paused the Deployment.
pub const PAUSED: &str = "Paused";
/// The rollout has made no progress within the Deployment's deadline.
pub const PROGRESS_DEADLINE_EXCEEDED: &str = "ProgressDeadlineExceeded";
/// `spec.route` is set, but the Gateway API is not installed.
pub const GATEWAY_API_MISSING: &str = "GatewayApiMissing";
/// The Gateway does not accept the HTTPRoute.
pub const ROUTE_REFUSED: &str = "RouteRefused";
/// `spec.restartOnConfigChange` is set, but the operator's chart has that feature off.
pub const CONFIG_NOT_WATCHED: &str = "ConfigNotWatched";
