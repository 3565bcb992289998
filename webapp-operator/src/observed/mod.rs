//! What the plan sees of the cluster.

mod children;
mod pod;

use std::{collections::BTreeMap, sync::Arc};

pub(crate) use children::{Autoscaler, Deployment, Ingress, Job, Metadata, Route, Service};
use operator_core::{Child, Kind, Meta, Object, Time};
pub(crate) use pod::Pod;
use serde_json::Value;

use crate::{
    configuration::ConfigHash,
    kubelet::PodEvents,
    release::{facts::Samples, trial::Entry},
    revision::Content,
};

/// The children here are the app's own, or about to be adopted.
#[derive(Default)]
pub(crate) struct Observed {
    pub(crate) deployment: Option<Deployment>,
    /// Also those that the spec no longer names.
    pub(crate) services: Vec<Service>,
    pub(crate) ingress: Option<Ingress>,
    pub(crate) route: Option<Route>,
    pub(crate) autoscaler: Option<Autoscaler>,
    /// Each Ingress and route of ours, under any name.
    pub(crate) published: Vec<Published>,
    /// The objects that have a child's name, and are not the app's to use.
    pub(crate) foreign: Vec<Foreign>,
    /// The kinds and names of the children that are about to be adopted.
    pub(crate) adoptees: Vec<(Kind, String)>,
    /// While anything is about to be adopted, the namespace's objects that could have to do with it.
    pub(crate) neighbours: Vec<(Kind, Value)>,
    pub(crate) lacks_gateway_api: bool,
    /// The first Gateway of `spec.route` that is known not to exist, as `namespace/name`.
    pub(crate) missing_gateway: Option<String>,
    /// Whether the Ingress's class is known not to exist.
    pub(crate) lacks_ingress_class: bool,
    /// Of the app's own Deployment, sorted by name.
    pub(crate) pods: Vec<Arc<Object<Pod>>>,
    /// What the kubelet has said of one pod whose status does not explain it, by its name.
    pub(crate) events: Option<(Arc<str>, PodEvents)>,
    /// Why ReplicaSets cannot create pods, by the hash of their template. Read only if the Deployment has a
    /// `ReplicaFailure` condition, and `None` if the operator may not list them.
    pub(crate) rejections: Option<BTreeMap<String, String>>,
    /// `None` unless both the app and the operator have `restartOnConfigChange` on.
    pub(crate) configuration: Option<ConfigHash>,
    /// The pod template of the Deployment, if the app adopts, or if that is to become its first revision.
    pub(crate) live_template: Option<Value>,
    /// When this process first saw the route as it is now.
    pub(crate) route_changed: Option<Time>,
    pub(crate) release: ReleaseObjects,
}

/// All empty for an app that has never had `spec.release`.
#[derive(Default)]
pub(crate) struct ReleaseObjects {
    /// By number.
    pub(crate) revisions: Vec<StoredRevision>,
    pub(crate) canary: Option<(Meta, Deployment)>,
    pub(crate) jobs: Vec<Job>,
    /// Those of these objects that have lost their owner. Only what the app owns is ever deleted.
    pub(crate) orphans: Vec<Child>,
    /// Of the canary and of Jobs.
    pub(crate) pods: Vec<Arc<Object<Pod>>>,
    /// If `spec.release` is set in the middle of a rollout, the template of the earlier pods that serve.
    pub(crate) serving_template: Option<Value>,
    /// Of each check, in the newest trial.
    pub(crate) samples: Vec<Samples>,
    pub(crate) has_prometheus: bool,
}

pub(crate) struct StoredRevision {
    pub(crate) entry: Entry,
    pub(crate) content: Content,
    pub(crate) meta: Meta,
}

pub(crate) struct Published {
    pub(crate) kind: Kind,
    pub(crate) name: String,
    /// The names of its backends.
    pub(crate) services: Vec<String>,
}

pub(crate) struct Foreign {
    pub(crate) kind: Kind,
    pub(crate) name: String,
    pub(crate) owner: Option<String>,
}

impl Observed {
    pub(crate) fn service(&self, name: &str) -> Option<&Service> {
        self.services.iter().find(|service| service.metadata.name == name)
    }

    pub(crate) fn is_adoptee(&self, kind: &Kind, name: &str) -> bool {
        self.adoptees.iter().any(|adoptee| adoptee.0 == *kind && adoptee.1 == name)
    }

    pub(crate) fn is_foreign(&self, kind: &Kind, name: &str) -> bool {
        self.foreign.iter().any(|foreign| foreign.kind == *kind && foreign.name == name)
    }

    /// Whether an autoscaler writes the WebApp's count. One that is being adopted still writes the Deployment's.
    pub(crate) fn has_autoscaler(&self) -> bool {
        self.autoscaler.as_ref().is_some_and(|autoscaler| autoscaler.spec.scale_target_ref.kind == "WebApp")
    }

    /// What the kubelet has said of this pod, if that was read.
    pub(crate) fn events_of(&self, pod: &Object<Pod>) -> Option<&PodEvents> {
        self.events.as_ref().filter(|(name, _)| *name == pod.meta.key.name).map(|(_, events)| events)
    }

    /// The pods that are not being deleted.
    pub(crate) fn active_pods(&self) -> impl Iterator<Item = &Object<Pod>> {
        self.pods.iter().map(|pod| &**pod).filter(|pod| !pod.meta.deleting)
    }
}
