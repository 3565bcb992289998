//! Builds every pod template. Members, Jobs and the archiver supply their containers and volumes. This module adds what
//! a cluster's policies require: the user's labels, resources, placement and user ID, and `restricted` security.

use chronosdb_api::placement::Placement;
use k8s_openapi::{
    api::core::v1::{
        Affinity, Capabilities, LocalObjectReference, PodSecurityContext, PodSpec, PodTemplateSpec,
        ResourceRequirements, SeccompProfile, SecurityContext,
    },
    apimachinery::pkg::{api::resource::Quantity, apis::meta::v1::ObjectMeta},
};

use crate::state::{
    labels::{self, StringMap},
    record::Record,
};

/// The user ID of the operator's image. etcd's image sets none.
const USER: i64 = 65532;

/// What the user has asked of a pod.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct PodOptions {
    /// `spec.labels`.
    pub labels: StringMap,
    pub pod_labels: StringMap,
    pub annotations: StringMap,
    pub placement: Placement,
    /// Set on every container. Init containers get the same, so they change neither the pod's requests nor its QoS
    /// class.
    pub resources: Option<ResourceRequirements>,
    pub security_context: Option<PodSecurityContext>,
    /// Admission gives each pod a user from the namespace's own range, as in OpenShift.
    pub namespace_assigns_user: bool,
    /// The volumes may hold files that another user wrote.
    pub user_has_changed: bool,
    pub image_pull_secrets: Option<Vec<LocalObjectReference>>,
}

/// What each kind of pod supplies. Its labels and annotations override the user's, and the user's resources override
/// its own.
#[derive(Debug, Default)]
pub struct PodParts {
    pub labels: StringMap,
    pub annotations: StringMap,
    pub spec: PodSpec,
}

pub fn template(options: &PodOptions, own: PodParts) -> PodTemplateSpec {
    let PodParts { labels, annotations, mut spec } = own;
    for container in spec.init_containers.iter_mut().flatten().chain(&mut spec.containers) {
        container.resources = options.resources.clone().or(container.resources.take());
        container.security_context = Some(SecurityContext {
            allow_privilege_escalation: Some(false),
            read_only_root_filesystem: Some(true),
            capabilities: Some(Capabilities { drop: Some(vec!["ALL".into()]), add: None }),
            ..SecurityContext::default()
        });
    }
    let Placement { node_selector, tolerations, affinity, topology_spread_constraints, priority_class_name } =
        options.placement.clone();
    let spec = PodSpec {
        automount_service_account_token: Some(false),
        // A Service named etcd would otherwise set variables that etcd takes for flags.
        enable_service_links: Some(false),
        image_pull_secrets: options.image_pull_secrets.clone(),
        security_context: Some(security_context(options)),
        node_selector,
        tolerations: [tolerations, spec.tolerations].into_iter().flatten().reduce(|users, own| [users, own].concat()),
        affinity: combine(affinity, spec.affinity),
        topology_spread_constraints,
        priority_class_name,
        ..spec
    };
    // A mesh's sidecar would break the peers' own TLS, keep a Job from ending, and not be up for init containers.
    let (no_istio, no_linkerd) = (("sidecar.istio.io/inject", "false"), ("linkerd.io/inject", "disabled"));
    let labels = [string_map([no_istio]), options.labels.clone(), options.pod_labels.clone(), labels];
    let annotations =
        [string_map([no_linkerd]), options.annotations.clone(), labels::note(&options.labels), annotations];
    let metadata = ObjectMeta {
        labels: Some(labels.into_iter().flatten().collect()),
        annotations: Some(annotations.into_iter().flatten().collect()),
        ..ObjectMeta::default()
    };
    PodTemplateSpec { metadata: Some(metadata), spec: Some(spec) }
}

/// The groups follow the user, so that naming one ID from a namespace's range is enough.
fn security_context(options: &PodOptions) -> PodSecurityContext {
    let given = options.security_context.clone().unwrap_or_default();
    let user = given.run_as_user.or((!options.namespace_assigns_user).then_some(USER));
    // Files that an earlier user ID wrote must be made accessible to the group, even if the volume's root already is.
    let change_policy = if user == Some(USER) && !options.user_has_changed { "OnRootMismatch" } else { "Always" };
    let runtime_default = SeccompProfile { type_: "RuntimeDefault".into(), localhost_profile: None };
    PodSecurityContext {
        run_as_non_root: Some(true),
        run_as_user: user,
        run_as_group: given.run_as_group.or(user),
        fs_group: given.fs_group.or(user),
        fs_group_change_policy: given.fs_group_change_policy.or(Some(change_policy.into())),
        seccomp_profile: given.seccomp_profile.or(Some(runtime_default)),
        ..given
    }
}

/// Merges the pod's own affinity into the user's. Its required node affinity replaces the user's, its required pod
/// affinity is added, and its anti-affinity is only a default.
fn combine(users: Option<Affinity>, own: Option<Affinity>) -> Option<Affinity> {
    let Some(own) = own else { return users };
    let mut all = users.unwrap_or_default();
    if let Some(node) = own.node_affinity.and_then(|it| it.required_during_scheduling_ignored_during_execution) {
        all.node_affinity.get_or_insert_default().required_during_scheduling_ignored_during_execution = Some(node);
    }
    if let Some(pods) = own.pod_affinity.and_then(|it| it.required_during_scheduling_ignored_during_execution) {
        let affinity = all.pod_affinity.get_or_insert_default();
        affinity.required_during_scheduling_ignored_during_execution.get_or_insert_default().extend(pods);
    }
    all.pod_anti_affinity = all.pod_anti_affinity.or(own.pod_anti_affinity);
    Some(all)
}

pub fn requests(cpu: &str, memory: &str) -> ResourceRequirements {
    let requests = [("cpu".into(), Quantity(cpu.into())), ("memory".into(), Quantity(memory.into()))];
    ResourceRequirements { requests: Some(requests.into()), ..ResourceRequirements::default() }
}

pub fn string_map<const N: usize>(pairs: [(&str, &str); N]) -> StringMap {
    pairs.map(|(name, value)| (name.into(), value.into())).into()
}

/// `labels` are those of the spec, which need no restart and so are not in the record.
pub fn pod_options(record: &Record, labels: &StringMap) -> PodOptions {
    let settings = record.settings.clone();
    PodOptions {
        labels: labels.clone(),
        pod_labels: settings.pod_labels,
        annotations: settings.pod_annotations,
        placement: settings.placement,
        resources: settings.resources,
        security_context: settings.pod_security_context,
        namespace_assigns_user: record.template.namespace_assigns_user,
        user_has_changed: record.template.user_has_changed,
        image_pull_secrets: settings.image_pull_secrets,
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    fn ids(given: Value, namespace_assigns_user: bool) -> Value {
        let given = serde_json::from_value(given).unwrap();
        let context =
            security_context(&PodOptions { security_context: given, namespace_assigns_user, ..PodOptions::default() });
        json!([context.run_as_user, context.run_as_group, context.fs_group])
    }

    #[test]
    fn one_user_id_is_enough_and_a_namespace_that_assigns_one_is_left_to_do_so() {
        assert_eq!(ids(json!(null), false), json!([65532, 65532, 65532]));
        assert_eq!(ids(json!({"runAsUser": 1000}), false), json!([1000, 1000, 1000]));
        assert_eq!(ids(json!({"fsGroup": 2000}), false), json!([65532, 65532, 2000]));
        assert_eq!(ids(json!(null), true), json!([null, null, null]));
        assert_eq!(ids(json!({"runAsUser": 1000}), true), json!([1000, 1000, 1000]));
    }

    #[test]
    fn files_are_opened_to_the_group_also_when_the_user_is_taken_back() {
        let policy = |user_has_changed| {
            security_context(&PodOptions { user_has_changed, ..PodOptions::default() }).fs_group_change_policy
        };
        assert_eq!([policy(false).unwrap(), policy(true).unwrap()], ["OnRootMismatch", "Always"]);
    }

    #[test]
    fn no_other_module_makes_a_pod_template() {
        let files = walkdir::WalkDir::new(concat!(env!("CARGO_MANIFEST_DIR"), "/src")).into_iter().flatten();
        let makes_one = |entry: &walkdir::DirEntry| {
            let text = std::fs::read_to_string(entry.path()).unwrap_or_default();
            text.lines().any(|line| line.contains("PodTemplateSpec {") && !line.contains("-> PodTemplateSpec {"))
        };
        let makers: Vec<_> = files.filter(makes_one).map(|entry| entry.file_name().to_owned()).collect();
        assert_eq!(makers, ["pod.rs"]);
    }
}
