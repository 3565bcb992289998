//! The harness of the end-to-end suites. It runs the operators' binaries, and sends plain JSON to a real API server,
//! as a user's tools do. So a renamed field breaks a test, which it would not if the tests used the operators' types.
//!
//! A test asks [`control_plane`] or [`kind`] for a [`Namespace`] of its own. Helpers panic when they fail, and the
//! namespace then prints its objects, Events and logs.

mod cluster;
pub mod control_plane;
pub mod demo;
mod diagnostics;
mod end_state;
pub mod gateway_api;
mod http_client;
pub mod kind;
mod metrics;
mod namespace;
mod object;
pub mod programs;
mod release;
mod report;
mod trials;
mod waiting;

pub use cluster::Cluster;
pub use deploy_generator::{self as generate, Operator, documents};
pub use end_state::{Difference, EndState};
pub use http_client::http_client;
pub use metrics::Metrics;
pub use namespace::Namespace;
pub use object::{Manifest, Object};
pub use release::{Release, fixture};
pub use waiting::eventually;
