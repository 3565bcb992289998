//! What admission refuses. These rules run on every write of a WebApp, so each stands on a field that most apps lack,
//! or begins with a test for one. `plan::mistakes` names what they cannot see.

use operator_core::Crd;
use serde_json::{Value, json};

use super::reasons;

pub(super) const OBJECT_NAME: &str = "^[a-z0-9]([-a-z0-9.]*[a-z0-9])?$";

pub(super) fn labels() -> Value {
    json!([{
        "rule": "!('app.kubernetes.io/managed-by' in self)",
        "message": "the label app.kubernetes.io/managed-by is set by the operator",
    }])
}

pub(super) fn port_name() -> Value {
    json!([{
        "rule": "self == '' || (self.size() <= 15 && self.matches('^[a-z0-9]+(-[a-z0-9]+)*$') && self.matches('[a-z]'))",
        "message": "must be at most 15 lowercase letters, digits and hyphens, with a letter among them",
    }])
}

pub(super) fn add(crd: Crd) -> Crd {
    let mut crd = crd
        .reject_misnamed_field("size", "replicas")
        .with_rule(
            "self.metadata.name.matches('^[a-z]([-a-z0-9]{0,61}[a-z0-9])?$')",
            "the name must suit a Service: at most 63 lowercase letters, digits and hyphens, starting with a letter",
        )
        .with_rule(
            "!has(self.spec.podLabels) || has(self.spec.selector) || !('app' in self.spec.podLabels) \
             || self.spec.podLabels.app == self.metadata.name",
            "the label app is set by the operator, to the WebApp's name; for another value, write spec.selector",
        )
        // A selector that does not fit the Deployment, or under which none could be made, has had no effect, and so may
        // be corrected.
        .with_rule(
            &format!(
                "(has(self.spec.selector) ? has(oldSelf.spec.selector) && self.spec.selector == oldSelf.spec.selector \
                 : !has(oldSelf.spec.selector)) || (has(oldSelf.status) && has(oldSelf.status.conditions) \
                 && oldSelf.status.conditions.exists(it, has(it.reason) && (it.reason == '{}' \
                 || (it.reason in ['{}', '{}'] && has(oldSelf.status.replicas) && oldSelf.status.replicas == 0))))",
                reasons::SELECTOR_MISMATCH,
                reasons::INVALID_SPEC,
                reasons::REJECTED,
            ),
            "spec.selector cannot be changed, as in a Deployment",
        );
    let spec = &mut crd.schema_mut()["properties"]["spec"];
    spec["x-kubernetes-validations"] = across_fields();
    let fields = &mut spec["properties"];
    resources(&mut fields["resources"]);
    fields["strategy"]["properties"]["type"]["enum"] = json!(["RollingUpdate", "Recreate"]);
    // A rule that walks a list needs bounds. Kubernetes has the one for names too.
    for list in ["volumes", "volumeMounts"] {
        fields[list]["maxItems"] = 400.into();
        fields[list]["items"]["properties"]["name"]["maxLength"] = 63.into();
    }
    fields["extraServices"]["items"]["required"] = json!(["name"]);
    fields["extraContainers"]["items"]["required"] = json!(["name", "image"]);
    fields["route"]["properties"]["rules"]["items"] =
        json!({"type": "object", "x-kubernetes-preserve-unknown-fields": true});
    crd
}

/// A stored resource that breaks a rule across these fields stays editable, for as long as they stay as they are.
fn unless_unchanged(is_right: &str, fields: [&str; 2]) -> String {
    let is_unchanged = |field: &str| {
        let old = format!("oldSelf.value().?{}", field.replace('.', ".?"));
        format!("(has(self.{field}) ? {old}.hasValue() && {old}.value() == self.{field} : !{old}.hasValue())")
    };
    format!("{is_right} || (oldSelf.hasValue() && {})", fields.map(is_unchanged).join(" && "))
}

fn across_fields() -> Value {
    let has_volume = "has(self.volumes) && self.volumes.exists(volume, volume.name == mount.name)";
    let have_volumes = format!("!has(self.volumeMounts) || self.volumeMounts.all(mount, {has_volume})");
    let lonely = format!("self.volumeMounts.filter(mount, !({has_volume}))[0].name");
    json!([
        {
            "rule": unless_unchanged(&have_volumes, ["volumeMounts", "volumes"]),
            "optionalOldSelf": true,
            "fieldPath": ".volumeMounts",
            "messageExpression": format!("'spec.volumes has no volume named %s'.format([{lonely}])"),
        },
        {
            "rule": "self.port > 0 || !self.?service.?enabled.orValue(true) || self.?service.?ports.hasValue()",
            "fieldPath": ".port",
            "message": "must be greater than or equal to 1, unless service.enabled is false or service.ports is set",
        },
    ])
}

/// `cpu` has no type, so that it can be `0.5`, and no rule can see it.
fn resources(schema: &mut Value) {
    for part in ["limits", "requests"] {
        let memory = &mut schema["properties"][part]["properties"]["memory"];
        memory.as_object_mut().and_then(|memory| memory.remove("pattern"));
        let is_amount = json!({
            "rule": "isQuantity(string(self).trim())",
            "messageExpression": "'%s is no amount of memory: write such as 512Mi or 2Gi'.format([self])",
        });
        // A limit of 0 means no limit. A request of 512m has run, so it is only reported.
        let is_enough = (part == "limits").then(|| {
            json!({
                "rule": "!isQuantity(string(self)) || !quantity(string(self)).isGreaterThan(quantity('0')) \
                         || !quantity(string(self)).isLessThan(quantity('1Mi'))",
                "messageExpression": "'%s is too little to start a container: write such as 512Mi'.format([self])",
            })
        });
        memory["x-kubernetes-validations"] = [is_amount].into_iter().chain(is_enough).collect();
    }
    let is_set =
        |part: &str| format!("has(self.{part}) && has(self.{part}.memory) && isQuantity(string(self.{part}.memory))");
    let is_above = "quantity(string(self.requests.memory)).isGreaterThan(quantity(string(self.limits.memory)))";
    let fits = format!("!({} && {} && {is_above})", is_set("requests"), is_set("limits"));
    schema["x-kubernetes-validations"] = json!([{
        "rule": unless_unchanged(&fits, ["requests.memory", "limits.memory"]),
        "optionalOldSelf": true,
        "messageExpression": "'requests.memory, %s, is above limits.memory, %s'.format([self.requests.memory, self.limits.memory])",
    }]);
}
