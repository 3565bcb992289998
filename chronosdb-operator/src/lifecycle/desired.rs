//! What the spec asks for, with the operator's flags and catalog applied.

use std::time::Duration;

use chronosdb_api::values::Size;
use operator_core::Time;

use crate::{
    config::catalog::Engine,
    state::{names::Names, record::Settings},
};

/// The spec, with the operator's flags and catalog applied.
#[derive(Clone, Debug)]
pub struct DesiredState {
    pub names: Names,
    pub uid: String,
    pub generation: i64,
    pub replicas: u8,
    pub paused: bool,
    pub hibernated: bool,
    /// A restore brings the first data, so there is no empty seed.
    pub restores_first: bool,
    /// Or why `spec.version` cannot be run.
    pub engine: Result<Engine, String>,
    pub agent_image: String,
    pub settings: Settings,
    pub volume_size: Size,
    pub volume_class: Option<String>,
    /// The volumes are deleted with the resource.
    pub owns_volumes: bool,
    /// The names of the set-aside data that the user has given up.
    pub discard: Vec<String>,
    pub backup_first: bool,
    pub member_timeout: Duration,
    pub replace_after: Option<Duration>,
    pub window: WindowState,
    /// A certificate that a rotation is to replace, or its CA, is near its end: so the restarts cannot wait.
    pub certificate_is_ending: bool,
}

/// The maintenance window, at the time of the plan. Without one it is always open.
#[derive(Clone, Debug, PartialEq)]
pub enum WindowState {
    Open,
    ClosedUntil(Time),
    /// It never opens, for this reason.
    Invalid(String),
}
