//! Observes a set's pods, and carries out the plan's steps.

use std::{collections::HashMap, sync::Arc, time::Duration};

use futures::future::try_join_all;
use operator_core::{
    Api, Cache, Context, Controller, Event, Failure, Key, Kind, Meta, Object, Operator, Patch, Plan, Time, Watch,
};
use parking_lot::Mutex;
use serde_json::{Value, json};

use crate::{
    api::{PodSet, PodSetStatus, reasons},
    batch::{BatchWriter, FULL_SPEED, SLOW_START},
    plan::{self, Memory, Observed, Step, live},
    pod::{LABELS, Pod, PodSummary, SET_LABEL},
    settings::Settings,
    template::{PodBuilder, SpecSource},
};

const PODS: Kind = Kind::new("v1", "Pod", "pods");

/// Adds the PodSet controller to an operator.
pub fn setup(operator: &mut Operator, settings: Settings) {
    let pods = operator.summaries(Watch::all(PODS).labelled(SET_LABEL).indexed_by(SET_LABEL));
    let (sets, memory) = (operator.resources::<PodSet>(), Arc::<Mutex<HashMap<Key, Memory>>>::default());
    pods.on_departure({
        let memory = memory.clone();
        move |pod| {
            let Some(owner) = &pod.meta.owner else { return };
            if let Some(set) = sets.get(&pod.meta.key.sibling(&owner.name)).filter(|set| set.meta.uid == owner.uid) {
                memory.lock().entry(set.meta.key.clone()).or_default().departed.push(pod.meta.key.clone());
            }
        }
    });
    let api = operator.api();
    operator.add(PodSets { api, pods: pods.clone(), memory, writer: BatchWriter::default(), settings }).follows(&pods);
}

struct PodSets {
    api: Api,
    pods: Cache<PodSummary>,
    memory: Arc<Mutex<HashMap<Key, Memory>>>,
    writer: BatchWriter,
    settings: Settings,
}

impl Controller for PodSets {
    type Resource = PodSet;
    type Observed = Observed;
    type Step = Step;
    type Status = PodSetStatus;

    const NAME: &'static str = "podset";

    async fn observe(&self, set: &PodSet) -> Result<Observed, Failure> {
        let pods = self.pods.of(&Key::of(set));
        Ok(self.with_memory(set, |memory| Observed::new(set, pods, memory)))
    }

    fn plan(&self, set: &PodSet, observed: &Observed, now: Time) -> Plan<Step, PodSetStatus> {
        plan::plan(set, observed, now)
    }

    async fn act(&self, set: &PodSet, step: Step, context: &Context<'_>) -> Result<(), Failure> {
        match step {
            Step::ReleaseDeparted(keys) => {
                self.writer.run(&keys, FULL_SPEED, |key| self.release_departed(set, key, context)).await
            }
            Step::Confirm(pods) => {
                // Unlike the other steps, this one must succeed for every pod before the next step may run.
                try_join_all(pods.iter().map(|pod| self.confirm(set, pod))).await.map(drop)
            }
            Step::Release(pods) => {
                self.writer.run(&pods, SLOW_START, |pod| self.release(set, &pod.meta, context)).await
            }
            Step::Adopt(pods) => {
                context.confirm_resource().await?;
                self.writer.run(&pods, SLOW_START, |pod| self.adopt(&pod.meta, context)).await
            }
            Step::Delete(pods) => self.writer.run(&pods, FULL_SPEED, |pod| self.delete(set, &pod.meta)).await,
            Step::SkipNames(names) => self.writer.run(&names, FULL_SPEED, |name| self.skip_listed(set, name)).await,
            Step::AcceptLabels(pods) => self.writer.run(&pods, SLOW_START, |pod| self.accept_labels(pod)).await,
            Step::Create { names, attempt, spec, confirms_set } => {
                if confirms_set {
                    context.confirm_resource().await?;
                }
                let spec = match spec {
                    SpecSource::Template(spec) => spec,
                    SpecSource::Default => self.default_spec(set).await?,
                };
                let builder = PodBuilder::new(set, context.owner_reference(), attempt, spec);
                self.writer.run(&names, SLOW_START, |name| self.create(set, &builder, name)).await
            }
        }
    }

    fn forget(&self, set: &Key) {
        self.memory.lock().remove(set);
    }
}

impl PodSets {
    /// Namespaces are not watched, so this costs a request. That is why it is not part of every observation.
    async fn default_spec(&self, set: &PodSet) -> Result<Value, Failure> {
        let assigns_user = self.api.namespace_assigns_user(&Key::of(set).namespace).await?;
        Ok(self.settings.default_pod.spec(&self.settings.default_image, assigns_user))
    }

    async fn create(&self, set: &PodSet, builder: &PodBuilder, name: &str) -> Result<(), Failure> {
        let namespace = set.metadata.namespace.as_deref().unwrap_or_default();
        let answer = self.pods.create(namespace, &builder.pod(name)).await;
        match &answer {
            Ok(_) => self.with_memory(set, |memory| memory.unanswered.remove(name)),
            Err(error) => {
                error.may_have_landed() && self.with_memory(set, |memory| memory.unanswered.insert(name.into()))
            }
        };
        match answer {
            Ok(pod) => self.accept_labels(&pod).await,
            // Creates that race for a quota get 409 too, so there may be no pod of this name.
            Err(error) if error.code() == Some(409) => self.resolve_name_conflict(set, Key::new(namespace, name)).await,
            Err(error) => Err(Failure::from(error).during("create a pod")),
        }
    }

    async fn accept_labels(&self, pod: &Object<PodSummary>) -> Result<(), Failure> {
        let Some(labels) = live::labels_to_accept(pod) else { return Ok(()) };
        let metadata = json!({"uid": pod.meta.uid, "annotations": {LABELS: labels}});
        let patched = self.pods.patch(&pod.meta.key, &Patch::Merge(json!({"metadata": metadata}))).await;
        patched
            .map(drop)
            .map_err(|error| Failure::from(error).during(format_args!("annotate pod {}", pod.meta.key.name)))
    }

    /// Finds out whether a name is taken by a create of ours whose response was lost, or by somebody else's pod.
    async fn resolve_name_conflict(&self, set: &PodSet, key: Key) -> Result<(), Failure> {
        match self.pods.fetch(&key).await? {
            Some(pod) if live::must_skip_name(set, &pod) => {
                self.with_memory(set, |memory| memory.skip(key.name));
                Ok(())
            }
            _ => Err(cache_is_stale(&key)),
        }
    }

    async fn skip_listed(&self, set: &PodSet, name: &str) -> Result<(), Failure> {
        let key = Key::of(set).sibling(name);
        if !live::may_skip_listed_name(set, self.pods.fetch(&key).await?.as_ref()) {
            return Err(cache_is_stale(&key));
        }
        self.with_memory(set, |memory| memory.skip(key.name));
        Ok(())
    }

    async fn confirm(&self, set: &PodSet, pod: &Pod) -> Result<(), Failure> {
        let found = self.pods.fetch(&pod.meta.key).await?;
        found.filter(|found| live::confirms(found, pod)).ok_or_else(|| cache_is_stale(&pod.meta.key))?;
        self.with_memory(set, |memory| memory.confirm(&pod.meta));
        Ok(())
    }

    fn with_memory<T>(&self, set: &PodSet, change: impl FnOnce(&mut Memory) -> T) -> T {
        change(self.memory.lock().entry(Key::of(set)).or_default())
    }

    async fn delete(&self, set: &PodSet, pod: &Meta) -> Result<(), Failure> {
        let deleted = self.pods.delete(pod).await;
        if deleted.as_ref().is_err_and(|error| error.may_have_landed()) {
            self.with_memory(set, |memory| memory.unanswered_deletes.insert(pod.uid.clone()));
        }
        deleted.map_err(|error| Failure::from(error).during(format_args!("delete pod {}", pod.key.name)))
    }

    async fn adopt(&self, pod: &Meta, context: &Context<'_>) -> Result<(), Failure> {
        // The API server allows one controller only, so a pod that another has adopted in the meantime stays theirs.
        let metadata = json!({"uid": pod.uid, "ownerReferences": [context.owner_reference()]});
        let adopted = self.pods.patch(&pod.key, &Patch::Strategic(json!({"metadata": metadata}))).await;
        adopted.map(drop).map_err(|error| Failure::from(error).during(format_args!("adopt pod {}", pod.key.name)))
    }

    async fn release(&self, set: &PodSet, pod: &Meta, context: &Context<'_>) -> Result<(), Failure> {
        let owner = json!({"$patch": "delete", "uid": set.metadata.uid});
        let metadata = json!({"uid": pod.uid, "ownerReferences": [owner], "labels": {SET_LABEL: null}});
        let released = self.pods.patch(&pod.key, &Patch::Strategic(json!({"metadata": metadata}))).await;
        released.map_err(|error| Failure::from(error).during(format_args!("release pod {}", pod.key.name)))?;
        let note = format!(
            "released pod {} because its labels were changed; delete it when you no longer need it",
            pod.key.name
        );
        context.publish(Event::normal(reasons::POD_RELEASED, note)).await;
        Ok(())
    }

    async fn release_departed(&self, set: &PodSet, key: &Key, context: &Context<'_>) -> Result<(), Failure> {
        if let Some(pod) = self.pods.fetch(key).await?.filter(|pod| live::must_release(set, pod)) {
            self.release(set, &pod.meta, context).await?;
        }
        self.with_memory(set, |memory| memory.departed.retain(|other| other != key));
        Ok(())
    }
}

fn cache_is_stale(pod: &Key) -> Failure {
    Failure::wait(Duration::from_secs(1), format!("waiting for pod {} to reach the operator's cache", pod.name))
}
