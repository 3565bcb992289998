//! The reasons of a PodSet's conditions and Events.

pub use operator_core::{pod::reasons::*, reasons::*};

/// All desired pods are available.
pub const AVAILABLE: &str = "Available";
/// There are more or fewer pods than desired.
pub const SCALING: &str = "Scaling";
/// All pods exist, but some are not available yet.
pub const STARTING: &str = "Starting";
/// Pods of an earlier template are being replaced.
pub const ROLLING_OUT: &str = "RollingOut";
/// Pods of a deleted PodSet of the same name still exist.
pub const AWAITING_EARLIER_PODS: &str = "AwaitingEarlierPods";
/// Under `TerminationComplete`, new pods wait for terminating ones to stop.
pub const AWAITING_TERMINATION: &str = "AwaitingTermination";
/// New pods wait for a pod that is still terminating a minute after its grace period ended.
pub const POD_STUCK_TERMINATING: &str = "PodStuckTerminating";
/// Pods that `podsToDelete` names are being deleted.
pub const DELETING_PODS: &str = "DeletingPods";
/// Pods keep exiting, and their replacement is backing off.
pub const PODS_FAILING: &str = "PodsFailing";
/// A pod has not become ready in ten minutes, and shows no cause.
pub const PODS_NOT_READY: &str = "PodsNotReady";
/// An Event: a pod's labels were changed, so it no longer belongs to the set.
pub const POD_RELEASED: &str = "PodReleased";
