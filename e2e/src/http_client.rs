//! HTTP requests to anything but the API server.

/// A client for plain HTTP that takes no proxy, and opens a new connection for each request.
pub fn http_client() -> reqwest::Client {
    operator_core::install_tls_provider();
    let builder = reqwest::Client::builder().no_proxy().tls_certs_only([]).pool_max_idle_per_host(0);
    builder.timeout(std::time::Duration::from_secs(20)).build().expect("an HTTP client")
}
