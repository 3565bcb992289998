//! The state of each resource as Prometheus gauges. They are kept as bare numbers and written out at each scrape, as
//! a registry's series would cost more memory than the resources themselves.

use std::{collections::BTreeMap, fmt::Write};

use parking_lot::Mutex;

use crate::{Health, Key};

static READY: Metric = Metric::new("ready", "Whether the resource matches its spec.");
static STALLED: Metric = Metric::new("stalled", "Whether the resource is stuck until somebody fixes the cause.");
static DESIRED_REPLICAS: Metric = Metric::new("desired_replicas", "How many replicas the resource asks for.");
static READY_REPLICAS: Metric = Metric::new("ready_replicas", "How many of the resource's replicas are ready.");

/// A per-resource gauge, labelled `namespace` and `name`. Its name is prefixed with the controller's.
#[derive(Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Metric {
    name: &'static str,
    help: &'static str,
    label: &'static str,
}

impl Metric {
    pub const fn new(name: &'static str, help: &'static str) -> Self {
        Self { name, help, label: "" }
    }

    /// A metric that shows which of a fixed set of states the resource is in.
    pub const fn of_states(name: &'static str, label: &'static str, help: &'static str) -> Self {
        Self { name, help, label }
    }

    pub fn at(&'static self, value: impl Into<f64>) -> Gauge {
        Gauge { metric: self, state: "", value: value.into() }
    }

    pub fn in_state(&'static self, state: &'static str) -> Gauge {
        Gauge { metric: self, state, value: 1.0 }
    }
}

/// One resource's value of a [`Metric`].
#[derive(Clone, Debug, PartialEq)]
pub struct Gauge {
    metric: &'static Metric,
    state: &'static str,
    value: f64,
}

impl Gauge {
    /// The gauges `desired_replicas` and `ready_replicas`.
    pub fn replicas(desired: u32, ready: u32) -> [Self; 2] {
        [DESIRED_REPLICAS.at(desired), READY_REPLICAS.at(ready)]
    }
}

#[derive(Default)]
pub(crate) struct Gauges(Mutex<BTreeMap<Key, Box<[Gauge]>>>);

impl Gauges {
    /// If there is no plan, the previous gauges are kept. Otherwise a failed reconcile would resolve the resource's
    /// alerts.
    pub(crate) fn set(&self, key: &Key, health: &Health, planned: Option<Vec<Gauge>>) {
        let (mut resources, of_health) =
            (self.0.lock(), [READY.at(health.is_ready()), STALLED.at(health.is_stalled())]);
        let mut gauges = planned.or_else(|| resources.remove(key).map(Vec::from)).unwrap_or_default();
        gauges.retain(|gauge| of_health.iter().all(|it| it.metric != gauge.metric));
        gauges.extend(of_health);
        resources.insert(key.clone(), gauges.into());
    }

    pub(crate) fn remove(&self, key: &Key) {
        self.0.lock().remove(key);
    }

    pub(crate) fn clear(&self) {
        self.0.lock().clear();
    }

    /// Names and namespaces hold no character that the text format would need escaped.
    pub(crate) fn write(&self, prefix: &str, out: &mut String) -> std::fmt::Result {
        let resources = self.0.lock();
        let all = || resources.iter().flat_map(|(key, gauges)| gauges.iter().map(move |gauge| (key, gauge)));
        let metrics: std::collections::BTreeSet<_> = all().map(|(_, gauge)| gauge.metric).collect();
        for metric @ Metric { name, help, label } in metrics {
            writeln!(out, "# HELP {prefix}_{name} {help}\n# TYPE {prefix}_{name} gauge")?;
            for (key, gauge) in all().filter(|(_, gauge)| gauge.metric.name == metric.name) {
                write!(out, "{prefix}_{name}{{name=\"{}\",namespace=\"{}\"", key.name, key.namespace)?;
                if !label.is_empty() {
                    write!(out, ",{label}=\"{}\"", gauge.state)?;
                }
                writeln!(out, "}} {}", gauge.value)?;
            }
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    static PHASE: Metric = Metric::of_states("phase", "phase", "The phase.");

    #[test]
    fn series_come_and_go_with_their_resource() {
        let (gauges, key) = (Gauges::default(), Key::new("team", "a"));
        let scrape = || {
            let mut out = String::new();
            gauges.write("thing", &mut out).unwrap();
            out
        };
        gauges.set(&key, &Health::ready("Fine", ""), Some(vec![PHASE.in_state("Running")]));
        assert!(scrape().contains("thing_phase{name=\"a\",namespace=\"team\",phase=\"Running\"} 1\n"));
        assert!(scrape().contains("thing_stalled{name=\"a\",namespace=\"team\"} 0\n"));
        gauges.set(&key, &Health::stalled("Unseen", ""), None);
        let after_failure = scrape();
        assert!(after_failure.contains("thing_phase{") && after_failure.matches("thing_stalled{").count() == 1);
        assert!(after_failure.contains("thing_stalled{name=\"a\",namespace=\"team\"} 1\n"));
        gauges.remove(&key);
        assert_eq!(scrape(), "");
    }
}
