//! A copy of the control plane's objects, kept by watches. Lists for each comparison would cost more than the cases.

use std::{
    collections::{BTreeMap, HashMap},
    pin::pin,
    sync::Arc,
    time::Instant,
};

use e2e::{Cluster, Object, eventually};
use futures::StreamExt;
use kube::{api::WatchEvent, discovery::Discovery};
use parking_lot::Mutex;
use serde_json::Value;
use tokio::{sync::mpsc::UnboundedSender, task::JoinSet};

pub(crate) struct Mirror {
    namespaces: Namespaces,
    _watches: JoinSet<()>,
}

type Namespaces = Arc<Mutex<HashMap<String, Contents>>>;

/// What a namespace holds, by kind and name.
#[derive(Clone)]
pub(crate) struct Contents {
    pub(crate) objects: BTreeMap<(String, String), Arc<Value>>,
    pub(crate) changed: Instant,
}

impl Default for Contents {
    fn default() -> Self {
        Self { objects: BTreeMap::new(), changed: Instant::now() }
    }
}

impl Mirror {
    /// Each object that appears or changes is also sent to `changes`.
    pub(crate) async fn start(cluster: &Cluster, kinds: &[&str], changes: &UnboundedSender<Arc<Value>>) -> Self {
        let discovery = Discovery::new(cluster.client()).run_aggregated().await.expect("the API server's kinds");
        let resources: Vec<_> = discovery.groups().flat_map(|group| group.resources_by_stability()).collect();
        let (namespaces, mut watches) = (Namespaces::default(), JoinSet::new());
        for kind in kinds {
            let (resource, _) = resources.iter().find(|(it, _)| it.kind == *kind).expect("a kind that is served");
            let root = if resource.group.is_empty() { "api" } else { "apis" };
            let path = format!("/{root}/{}/{}", resource.api_version, resource.plural);
            watches.spawn(watch(cluster.client(), path, namespaces.clone(), changes.clone()));
        }
        Self { namespaces, _watches: watches }
    }

    pub(crate) fn read<T>(&self, namespace: &str, read: impl FnOnce(&Contents) -> T) -> T {
        read(self.namespaces.lock().entry(namespace.into()).or_default())
    }
}

/// The API server ends a watch now and then. The next one goes on from there.
async fn watch(client: kube::Client, path: String, namespaces: Namespaces, changes: UnboundedSender<Arc<Value>>) {
    let mut version = "0".to_owned();
    loop {
        let start = async || {
            let request = http::Request::get(format!("{path}?watch=true&resourceVersion={version}")).body(Vec::new());
            client.request_events::<Value>(request.expect("a valid path")).await.ok()
        };
        // The API server refuses a watch until its own cache of a new kind is filled.
        let mut events = pin!(eventually(&format!("a watch of {path}"), 60, start).await);
        while let Some(Ok(event)) = events.next().await {
            let (mut object, exists) = match event {
                WatchEvent::Added(object) | WatchEvent::Modified(object) => (object, true),
                WatchEvent::Deleted(object) => (object, false),
                WatchEvent::Bookmark(_) => continue,
                WatchEvent::Error(error) => panic!("the watch of {path} failed: {error:?}"),
            };
            object["metadata"]["managedFields"].take();
            version = object["metadata"]["resourceVersion"].text().into();
            let (key, object) = ((object["kind"].text().to_owned(), object.name().to_owned()), Arc::new(object));
            let mut namespaces = namespaces.lock();
            let contents = namespaces.entry(object["metadata"]["namespace"].text().into()).or_default();
            contents.changed = Instant::now();
            if exists {
                contents.objects.insert(key, object.clone());
                changes.send(object).ok();
            } else {
                contents.objects.remove(&key);
            }
        }
    }
}
