//! The generic metrics, under controller-runtime's names and labels, so that existing dashboards and alerts work.

use prometheus::{HistogramOpts, HistogramVec, IntCounterVec, IntGaugeVec, Opts, Registry, Result, core::Collector};

const RECONCILE_SECONDS: [f64; 13] = [0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1.0, 2.5, 5.0, 10.0, 30.0, 60.0];

pub(crate) struct Metrics {
    pub(crate) registry: Registry,
    pub(crate) reconciles: IntCounterVec,
    pub(crate) errors: IntCounterVec,
    pub(crate) terminal_errors: IntCounterVec,
    pub(crate) panics: IntCounterVec,
    pub(crate) seconds: HistogramVec,
    pub(crate) active_workers: IntGaugeVec,
    pub(crate) max_workers: IntGaugeVec,
    pub(crate) queue_depth: IntGaugeVec,
    pub(crate) requests: IntCounterVec,
    pub(crate) leading: IntGaugeVec,
}

impl Metrics {
    pub(crate) fn new() -> Result<Self> {
        fn add<C: Collector + Clone + 'static>(registry: &Registry, collector: C) -> Result<C> {
            registry.register(Box::new(collector.clone()))?;
            Ok(collector)
        }

        let registry = Registry::new();
        #[cfg(target_os = "linux")]
        registry.register(Box::new(prometheus::process_collector::ProcessCollector::for_self()))?;
        let counter = |name, help, labels: &[&str]| add(&registry, IntCounterVec::new(Opts::new(name, help), labels)?);
        let gauge = |name, help, labels: &[&str]| add(&registry, IntGaugeVec::new(Opts::new(name, help), labels)?);
        let each = &["controller"];
        let seconds = HistogramOpts::new("controller_runtime_reconcile_time_seconds", "How long reconciles take.");
        Ok(Self {
            reconciles: counter("controller_runtime_reconcile_total", "Reconciles.", &["controller", "result"])?,
            errors: counter("controller_runtime_reconcile_errors_total", "Reconciles that failed.", each)?,
            terminal_errors: counter(
                "controller_runtime_terminal_reconcile_errors_total",
                "Reconciles that failed and are not tried again.",
                each,
            )?,
            panics: counter("controller_runtime_reconcile_panics_total", "Reconciles that panicked.", each)?,
            seconds: add(&registry, HistogramVec::new(seconds.buckets(RECONCILE_SECONDS.into()), each)?)?,
            active_workers: gauge("controller_runtime_active_workers", "Reconciles under way.", each)?,
            max_workers: gauge("controller_runtime_max_concurrent_reconciles", "Reconciles allowed at once.", each)?,
            queue_depth: gauge("workqueue_depth", "Resources that wait for a worker.", &["controller", "name"])?,
            requests: counter(
                "rest_client_requests_total",
                "Requests to the API server.",
                &["code", "host", "method"],
            )?,
            leading: gauge("leader_election_master_status", "Whether this replica holds the Lease.", &["name"])?,
            registry,
        })
    }
}
