//! What an operator has left in a namespace, in a form in which two runs can be compared.
//!
//! Each value has a path, such as `Deployment/web.spec.template.spec.containers[0].image`. What differs from run to
//! run is replaced by a placeholder, such as `<uid>`. Names are not, so give the resources of both runs the same name.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;
use std::sync::LazyLock;

use futures::future::join_all;
use regex::Regex;
use serde_json::Value;

use crate::{Namespace, Object};

/// The built-in kinds that the operators create, directly or through Kubernetes' controllers.
const CHILD_KINDS: &str = "ConfigMap ControllerRevision Deployment HorizontalPodAutoscaler Ingress Job NetworkPolicy \
    PersistentVolumeClaim Pod PodDisruptionBudget ReplicaSet Secret Service ServiceAccount StatefulSet";

const OUR_GROUPS: [&str; 2] = ["novacraft.com", "app.example.com"];

/// What counts writes, or is assigned by the cluster.
const BOOKKEEPING: &[&str] = &[
    "*.metadata.creationTimestamp",
    "*.metadata.generation",
    "*.metadata.managedFields*",
    "*.metadata.resourceVersion",
    "*.metadata.annotations.deployment.kubernetes.io/*",
    "*.metadata.annotations.novacraft.com/applied",
    "*.metadata.annotations.novacraft.com/written-directly",
    "*.metadata.annotations.db.novacraft.com/nudged-at",
    "*.observedGeneration",
    "*.command[*].attempt.serial",
    "ChronosDBBackup/*.status.queuedSeconds",
    "ConfigMap/*-record.data.*.serial",
    "ControllerRevision/*.revision",
    "PersistentVolumeClaim/*.metadata.annotations.db.novacraft.com/record.serial",
    "PersistentVolumeClaim/*.metadata.annotations.*kubernetes.io/*",
    "PersistentVolumeClaim/*.spec.volumeName",
    "Pod/*.spec.nodeName",
    "PodSet/*.status.nextSerial",
];

/// Patterns in text, and what stands for them.
const RANDOM_TEXT: &[(&str, &str)] = &[
    (r"(?s)-----BEGIN ([A-Z ]+)-----.*?-----END [A-Z ]+-----\n?", "<$1>"),
    (r"[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}", "<uid>"),
    (r"\d{4}-\d\d-\d\d[T ]\d\d:\d\d(:\d\d)?(\.\d+)?(Z| UTC)?|\d{8}[T-]\d{4,6}Z?", "<time>"),
    // Digests, etcd's IDs, which lose their leading zeros, and the random part of a user's name.
    (r"\b([0-9a-f]{64}|[0-9a-f]{16}|[0-9]*[a-f][0-9a-f]{12,14})\b", "<hex>"),
    (r"-(seed|inspect|backup|cleanup|before|restore|find|serve|\d)-[0-9a-f]{8}\b", "-$1-<id>"),
    (r"kube-api-access-\w{5}", "kube-api-access"),
];

/// Values by their paths.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct EndState(BTreeMap<String, String>);

/// A path at which two states differ.
#[derive(Clone, Debug, PartialEq)]
pub struct Difference {
    pub path: String,
    pub found: Option<String>,
    pub expected: Option<String>,
}

impl Namespace {
    /// The state of this namespace's resources of these kinds, and of all their children.
    pub async fn end_state(&self, kinds: &[&str]) -> EndState {
        EndState::new(self.name(), &self.objects(kinds).await)
    }

    /// The objects of these kinds and of the children's, without those that Kubernetes puts in every namespace.
    pub async fn objects(&self, kinds: &[&str]) -> Vec<Value> {
        let list = async |kind: &str| {
            let mut items = self.list(kind, "").await;
            items.iter_mut().for_each(|item| item["kind"] = kind.into());
            items
        };
        let kinds: BTreeSet<_> = kinds.iter().copied().chain(EndState::child_kinds()).collect();
        let mut objects = join_all(kinds.into_iter().map(list)).await.concat();
        let built_in = [("ServiceAccount", "default"), ("ConfigMap", "kube-root-ca.crt")];
        objects.retain(|object| !built_in.contains(&(object["kind"].text(), object.name())));
        objects
    }
}

impl EndState {
    /// The built-in kinds that [`Namespace::objects`] lists.
    pub fn child_kinds<'a>() -> impl Iterator<Item = &'a str> {
        CHILD_KINDS.split_whitespace()
    }

    /// The state of a namespace's objects, each of which has its `kind`. Of Kubernetes' own kinds it leaves out the
    /// status, and the revisions that Deployments and StatefulSets keep of their past.
    pub fn new(namespace: &str, objects: &[Value]) -> Self {
        let placeholders = Placeholders::new(namespace, objects);
        let mut by_name = BTreeMap::<_, Vec<_>>::new();
        for object in objects.iter().filter(|object| !is_history(object)) {
            let mut values = BTreeMap::new();
            placeholders.flatten(String::new(), &prepared(object), &mut values);
            let name = format!("{}/{}", object["kind"].text(), placeholders.apply(object.name()));
            values.retain(|path, _| {
                let path = format!("{name}{path}");
                !BOOKKEEPING.iter().any(|pattern| matches(pattern, &path))
            });
            by_name.entry(name).or_default().push(values);
        }
        let mut state = BTreeMap::new();
        for (name, mut namesakes) in by_name {
            namesakes.sort();
            for (nth, values) in namesakes.into_iter().enumerate() {
                let name = if nth == 0 { name.clone() } else { format!("{name}#{}", nth + 1) };
                state.extend(values.into_iter().map(|(path, value)| (format!("{name}{path}"), value)));
            }
        }
        Self(state)
    }

    /// This state without the paths that match a pattern, in which `*` stands for any text.
    pub fn without(mut self, patterns: &[impl AsRef<str>]) -> Self {
        self.0.retain(|path, _| !patterns.iter().any(|pattern| matches(pattern.as_ref(), path)));
        self
    }

    pub fn differences(&self, expected: &Self) -> Vec<Difference> {
        let paths: BTreeSet<_> = self.0.keys().chain(expected.0.keys()).collect();
        let difference = |path: &String| {
            let (found, expected) = (self.0.get(path).cloned(), expected.0.get(path).cloned());
            (found != expected).then(|| Difference { path: path.clone(), found, expected })
        };
        paths.into_iter().filter_map(difference).collect()
    }

    /// The differences as text, or `None` if there are none. An object that only one state has takes one line.
    pub fn diff(&self, expected: &Self) -> Option<String> {
        let mut lines = Vec::new();
        let differences = self.differences(expected);
        let lone: Vec<_> = differences.iter().filter_map(|it| Some((it.path.strip_suffix(".kind")?, it))).collect();
        let lone: Vec<_> = lone.into_iter().filter(|(object, it)| is_object(object, it)).collect();
        for (object, difference) in &lone {
            lines.push(format!("{object}: {}", if difference.found.is_some() { "not expected" } else { "missing" }));
        }
        let is_told = |path: &str| lone.iter().any(|(object, _)| path.starts_with(&format!("{object}.")));
        lines.extend(differences.iter().filter(|it| !is_told(&it.path)).map(Difference::to_string));
        (!lines.is_empty()).then(|| lines.join("\n"))
    }
}

/// Whether the `kind` that differs is that of the object itself, and not that of a reference in it.
fn is_object(object: &str, kind: &Difference) -> bool {
    let kind = kind.found.as_ref().or(kind.expected.as_ref()).map_or("", |kind| kind.trim_matches('"'));
    object.starts_with(&format!("{kind}/")) && !object.contains(".spec.") && !object.contains(".metadata.")
}

impl Difference {
    /// Whether its path matches a pattern, in which `*` stands for any text.
    pub fn is_at(&self, pattern: &str) -> bool {
        matches(pattern, &self.path)
    }
}

impl fmt::Display for Difference {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let [found, expected] = [&self.found, &self.expected].map(|value| value.as_deref().unwrap_or("nothing"));
        write!(f, "{}: found {found:.400}, expected {expected:.400}", self.path)
    }
}

impl fmt::Display for EndState {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.iter().try_for_each(|(path, value)| writeln!(f, "{path}: {value}"))
    }
}

fn matches(pattern: &str, text: &str) -> bool {
    let Some((head, rest)) = pattern.split_once('*') else { return pattern == text };
    let (middle, tail) = rest.rsplit_once('*').unwrap_or(("", rest));
    let Some(text) = text.strip_prefix(head).and_then(|text| text.strip_suffix(tail)) else { return false };
    middle.split('*').try_fold(text, |text, part| Some(text.split_once(part)?.1)).is_some()
}

fn is_history(object: &Value) -> bool {
    match object["kind"].text() {
        "ReplicaSet" => object["spec"]["replicas"] == 0,
        "ControllerRevision" => object["metadata"]["ownerReferences"][0]["kind"] == "StatefulSet",
        _ => false,
    }
}

/// With a Secret's values decoded, and with conditions by their type, since their order means nothing.
fn prepared(object: &Value) -> Value {
    let mut prepared = object.clone();
    if object["kind"] == "Secret" {
        for (key, value) in prepared["data"].as_object_mut().into_iter().flatten() {
            *value = String::from_utf8_lossy(&crate::object::decoded(object, key)).into();
        }
    }
    // A worker's Job gets what is left of a timeout. To the nearest ten minutes, that is the timeout.
    if let Some(seconds) = object["spec"]["activeDeadlineSeconds"].as_i64().filter(|seconds| *seconds > 600) {
        prepared["spec"]["activeDeadlineSeconds"] = ((seconds + 300) / 600 * 600).into();
    }
    if !OUR_GROUPS.iter().any(|group| object["apiVersion"].text().contains(group)) {
        prepared["status"].take();
    } else if let Some(conditions) = prepared.pointer_mut("/status/conditions") {
        *conditions = conditions.items().iter().map(|it| (it["type"].text().to_owned(), it.clone())).collect();
    }
    prepared
}

/// The random texts that are known from the objects themselves, and what stands for each, the longest first.
struct Placeholders(Vec<(String, &'static str)>);

impl Placeholders {
    fn new(namespace: &str, objects: &[Value]) -> Self {
        static INCARNATION: LazyLock<Regex> =
            LazyLock::new(|| Regex::new(r#"incarnation\\*":\s*\\*"\d+(-[a-z0-9]{6})"#).expect("a valid pattern"));
        let mut known = BTreeSet::from([(namespace.to_owned(), "<namespace>")]);
        for object in objects {
            let metadata = &object["metadata"];
            let mut add = |text: &str, placeholder| known.insert((text.to_owned(), placeholder));
            add(object.uid(), "<uid>");
            add(object.uid().get(..8).unwrap_or_default(), "<id>");
            add(metadata["labels"]["pod-template-hash"].text(), "<hash>");
            add(metadata["labels"]["controller-revision-hash"].text(), "<hash>");
            let owner = metadata["ownerReferences"][0]["kind"].text();
            if object["kind"] == "Pod" && ["ReplicaSet", "Job", "PodSet"].contains(&owner) {
                add(object.name().get(object.name().len().saturating_sub(6)..).unwrap_or_default(), "-<random>");
            }
            for found in INCARNATION.captures_iter(&object.to_string()) {
                add(&found[1], "-<nonce>");
            }
        }
        let mut known: Vec<_> = known.into_iter().filter(|(text, _)| !text.is_empty()).collect();
        known.sort_by_key(|(text, _)| std::cmp::Reverse(text.len()));
        Self(known)
    }

    fn apply(&self, text: &str) -> String {
        static PATTERNS: LazyLock<Vec<(Regex, &str)>> = LazyLock::new(|| {
            RANDOM_TEXT.iter().map(|(pattern, by)| (Regex::new(pattern).expect("a valid pattern"), *by)).collect()
        });
        // Most texts are the names of fields, and the tests are built without optimisation.
        if text.len() < 30 && text.bytes().all(|byte| byte.is_ascii_alphabetic()) && text.bytes().any(|it| it > b'f') {
            return text.into();
        }
        let text = self.0.iter().fold(text.to_owned(), |text, (known, by)| text.replace(known, by));
        PATTERNS.iter().fold(text, |text, (pattern, by)| pattern.replace_all(&text, *by).into_owned())
    }

    fn flatten(&self, path: String, value: &Value, into: &mut BTreeMap<String, String>) {
        let field = path.rsplit('.').next().unwrap_or_default();
        let text = match value {
            Value::Null => return,
            _ if ["managedFields", "clusterIPs"].contains(&field) => return,
            _ if ["password", "nodePort", "healthCheckNodePort"].contains(&field) => format!("<{field}>"),
            Value::String(address) if field == "clusterIP" && address != "None" => "<address>".into(),
            // Kubernetes keeps some empty maps and lists, and drops others.
            Value::Object(fields) => {
                let mut add =
                    |(key, value): (&String, _)| self.flatten(format!("{path}.{}", self.apply(key)), value, into);
                return fields.iter().for_each(&mut add);
            }
            Value::Array(items) => {
                return items.iter().enumerate().for_each(|(nth, it)| self.flatten(format!("{path}[{nth}]"), it, into));
            }
            Value::String(text) => match serde_json::from_str(text.strip_prefix("--order=").unwrap_or(text)) {
                Ok(embedded @ Value::Object(_)) => return self.flatten(path, &embedded, into),
                _ => format!("{:?}", self.apply(text)),
            },
            Value::Bool(_) | Value::Number(_) => value.to_string(),
        };
        into.insert(path, text);
    }
}
