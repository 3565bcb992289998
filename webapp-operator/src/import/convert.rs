//! Finds out which objects belong to which Deployment, and puts each WebApp together.

use std::{collections::BTreeSet, fmt};

use operator_core::{Child, INSTANCE, MANAGED_BY};
use serde_json::{Value, json};

use super::{
    defaults,
    fields::is_empty,
    input::Document,
    labels,
    routing::{self, Backends},
    scaling, schema, services,
    workload::Workload,
};
use crate::{
    api::WebApp,
    manifest::{self, items, text},
    names::{ADOPT, APP_LABEL, SERVICE},
    plan,
};

#[derive(Clone, Copy, Default, clap::Args)]
pub(super) struct Options {
    /// Set spec.adopt, so that each WebApp takes over the objects that already run
    #[arg(long)]
    pub(super) adopt: bool,
    /// Switch off the probe, requests and other defaults that a WebApp would add to the pods
    #[arg(long)]
    pub(super) no_defaults: bool,
}

pub(super) struct Converted {
    pub(super) documents: Vec<Document>,
    pub(super) notes: Vec<Note>,
}

#[derive(Debug)]
pub(super) struct Note {
    about: String,
    pub(super) is_loss: bool,
    message: String,
}

impl fmt::Display for Note {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}: {}: {}", if self.is_loss { "error" } else { "note" }, self.about, self.message)
    }
}

pub(super) fn convert(documents: Vec<Document>, options: Options) -> Converted {
    let mut import = Import { documents: &documents, options, folded: BTreeSet::new(), notes: Vec::new() };
    let apps: Vec<_> = documents.iter().map(|document| import.web_app(document)).collect();
    let Import { folded, notes, .. } = import;
    let documents = documents.into_iter().zip(apps).enumerate().filter(|(index, _)| !folded.contains(index));
    let converted =
        |(document, app): (_, Option<Value>)| app.map_or(document, |object| Document { object, source: None });
    Converted { documents: documents.map(|(_, both)| converted(both)).collect(), notes }
}

struct Import<'a> {
    documents: &'a [Document],
    options: Options,
    /// The indexes of the documents that are not printed.
    folded: BTreeSet<usize>,
    notes: Vec<Note>,
}

impl<'a> Import<'a> {
    /// The WebApp that takes this document's place.
    fn web_app(&mut self, document: &'a Document) -> Option<Value> {
        if let Some(reason) = stays(document) {
            self.note(document, false, format!("left as it is, since {reason}"));
        } else if is_deployment(document) {
            let folded = (self.folded.clone(), self.notes.len());
            match self.fold(document) {
                Ok(app) => {
                    let parts = self.folded.difference(&folded.0).filter_map(|index| self.documents.get(*index));
                    for part in parts
                        .filter(|part| !part.namespace().is_empty() && document.namespace().is_empty())
                        .collect::<Vec<_>>()
                    {
                        self.note(part, false, "goes into the namespace of its Deployment, which names none".into());
                    }
                    return Some(app);
                }
                Err(reason) => {
                    self.folded = folded.0;
                    let losses = self.notes.split_off(folded.1).into_iter().filter(|note| note.is_loss);
                    self.notes.extend(losses);
                    self.note(document, true, format!("left as it is, since {reason}"));
                }
            }
        }
        None
    }

    fn fold(&mut self, deployment: &'a Document) -> Result<Value, String> {
        let name = deployment.name();
        let is_valid = |c: char| c.is_ascii_lowercase() || c.is_ascii_digit() || c == '-';
        if name.len() > 63 || !name.starts_with(|c: char| c.is_ascii_lowercase()) || !name.chars().all(is_valid) {
            return Err(
                "a WebApp's metadata.name is at most 63 lowercase letters, digits and hyphens, starting with a letter"
                    .into(),
            );
        }
        let Workload { mut spec, ports, left, idle } = Workload::of(deployment);
        left.iter().for_each(|path| {
            self.note(deployment, true, format!("{path} is not carried over: a WebApp has no place for it"))
        });
        idle.iter().for_each(|path| self.note(deployment, false, format!("{path} is left out, as it has no effect")));
        if spec["suspended"] == true {
            self.note(deployment, false, "replicas: 0 is written as suspended: true".into());
        }
        let services = self.services(deployment, &spec["selector"]);
        let is_served = services::fold(&mut spec, name, ports, services);
        tidy(&mut spec);
        for problem in schema::prune("spec", &mut spec, &schema::SPEC) {
            self.note(deployment, true, format!("not carried over: the WebApp's {problem}"));
        }

        let rendered = plan::render(&decode(deployment, &spec)?);
        if !is_served && spec["readinessProbe"].is_null() && spec["port"] != 0 {
            // A port that is declared but unused may not be open.
            spec["readinessProbe"] = json!({});
        }
        let services: Vec<Child> = rendered.children.iter().filter(|it| *it.kind() == SERVICE).cloned().collect();
        self.routing(deployment, &mut spec, &Backends { services: &services, main_port: &rendered.main_port });
        self.scaling(deployment, &mut spec);
        self.leave_out_descendants(deployment);
        labels::share(&mut spec, name);
        spec["adopt"] = self.options.adopt.then_some(true).into();
        operator_core::drop_nulls(&mut spec);

        let workload = rendered.children.first().map_or(&Value::Null, |it| &it.manifest()["spec"]);
        let mut added = defaults::settle(&mut spec, workload, !self.options.no_defaults);
        if !is_served && !self.options.no_defaults {
            added.extend(services.first().and_then(|first| defaults::probe_served_port(&mut spec, first, workload)));
        }
        added.push(format!("the label {APP_LABEL} on the pods, and {MANAGED_BY} and {INSTANCE} on the objects"));
        self.note(deployment, false, format!("the WebApp adds {}", added.join("; ")));
        let mistakes = plan::render(&decode(deployment, &spec)?).mistakes;
        mistakes.fatal.iter().for_each(|it| self.note(deployment, true, format!("the WebApp cannot run: {it}")));
        mistakes.unwise.iter().for_each(|it| self.note(deployment, false, it.clone()));
        Ok(manifest_of(deployment, &spec))
    }

    fn services(&mut self, deployment: &'a Document, selector: &Value) -> Vec<Value> {
        let mut services = Vec::new();
        for (index, document) in self.beside(deployment, "Service", &[""]) {
            let selects =
                |workload: &Document| manifest::selects(&document.object["spec"]["selector"], pod_labels(workload));
            if selects(deployment) && document.object["spec"]["type"] != "ExternalName" {
                let mut notes = Vec::new();
                let service = self
                    .check_exclusive(document, selects)
                    .and_then(|()| services::service(document, selector, &mut notes));
                services.extend(self.take(index, "service", service));
                notes.into_iter().for_each(|note| self.note(deployment, false, note));
            }
        }
        services
    }

    fn routing(&mut self, deployment: &'a Document, spec: &mut Value, backends: &Backends<'_>) {
        type Fold = fn(&Document, &str, &Backends<'_>) -> Result<Value, String>;
        let kinds: [(_, _, _, Fold); 2] = [
            ("ingress", "Ingress", "networking.k8s.io", routing::ingress),
            ("route", "HTTPRoute", "gateway.networking.k8s.io", routing::route),
        ];
        for (field, kind, group, fold) in kinds {
            for (index, document) in self.beside(deployment, kind, &[group]) {
                let Some(own) = backends.own(document) else { continue };
                let is_own = own.is_ok();
                let part =
                    own.and_then(|()| only_one(spec, field)).and_then(|()| fold(document, deployment.name(), backends));
                match self.take(index, field, part) {
                    Some(part) => spec[field] = part,
                    None if is_own => self.advise_on_adoption(document),
                    None => {}
                }
            }
        }
    }

    fn scaling(&mut self, deployment: &'a Document, spec: &mut Value) {
        let scales_it = |document: &Document| {
            let target = &document.object["spec"]["scaleTargetRef"];
            target["name"] == deployment.name() && target.get("kind").is_none_or(|kind| kind == "Deployment")
        };
        for (index, document) in self.beside(deployment, "HorizontalPodAutoscaler", &["autoscaling"]) {
            if scales_it(document) {
                let part =
                    only_one(spec, "autoscaling").and_then(|()| scaling::autoscaler(document, deployment.name()));
                if let Some(part) = self.take(index, "autoscaling", part) {
                    if !spec["replicas"].take().is_null() {
                        self.note(deployment, false, "spec.replicas is left to the autoscaler".into());
                    }
                    spec["autoscaling"] = part;
                }
            }
        }
        for (index, document) in self.documents.iter().enumerate() {
            if !self.folded.contains(&index) && document.is_beside(deployment) && scales_it(document) {
                let message =
                    "spec.scaleTargetRef names the Deployment, whose count the operator sets; point it at the WebApp";
                self.note(document, true, message.into());
            }
        }
        for (index, document) in self.beside(deployment, "PodDisruptionBudget", &["policy"]) {
            let selector = &document.object["spec"]["selector"];
            let covers = |workload: &Document| manifest::matches(selector, pod_labels(workload));
            if covers(deployment) {
                let is_general = selector["matchLabels"].as_object().is_none_or(|all| all.is_empty());
                let part = (self.check_exclusive(document, covers).and_then(|()| only_one(spec, "disruptionBudget")))
                    .and_then(|()| if is_general { Err("it may cover other pods too".into()) } else { Ok(()) })
                    .and_then(|()| scaling::budget(document, deployment.name()));
                match self.take(index, "disruptionBudget", part) {
                    Some(part) => spec["disruptionBudget"] = part,
                    None => self.advise_on_adoption(document),
                }
            }
        }
    }

    /// `kubectl get all` prints the ReplicaSets and pods too.
    fn leave_out_descendants(&mut self, deployment: &'a Document) {
        let mut owners = vec![deployment];
        for kind in ["ReplicaSet", "Pod"] {
            let is_owner =
                |owner: &Value| owners.iter().any(|it| owner["kind"] == it.kind() && owner["name"] == it.name());
            let mut owned = self.beside(deployment, kind, &["apps", ""]);
            owned.retain(|(_, document)| items(&document.object["metadata"]["ownerReferences"]).iter().any(is_owner));
            if !owned.is_empty() {
                self.note(
                    deployment,
                    false,
                    format!("its {} {kind} objects are left out, as it makes them", owned.len()),
                );
            }
            self.folded.extend(owned.iter().map(|(index, _)| index));
            owners = owned.into_iter().map(|(_, document)| document).collect();
        }
    }

    /// The documents of a kind in the Deployment's namespace that no WebApp has taken, one with its name first.
    fn beside(&self, deployment: &Document, kind: &str, groups: &[&str]) -> Vec<(usize, &'a Document)> {
        let is_free = |(index, it): &(usize, &Document)| {
            it.is(kind, groups) && it.is_beside(deployment) && !self.folded.contains(index)
        };
        let mut found: Vec<_> = self.documents.iter().enumerate().filter(is_free).collect();
        found.sort_by_key(|(_, document)| document.name() != deployment.name());
        found
    }

    fn check_exclusive(&self, document: &Document, selects: impl Fn(&Document) -> bool) -> Result<(), String> {
        let is_workload = |it: &&Document| ["Deployment", "StatefulSet", "DaemonSet"].contains(&it.kind());
        let selected = self.documents.iter().filter(is_workload).filter(|it| it.is_beside(document) && selects(it));
        let names: Vec<_> = selected.map(Document::name).collect();
        if names.len() > 1 { Err(format!("it selects the pods of {}", names.join(", "))) } else { Ok(()) }
    }

    /// The `part` that the document becomes, if the WebApp's `field` takes all of it. Otherwise the document stays.
    fn take(&mut self, index: usize, field: &str, part: Result<Value, String>) -> Option<Value> {
        let document = self.documents.get(index)?;
        let checked = owner(document).map_or(part, Err).and_then(|mut part| {
            operator_core::drop_nulls(&mut part);
            let problems = schema::prune(field, &mut part, &schema::SPEC["properties"][field]);
            if problems.is_empty() { Ok(part) } else { Err(problems.join("; ")) }
        });
        match &checked {
            Ok(_) => drop(self.folded.insert(index)),
            Err(reason) => self.note(document, false, format!("left as it is, since {reason}")),
        }
        checked.ok()
    }

    fn advise_on_adoption(&mut self, document: &Document) {
        if self.options.adopt
            && owner(document).is_none()
            && document.object["metadata"]["annotations"][ADOPT] != "false"
        {
            self.note(
                document,
                false,
                format!("the adoption waits until you delete it, or annotate it with {ADOPT}=false"),
            );
        }
    }

    fn note(&mut self, document: &Document, is_loss: bool, message: String) {
        let namespace =
            if document.namespace().is_empty() { String::new() } else { format!("{}/", document.namespace()) };
        let about = format!("{} {namespace}{}", document.kind(), document.name());
        if !self.notes.iter().any(|note| note.about == about && note.message == message) {
            self.notes.push(Note { about, is_loss, message });
        }
    }
}

fn is_deployment(document: &Document) -> bool {
    document.is("Deployment", &["apps", "extensions"])
}

/// Why a workload is not one for a WebApp.
fn stays(document: &Document) -> Option<String> {
    if document.is("StatefulSet", &["apps"]) {
        Some("a WebApp's pods have no lasting names and no volumes of their own".into())
    } else if document.is("DaemonSet", &["apps"]) {
        Some("a WebApp does not run one pod on each node".into())
    } else {
        owner(document).filter(|_| is_deployment(document))
    }
}

fn owner(document: &Document) -> Option<String> {
    let owner = items(&document.object["metadata"]["ownerReferences"]).first()?;
    Some(format!("it belongs to {} {}", text(&owner["kind"]), text(&owner["name"])))
}

fn pod_labels(workload: &Document) -> &Value {
    &workload.object["spec"]["template"]["metadata"]["labels"]
}

fn only_one(spec: &Value, field: &str) -> Result<(), String> {
    if spec[field].is_null() { Ok(()) } else { Err(format!("a WebApp has only one {field}")) }
}

/// Removes the fields that say nothing.
fn tidy(spec: &mut Value) {
    operator_core::drop_nulls(spec);
    spec.as_object_mut()
        .into_iter()
        .for_each(|fields| fields.retain(|name, field| name == "portName" || !is_empty(field)));
}

fn manifest_of(deployment: &Document, spec: &Value) -> Value {
    let mut metadata = json!({"name": deployment.name()});
    if !deployment.namespace().is_empty() {
        metadata["namespace"] = deployment.namespace().into();
    }
    json!({"apiVersion": "web.novacraft.com/v1", "kind": "WebApp", "metadata": metadata, "spec": spec})
}

fn decode(deployment: &Document, spec: &Value) -> Result<WebApp, String> {
    serde_json::from_value(manifest_of(deployment, spec)).map_err(|error| format!("it gives no valid WebApp: {error}"))
}
