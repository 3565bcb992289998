//! Kubernetes Events. They are best effort: failing to record one never fails a reconcile.

use serde_json::json;

use crate::{Api, Kind, Meta, health::truncate};

const EVENTS: Kind = Kind::new("events.k8s.io/v1", "Event", "events");
const MAX_NOTE_BYTES: usize = 1024;

/// Something that happened to a resource, for `kubectl describe`.
#[derive(Clone, Debug, PartialEq)]
pub struct Event {
    pub warning: bool,
    pub reason: &'static str,
    pub note: String,
}

impl Event {
    pub fn normal(reason: &'static str, note: impl Into<String>) -> Self {
        Self { warning: false, reason, note: note.into() }
    }

    pub fn warning(reason: &'static str, note: impl Into<String>) -> Self {
        Self { warning: true, reason, note: note.into() }
    }

    pub(crate) async fn publish(&self, api: &Api, kind: &Kind, about: &Meta) {
        tracing::info!(reason = self.reason, "{}", self.note);
        let event = json!({
            "metadata": {"generateName": format!("{}-", about.key.name)},
            "eventTime": chrono::Utc::now().to_rfc3339_opts(chrono::SecondsFormat::Micros, true),
            "type": if self.warning { "Warning" } else { "Normal" },
            "reason": self.reason,
            "note": truncate(&self.note, MAX_NOTE_BYTES),
            "action": "Reconcile",
            "reportingController": api.operator(),
            "reportingInstance": truncate(&crate::leader::host_name(), 128),
            "regarding": {
                "apiVersion": kind.api_version,
                "kind": kind.name,
                "namespace": &*about.key.namespace,
                "name": &*about.key.name,
                "uid": about.uid,
            },
        });
        if let Err(error) = api.create(&EVENTS, &about.key.namespace, &event).await {
            tracing::warn!(%error, "cannot record an Event");
        }
    }
}
