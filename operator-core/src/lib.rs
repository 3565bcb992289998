//! The parts that all operators share: flags, watches, the reconcile loop, children, conditions, Events, leader
//! election, metrics and health endpoints. Nothing here is specific to one custom resource.
//!
//! An operator implements [`Controller`] and passes it to [`main`]. Its decisions are in one pure function, which
//! returns a [`Plan`].

mod api;
mod cache;
mod children;
mod client;
pub mod conditions;
mod context;
mod controller;
mod crd;
mod events;
mod failure;
mod flags;
mod gauges;
mod health;
mod kind;
mod leader;
mod metrics;
mod object;
mod operator;
pub mod plugin;
pub mod pod;
mod program;
pub mod quantity;
mod queue;
mod readiness;
pub mod reasons;
mod reconcile;
mod server;
mod tasks;
mod verbatim;

pub use api::{Api, ApiError, Patch};
pub use cache::{Cache, Watch};
pub use children::{Child, Ownership, digest, drop_nulls};
pub use client::build_client;
pub use context::Context;
pub use controller::{Controller, Plan};
pub use crd::Crd;
pub use events::Event;
pub use failure::Failure;
pub use flags::Flags;
pub use gauges::{Gauge, Metric};
pub use health::{Condition, Health};
pub use kind::Kind;
pub use object::{INSTANCE, Json, Key, MANAGED_BY, Meta, OWNER_LABEL, Object, Owner, Summary};
pub use operator::{Operator, Triggers};
pub use program::{install_tls_provider, main, print_crds, run};
pub use verbatim::Verbatim;

/// A point in time. Plans are given the current one, and read no clock.
pub type Time = chrono::DateTime<chrono::Utc>;
