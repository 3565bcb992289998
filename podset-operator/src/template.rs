//! Makes pods from a set's template.

use std::collections::BTreeMap;

use kube::ResourceExt;
use operator_core::digest;
use serde::Serialize;
use serde_json::{Value, json};

use crate::{
    api::PodSet,
    pod::{ATTEMPT, LABELS, SET_LABEL, TEMPLATE},
};

/// The hash of the template as the user wrote it. Our defaults are left out, so that no new release of the operator
/// and no new default image replaces a running pod.
pub(crate) fn hash(set: &PodSet) -> String {
    let template = set.spec.template.as_ref();
    let metadata = template.and_then(|template| template.metadata.as_ref());
    digest(&(
        metadata.and_then(|metadata| metadata.labels.as_ref()).filter(|labels| !labels.is_empty()),
        metadata.and_then(|metadata| metadata.annotations.as_ref()).filter(|annotations| !annotations.is_empty()),
        template.and_then(|template| template.spec.as_ref()),
    ))
}

/// Where the spec of a new pod comes from.
#[derive(Debug)]
pub(crate) enum SpecSource {
    Template(Value),
    /// The operator's default pod.
    Default,
}

impl SpecSource {
    pub(crate) fn of(set: &PodSet) -> Self {
        let spec = set.spec.template.as_ref().and_then(|template| template.spec.as_deref());
        spec.cloned().map_or(Self::Default, Self::Template)
    }
}

pub(crate) fn selector(set: &PodSet) -> String {
    format!("{SET_LABEL}={}", set.name_any())
}

/// All of a pod but its name.
pub(crate) struct PodBuilder {
    metadata: Value,
    spec: Value,
}

impl PodBuilder {
    pub(crate) fn new(set: &PodSet, owner: Value, attempt: u32, mut spec: Value) -> Self {
        report_logs_on_error(&mut spec);
        let given = set.spec.template.as_ref().and_then(|template| template.metadata.clone()).unwrap_or_default();

        let mut labels = BTreeMap::from([("app".into(), set.name_any()), ("version".into(), "v0.1".into())]);
        labels.extend(given.labels.unwrap_or_default());
        labels.insert(SET_LABEL.to_owned(), set.name_any());
        let pairs: Vec<String> = labels.iter().map(|(key, value)| format!("{key}={value}")).collect();

        let mut annotations = given.annotations.unwrap_or_default();
        annotations.extend([(TEMPLATE.into(), hash(set)), (LABELS.into(), pairs.join(","))]);
        annotations.extend((attempt > 0).then(|| (ATTEMPT.into(), attempt.to_string())));

        Self { metadata: json!({"labels": labels, "annotations": annotations, "ownerReferences": [owner]}), spec }
    }

    pub(crate) fn pod<'a>(&'a self, name: &'a str) -> impl Serialize + 'a {
        #[derive(Serialize)]
        #[serde(rename_all = "camelCase")]
        struct Pod<'a> {
            api_version: &'a str,
            kind: &'a str,
            metadata: Metadata<'a>,
            spec: &'a Value,
        }
        #[derive(Serialize)]
        struct Metadata<'a> {
            name: &'a str,
            #[serde(flatten)]
            rest: &'a Value,
        }
        Pod { api_version: "v1", kind: "Pod", metadata: Metadata { name, rest: &self.metadata }, spec: &self.spec }
    }
}

/// Has the kubelet copy the end of a failed container's log into the pod's status, which the set's status quotes.
fn report_logs_on_error(spec: &mut Value) {
    for list in ["initContainers", "containers"] {
        let containers = spec.get_mut(list).and_then(Value::as_array_mut).into_iter().flatten();
        for container in containers.filter_map(Value::as_object_mut) {
            let policy = container.entry("terminationMessagePolicy").or_insert(Value::Null);
            if policy.as_str().is_none_or(str::is_empty) {
                *policy = "FallbackToLogsOnError".into();
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::default_pod::DefaultPod;

    fn pod(spec: Value, attempt: u32) -> Value {
        let set = PodSet::new("web", serde_json::from_value(spec).unwrap());
        let spec = match SpecSource::of(&set) {
            SpecSource::Template(spec) => spec,
            SpecSource::Default => DefaultPod::default().spec("busybox", false),
        };
        serde_json::to_value(PodBuilder::new(&set, json!({"uid": "1"}), attempt, spec).pod("web-bcdfg")).unwrap()
    }

    #[test]
    fn default_pod() {
        insta::assert_yaml_snapshot!(pod(json!({"replicas": 1}), 0));
    }

    #[test]
    fn pod_from_a_template() {
        let metadata = json!({"labels": {"version": "v2", "tier": "back"}, "annotations": {"note": "a, b=c"}});
        let spec = json!({"containers": [{"name": "main", "image": "worker:2"}]});
        insta::assert_yaml_snapshot!(pod(json!({"replicas": 1, "template": {"metadata": metadata, "spec": spec}}), 2));
    }

    #[test]
    fn every_container_reports_its_log_unless_the_template_says_otherwise() {
        let containers = json!([{"name": "a"}, {"name": "b", "terminationMessagePolicy": "File"}]);
        let spec = json!({"initContainers": containers, "containers": containers});
        let pod = pod(json!({"replicas": 1, "template": {"spec": spec}}), 0);
        for list in ["initContainers", "containers"] {
            let policies = [0, 1].map(|index| &pod["spec"][list][index]["terminationMessagePolicy"]);
            assert_eq!(policies, ["FallbackToLogsOnError", "File"]);
        }
    }

    #[test]
    fn an_empty_template_is_the_default_one() {
        assert_eq!(
            pod(json!({"replicas": 1, "template": {"metadata": {"labels": {}}}}), 0),
            pod(json!({"replicas": 2}), 0)
        );
    }
}
