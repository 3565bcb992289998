//! The state after an operation: the namespace's objects, and what it took to get there.

use std::collections::{BTreeMap, BTreeSet};

use e2e::control_plane::Request;
use e2e::{EndState, Object};
use serde_json::{Value, json};

pub(crate) struct Snapshot<'a> {
    pub(crate) objects: &'a [Value],
    /// The objects after the previous operation.
    pub(crate) before: &'a [Value],
    /// The operator's writes in this one.
    pub(crate) changes: &'a [Request],
    /// The names of all pods that there have been.
    pub(crate) pods: BTreeSet<String>,
}

impl Snapshot<'_> {
    pub(crate) fn end_state(mut self, namespace: &str) -> EndState {
        // Only its owner shows that a pod's name is random. A released pod has none, and a message may name one that
        // is gone.
        let is_owned = |object: &&Value| object["metadata"]["ownerReferences"].is_array();
        self.pods.retain(|name| self.objects.iter().filter(is_owned).all(|object| object.name() != name));
        let masked = |object: &Value| {
            let text = self.pods.iter().fold(object.to_string(), |text, name| text.replace(name, "<pod>"));
            serde_json::from_str(&text).expect("JSON")
        };
        let objects: Vec<Value> = self.objects.iter().map(masked).chain([self.tally()]).collect();
        EndState::new(namespace, &objects)
    }

    /// Equal objects hide a pod that was restarted for nothing, or a Job that ran twice. These counts do not.
    fn tally(&self) -> Value {
        let is_kept = |object: &&Value| self.before.iter().any(|old| old.uid() == object.uid());
        let kept = self.objects.iter().filter(is_kept).map(|object| object["kind"].text());
        let creates = self.changes.iter().filter(|write| write.method == "POST");
        // Events are best effort.
        let created = creates.map(Request::resource).filter(|resource| *resource != "events");
        json!({"kind": "Tally", "metadata": {"name": "objects"}, "kept": count(kept), "created": count(created)})
    }
}

fn count<'a>(names: impl Iterator<Item = &'a str>) -> BTreeMap<&'a str, usize> {
    let mut counts = BTreeMap::new();
    names.for_each(|name| *counts.entry(name).or_default() += 1);
    counts
}
