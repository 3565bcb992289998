//! The pod of a set that has no `template.spec`, with the settings of `--default-pod`.

use std::{collections::BTreeMap, str::FromStr};

use k8s_openapi::api::core::v1::{
    Affinity, LocalObjectReference, PodSecurityContext, ResourceRequirements, Toleration,
};
use operator_core::{Verbatim, drop_nulls, pod};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

const IDS: [&str; 3] = ["runAsUser", "runAsGroup", "fsGroup"];

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub(crate) struct DefaultPod {
    #[serde(skip_serializing)]
    resources: Option<Verbatim<ResourceRequirements>>,
    #[serde(skip_serializing)]
    security_context: Option<Verbatim<PodSecurityContext>>,
    image_pull_secrets: Option<Verbatim<Vec<LocalObjectReference>>>,
    node_selector: Option<BTreeMap<String, String>>,
    tolerations: Option<Verbatim<Vec<Toleration>>>,
    affinity: Option<Verbatim<Affinity>>,
    priority_class_name: Option<String>,
}

impl FromStr for DefaultPod {
    type Err = serde_json::Error;

    fn from_str(json: &str) -> Result<Self, Self::Err> {
        serde_json::from_str(json)
    }
}

impl DefaultPod {
    pub(crate) fn spec(&self, image: &str, namespace_assigns_user: bool) -> Value {
        let requests = || json!({"requests": {"cpu": "1m", "memory": "4Mi"}});
        let mut spec = json!(self);
        spec["containers"] = json!([{
            "name": "busybox",
            "image": image,
            "command": ["sleep", "3600"],
            "resources": self.resources.as_deref().cloned().unwrap_or_else(requests),
            "securityContext": pod::restricted_container(),
        }]);
        spec["securityContext"] = self.security_context(namespace_assigns_user);
        spec["automountServiceAccountToken"] = false.into();
        // As process 1, `sleep` ignores SIGTERM.
        spec["terminationGracePeriodSeconds"] = 1.into();
        drop_nulls(&mut spec);
        spec
    }

    /// The group IDs default to the user ID, so it is enough to set one ID from a namespace's range.
    fn security_context(&self, namespace_assigns_user: bool) -> Value {
        let (mut context, given) = (pod::restricted_pod(), json!(self.security_context));
        if namespace_assigns_user || !given["runAsUser"].is_null() {
            IDS.iter().for_each(|id| context[id] = given["runAsUser"].clone());
        }
        for (name, value) in given.as_object().into_iter().flatten() {
            context[name] = value.clone();
        }
        context
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_user_is_the_given_one_or_the_namespaces_or_ours() {
        let ids = |given: Value, is_assigned| {
            let settings: DefaultPod = json!({"securityContext": given}).to_string().parse().unwrap();
            let context = settings.spec("busybox", is_assigned)["securityContext"].take();
            assert_eq!(context["runAsNonRoot"], true);
            IDS.map(|id| context[id].as_i64())
        };
        assert_eq!(ids(json!({}), false), [Some(65532); 3]);
        assert_eq!(ids(json!(null), true), [None; 3]);
        assert_eq!(ids(json!({"runAsUser": 7, "fsGroup": 8}), true), [Some(7), Some(7), Some(8)]);
    }

    #[test]
    fn a_misspelt_setting_is_refused() {
        assert!(r#"{"resource": {}}"#.parse::<DefaultPod>().unwrap_err().to_string().contains("`resource`"));
    }
}
