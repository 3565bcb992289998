//! The reasons of a WebApp's conditions and Events.

pub use operator_core::{pod::reasons::*, reasons::*};

/// All pods run the current spec, and are available.
pub const AVAILABLE: &str = "Available";
/// The Deployment is starting or replacing pods.
pub const ROLLING_OUT: &str = "RollingOut";
/// A container runs, but one of its probes does not pass.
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
/// `spec.suspended` is set, and all pods have stopped.
pub const SUSPENDED: &str = "Suspended";
/// No Gateway has answered for the HTTPRoute.
pub const ROUTE_PENDING: &str = "RoutePending";
/// A Gateway that `spec.route` names does not exist.
pub const GATEWAY_MISSING: &str = "GatewayMissing";
/// No controller has given the Ingress an address.
pub const INGRESS_PENDING: &str = "IngressPending";
/// The Ingress's class does not exist.
pub const INGRESS_CLASS_MISSING: &str = "IngressClassMissing";
/// A Service of the type LoadBalancer has no address.
pub const LOAD_BALANCER_PENDING: &str = "LoadBalancerPending";
/// The Deployment has another selector than `spec.selector`.
pub const SELECTOR_MISMATCH: &str = "SelectorMismatch";
/// Adopting would drop requests, or leave an object that works against the app's own.
pub const ADOPTION_BLOCKED: &str = "AdoptionBlocked";
/// The pods of an adopted Deployment are being replaced.
pub const HANDING_OVER: &str = "HandingOver";
/// Of `ScalingActive`: the autoscaler works.
pub const AUTOSCALER_ACTIVE: &str = "AutoscalerActive";
/// Of `ScalingActive`: the autoscaler cannot get its metrics, or cannot set the count.
pub const AUTOSCALER_FAILING: &str = "AutoscalerFailing";
/// Of `UnwiseSettings`, and an Event.
pub const LIKELY_MISTAKE: &str = "LikelyMistake";
/// The `preDeploy` Job of a new revision runs.
pub const PRE_DEPLOY: &str = "PreDeploy";
/// A new revision gets a share of the requests.
pub const CANARY: &str = "Canary";
/// The canary waits for `kubectl webapp promote`.
pub const AWAITING_PROMOTION: &str = "AwaitingPromotion";
/// A new revision is rolled out, and still on trial.
pub const WATCHING: &str = "Watching";
/// An Event: a revision has passed its trial.
pub const RELEASED: &str = "Released";
/// The spec's revision has failed its trial, and an earlier one serves.
pub const ROLLED_BACK: &str = "RolledBack";
/// The spec's revision has failed its trial, and its rollout has stopped.
pub const RELEASE_FAILED: &str = "ReleaseFailed";

/// The reasons that blame a Deployment's pods.
pub(crate) const OF_PODS: [&str; 8] = [
    CRASHING,
    PROBE_FAILING,
    IMAGE_UNAVAILABLE,
    CONFIG_ERROR,
    SETUP_FAILED,
    UNSCHEDULABLE,
    PODS_REFUSED,
    PROGRESS_DEADLINE_EXCEEDED,
];
