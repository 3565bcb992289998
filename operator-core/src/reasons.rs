//! The reasons that the conditions of any resource can have. Each operator adds its own.

/// The operator has not planned for the resource yet.
pub const PENDING: &str = "Pending";
/// The next step cannot be taken yet.
pub const WAITING: &str = "Waiting";
/// The operator's cache was out of date, and it is trying again.
pub const RETRYING: &str = "Retrying";
/// The API server cannot be reached, or is overloaded.
pub const API_UNAVAILABLE: &str = "ApiUnavailable";
/// The reconcile took too long, and is tried again.
pub const TIMED_OUT: &str = "TimedOut";
/// RBAC, a quota or an admission policy forbids a request.
pub const FORBIDDEN: &str = "Forbidden";
/// The API server rejects a child as invalid.
pub const REJECTED: &str = "Rejected";
/// An object that belongs to something else has a child's name.
pub const NAME_TAKEN: &str = "NameTaken";
/// The operator cannot decode the resource.
pub const INVALID_SPEC: &str = "InvalidSpec";
/// The operator cannot decode one of the objects that it read.
pub const UNDECODABLE: &str = "Undecodable";
/// A bug in the operator.
pub const INTERNAL_ERROR: &str = "InternalError";
/// An Event: somebody changed or deleted a child, and the operator has put it back.
pub const DRIFT_CORRECTED: &str = "DriftCorrected";
/// An Event: an object without an owner has become a child.
pub const ADOPTED: &str = "Adopted";
