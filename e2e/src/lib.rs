//! The harness of the end-to-end suites. It speaks JSON to a real API server, as a user's tools do, and knows
//! nothing of the operators' crates.
//!
//! A test asks [`control_plane`] or [`kind`] for a [`Namespace`] of its own. Helpers panic when they fail, and the
//! namespace then prints its objects, Events and logs.

mod cluster;
pub mod control_plane;
pub mod demo;
mod diagnostics;
pub mod kind;
mod metrics;
mod namespace;
mod object;
pub mod programs;
mod release;
mod report;
mod waiting;

pub use cluster::Cluster;
pub use deploy_generator::{self as generate, Operator, documents};
pub use metrics::Metrics;
pub use namespace::Namespace;
pub use object::{Manifest, Object};
pub use release::{Release, fixture};
pub use waiting::eventually;

/// A client for plain HTTP that takes no proxy, and opens a new connection for each request.
pub fn http_client() -> reqwest::Client {
    choose_tls_provider();
    let builder = reqwest::Client::builder().no_proxy().tls_certs_only([]).pool_max_idle_per_host(0);
    builder.timeout(std::time::Duration::from_secs(20)).build().expect("an HTTP client")
}

#[expect(deprecated, reason = "ring lacks post-quantum key exchange, but it is the provider that the operators use")]
fn choose_tls_provider() {
    rustls::crypto::ring::default_provider().install_default().ok();
}
