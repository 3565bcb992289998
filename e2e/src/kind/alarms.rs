//! Watches a database during a planned operation, for any state or Event that would raise an alert.

use std::collections::BTreeSet;
use std::sync::Arc;

use futures::TryStreamExt;
use http::Request;
use kube::api::WatchEvent;
use parking_lot::Mutex;
use serde_json::Value;
use tokio::task::JoinHandle;

use crate::{Namespace, Object, eventually};

/// The alerts that could fire in a planned operation go by these.
const PHASES: [&str; 3] = ["Degraded", "QuorumLost", "Failed"];
const CONDITIONS: [&str; 3] = ["Stalled", "BackupFailing", "DataSetAside"];
/// It is advice on the spec, and says nothing of how the operation goes.
const ADVICE: &str = "EvenSize";

#[must_use = "call assert_none"]
pub struct Alarms {
    namespace: Namespace,
    name: String,
    earlier_events: BTreeSet<String>,
    seen: Arc<Mutex<Seen>>,
    watch: JoinHandle<()>,
}

#[derive(Default)]
struct Seen {
    version: u64,
    alarms: BTreeSet<String>,
}

impl Namespace {
    /// From now on, notes each state of this ChronosDB. It need not exist yet.
    pub async fn watch_alarms(&self, name: &str) -> Alarms {
        // An Event follows the status that it is about, so that of a present stall may still be on its way.
        if let Some(stalled) = self.find("ChronosDB", name).await.filter(|database| database.is("Stalled")) {
            self.wait_event(name, stalled.condition("Stalled").expect("it holds")["reason"].text(), 60).await;
        }
        let earlier_events = self.events(name).await.iter().map(|event| event.uid().into()).collect();
        let path = format!(
            "{}?fieldSelector=metadata.name%3D{name}",
            self.cluster().collection(self.name(), "ChronosDB").await
        );
        let (client, seen) = (self.client(), Arc::<Mutex<Seen>>::default());
        let request = |path: &str| Request::get(path).body(Vec::new()).expect("a request");
        let list: Value = client.request(request(&path)).await.expect("a list of databases");
        let from = version(&list);
        seen.lock().version = from;
        let noted = seen.clone();
        let watch = tokio::spawn(async move {
            // Replacing the CRD ends every watch, and the next begins with the present state.
            for from in std::iter::once(from.to_string()).chain(std::iter::repeat_n(String::new(), 5)) {
                let path = format!("{path}&watch=1&resourceVersion={from}&timeoutSeconds=3600");
                let open = || async {
                    match client.request_events::<Value>(request(&path)).await {
                        // The API server is still filling its cache for the new CRD.
                        Err(kube::Error::Api(status)) if status.code == 429 => None,
                        events => Some(events.expect("a watch")),
                    }
                };
                let mut events = Box::pin(eventually("the API server to take a watch", 60, open).await);
                while let Some(event) = events.try_next().await.expect("an unbroken watch") {
                    if let WatchEvent::Added(database) | WatchEvent::Modified(database) = event {
                        let mut seen = noted.lock();
                        seen.alarms.extend(alarm(&database));
                        seen.version = version(&database);
                    }
                }
            }
        });
        Alarms { namespace: self.clone(), name: name.into(), earlier_events, seen, watch }
    }
}

impl Alarms {
    /// Fails if the database has shown an alarming phase or condition, or got a Warning Event.
    pub async fn assert_none(self) {
        let latest = version(&self.namespace.get("ChronosDB", &self.name).await);
        eventually("the watch to catch up", 60, async || (self.seen.lock().version >= latest).then_some(())).await;
        self.watch.abort();
        let mut events = self.namespace.events(&self.name).await;
        events.retain(|it| it["involvedObject"]["kind"] == "ChronosDB" && !self.earlier_events.contains(it.uid()));
        let warnings = events.iter().filter(|event| event["type"] == "Warning" && event["reason"] != ADVICE);
        let mut alarms = self.seen.lock().alarms.clone();
        alarms.extend(warnings.map(|event| format!("Warning {}: {}", event["reason"].text(), event["message"].text())));
        assert!(alarms.is_empty(), "a planned operation raised alarms: {alarms:#?}");
    }
}

fn version(object: &Value) -> u64 {
    object["metadata"]["resourceVersion"].text().parse().expect("a resource version")
}

fn alarm(database: &Value) -> Option<String> {
    let phase = Some(database["status"]["phase"].text()).filter(|phase| PHASES.contains(phase));
    let what = phase.or(CONDITIONS.into_iter().find(|condition| database.is(condition)))?;
    database
        .is_observed()
        .then(|| format!("{what}: {}", database.condition("Ready").map_or("", |it| it["message"].text())))
}
