//! HTTP requests to anything but the API server.

/// A client for plain HTTP that takes no proxy, and opens a new connection for each request.
pub fn http_client() -> reqwest::Client {
    choose_tls_provider();
    let builder = reqwest::Client::builder().no_proxy().tls_certs_only([]).pool_max_idle_per_host(0);
    builder.timeout(std::time::Duration::from_secs(20)).build().expect("an HTTP client")
}

#[expect(deprecated, reason = "ring lacks post-quantum key exchange, but it is the provider that the operators use")]
pub(crate) fn choose_tls_provider() {
    rustls::crypto::ring::default_provider().install_default().ok();
}
