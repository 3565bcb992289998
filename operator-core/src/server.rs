//! Serves `/metrics`, `/healthz` and `/readyz`.

use std::sync::Arc;

use axum::{
    Router,
    http::{StatusCode, header},
    routing::get,
};
use tokio::net::TcpListener;

use crate::{
    flags::BindAddress, metrics::Metrics, readiness::Readiness, reconcile::workers::Workers, tasks::CriticalTasks,
};

pub(crate) fn metrics(metrics: Arc<Metrics>, controllers: Vec<Arc<dyn Workers>>) -> Router {
    let scrape = move || {
        let mut text = String::new();
        let whole = controllers.iter().all(|controller| controller.scrape(&mut text).is_ok())
            && prometheus::TextEncoder::new().encode_utf8(&metrics.registry.gather(), &mut text).is_ok();
        let status = if whole { StatusCode::OK } else { StatusCode::INTERNAL_SERVER_ERROR };
        std::future::ready((status, [(header::CONTENT_TYPE, prometheus::TEXT_FORMAT)], text))
    };
    Router::new().route("/metrics", get(scrape))
}

/// The operator has one thread, so an answer on `/healthz` shows that nothing blocks it.
pub(crate) fn probes(readiness: Arc<Readiness>) -> Router {
    let ready = move || {
        let refuse = |causes| (StatusCode::SERVICE_UNAVAILABLE, format!("{causes}\n"));
        std::future::ready(readiness.check().map(|()| "ok\n").map_err(refuse))
    };
    Router::new().route("/healthz", get(async || "ok\n")).route("/readyz", get(ready))
}

/// Serves in the background from now on.
pub(crate) async fn serve(
    tasks: &mut CriticalTasks,
    flag: &str,
    address: BindAddress,
    routes: Router,
) -> Result<(), String> {
    let candidates = address.candidates();
    let Some(last) = candidates.last() else { return Ok(()) };
    let listener = (TcpListener::bind(candidates.as_slice()).await)
        .map_err(|error| format!("cannot listen on {last}: {error}; choose another {flag}"))?;
    if let Ok(address) = listener.local_addr() {
        tracing::info!(%address, flag, "listening");
    }
    tasks.spawn(format!("the server of {flag}"), async { drop(axum::serve(listener, routes).await) });
    Ok(())
}
