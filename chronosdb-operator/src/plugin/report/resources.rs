//! The Kubernetes objects of a database, and their Events.

use std::{cmp::Reverse, collections::BTreeSet};

use chronosdb_api::{ChronosDB, ChronosDBBackup, ChronosDBRestore, ChronosDBUser};
use chronosdb_protocol::Ordinal;
use k8s_openapi::api::{
    apps::v1::{Deployment, ReplicaSet, StatefulSet},
    batch::v1::Job,
    core::v1::{ConfigMap, Event, LimitRange, PersistentVolumeClaim, Pod, ResourceQuota, Service},
    discovery::v1::EndpointSlice,
    networking::v1::NetworkPolicy,
    policy::v1::PodDisruptionBudget,
};
use kube::{
    Api, Resource, ResourceExt,
    api::{ApiResource, DynamicObject, ListParams, TypeMeta},
};
use serde_json::json;

use super::{bundle::Bundle, request::answer};
use crate::{
    plugin::session::Session,
    state::names::{COMPONENT_LABEL, DATABASE_LABEL, MEMBER_COMPONENT, Names},
};

const PAGE: u32 = 500;
const MOST_PAGES: usize = 20;
const MOST_OF_A_KIND: usize = 100;
const MOST_EVENTS: usize = 1000;

pub struct Found {
    /// False if there is surely no trace of the database.
    pub may_exist: bool,
    /// The members first, then the newest.
    pub pods: Vec<Pod>,
    /// The names under which the operator logs: the database's, and those of its backups, restores and users.
    pub reconciled: BTreeSet<String>,
}

struct Collector<'a> {
    session: &'a Session,
    bundle: &'a mut Bundle,
    /// The names of all objects collected so far.
    names: BTreeSet<String>,
}

pub async fn collect(session: &Session, names: &Names, bundle: &mut Bundle) -> Found {
    let mut collector = Collector { session, bundle, names: BTreeSet::new() };
    let is_answered = collector.named::<ChronosDB>(names.database()).await;
    let is_ours = |object: &DynamicObject| object.data["spec"]["database"] == names.database();
    collector.listed::<ChronosDBBackup>("", is_ours).await;
    collector.listed::<ChronosDBRestore>("", is_ours).await;
    let is_own_user = |user: &DynamicObject| {
        is_ours(user)
            && user.data["spec"]["databaseNamespace"].as_str().is_none_or(|it| ["", names.namespace()].contains(&it))
    };
    collector.listed::<ChronosDBUser>("", is_own_user).await;
    let mut reconciled = collector.names.clone();
    reconciled.insert(names.database().into());

    collector.named::<ConfigMap>(&names.record().name).await;
    let (ours, all) = (format!("{DATABASE_LABEL}={}", names.database()), |_: &DynamicObject| true);
    let pods = collector.listed::<Pod>(&ours, all).await;
    collector.listed::<StatefulSet>(&ours, all).await;
    collector.listed::<PersistentVolumeClaim>(&ours, all).await;
    collector.listed::<Job>(&ours, all).await;
    collector.listed::<Deployment>(&ours, all).await;
    collector.listed::<ReplicaSet>(&ours, all).await;
    collector.listed::<Service>(&ours, all).await;
    collector.listed::<EndpointSlice>(&ours, all).await;
    collector.listed::<PodDisruptionBudget>(&ours, all).await;
    collector.listed::<NetworkPolicy>(&ours, all).await;
    let may_exist = !is_answered || !collector.names.is_empty();
    collector.events(names).await;
    // They are often why a pod is missing.
    collector.listed::<ResourceQuota>("", all).await;
    collector.listed::<LimitRange>("", all).await;

    let pods = pods.into_iter().filter_map(|pod| pod.try_parse().ok()).collect();
    Found { may_exist, pods, reconciled }
}

pub fn is_member(pod: &impl ResourceExt) -> bool {
    pod.labels().get(COMPONENT_LABEL).is_some_and(|component| component == MEMBER_COMPONENT)
}

/// Objects are read untyped, so that the report has all their fields, also if the operator cannot decode them.
impl Collector<'_> {
    fn api(&self, kind: &ApiResource) -> Api<DynamicObject> {
        Api::namespaced_with(self.session.client.clone(), &self.session.namespace, kind)
    }

    /// Adds one object. Returns whether the API server said if it exists.
    async fn named<K: Resource<DynamicType = ()>>(&mut self, name: &str) -> bool {
        let kind = ApiResource::erase::<K>(&());
        let found = answer(self.api(&kind).get_opt(name)).await;
        match &found {
            Ok(Some(object)) => self.add(&kind, object),
            Ok(None) => self.bundle.miss(&format!("{} {name}", kind.kind), "it does not exist"),
            Err(error) => self.bundle.miss(&format!("{} {name}", kind.kind), error),
        }
        found.is_ok()
    }

    async fn listed<K: Resource<DynamicType = ()>>(
        &mut self,
        selector: &str,
        keep: impl Fn(&DynamicObject) -> bool,
    ) -> Vec<DynamicObject> {
        let kind = ApiResource::erase::<K>(&());
        let mut objects = self.list(&kind, selector, keep).await;
        objects.sort_by_key(|object| Reverse((is_member(object), object.creation_timestamp())));
        self.cut(&kind, &mut objects, MOST_OF_A_KIND);
        objects.iter().for_each(|object| self.add(&kind, object));
        objects
    }

    /// Adds the Events of the collected objects, and those of members and Job pods that are gone.
    async fn events(&mut self, database: &Names) {
        let mut names = self.names.clone();
        names.extend(
            Ordinal::all()
                .flat_map(|ordinal| [database.member(ordinal), database.claim(ordinal)])
                .map(|it| it.name.to_string()),
        );
        names.insert(database.database().into());
        let is_ours = |event: &DynamicObject| {
            let (kind, name) = (&event.data["involvedObject"]["kind"], &event.data["involvedObject"]["name"]);
            let name = name.as_str().unwrap_or_default();
            let owner = name.rsplit_once('-').map(|(owner, _)| owner).filter(|_| kind == "Pod");
            names.contains(name) || owner.is_some_and(|owner| names.contains(owner))
        };
        let kind = ApiResource::erase::<Event>(&());
        let mut events = self.list(&kind, "", is_ours).await;
        let time = |event: &DynamicObject| {
            let times = ["/series/lastObservedTime", "/lastTimestamp", "/eventTime"];
            times.into_iter().find_map(|field| Some(event.data.pointer(field)?.as_str()?.to_owned()))
        };
        events.sort_by_cached_key(|event| Reverse(time(event)));
        self.cut(&kind, &mut events, MOST_EVENTS);
        events.reverse();
        self.bundle.add_json("events.json", json!(events));
    }

    async fn list(
        &mut self,
        kind: &ApiResource,
        selector: &str,
        keep: impl Fn(&DynamicObject) -> bool,
    ) -> Vec<DynamicObject> {
        let (mut kept, mut page) = (Vec::new(), ListParams::default().labels(selector).limit(PAGE));
        for _ in 0..MOST_PAGES {
            let listed = answer(self.api(kind).list(&page)).await;
            let Ok(list) = listed.inspect_err(|error| self.bundle.miss(&kind.plural, error)) else { return kept };
            // The items of a list do not name their kind.
            let types = Some(TypeMeta { api_version: kind.api_version.clone(), kind: kind.kind.clone() });
            kept.extend(list.items.into_iter().filter(&keep).map(|it| DynamicObject { types: types.clone(), ..it }));
            let Some(token) = list.metadata.continue_.filter(|token| !token.is_empty()) else { return kept };
            page = page.continue_token(&token);
        }
        self.bundle.miss(&kind.plural, "the namespace has too many to look through");
        kept
    }

    fn cut(&mut self, kind: &ApiResource, objects: &mut Vec<DynamicObject>, most: usize) {
        if objects.len() > most {
            self.bundle.miss(&kind.plural, format!("only the newest {most} of {} are here", objects.len()));
            objects.truncate(most);
        }
    }

    fn add(&mut self, kind: &ApiResource, object: &DynamicObject) {
        self.bundle.add_json(&format!("resources/{}/{}.json", kind.plural, object.name_any()), json!(object));
        self.names.insert(object.name_any());
    }
}
