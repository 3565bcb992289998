//! The pages of the manual that follow from the CRDs and from the charts' rules.

use serde_json::Value;

use crate::files::{Files, NOTICE, read};
use crate::json::{ValueExt, document};
use crate::operator::{Crds, Operator};

/// Fields that hold one of Kubernetes' own types, which its documentation explains.
const KUBERNETES_TYPES: &[&str] = &[
    "affinity",
    "behavior",
    "conditions",
    "dnsConfig",
    "env",
    "envFrom",
    "extraContainers",
    "hostAliases",
    "httpHeaders",
    "imagePullSecrets",
    "initContainers",
    "lifecycle",
    "livenessProbe",
    "metrics",
    "os",
    "podResources",
    "podSecurityContext",
    "port",
    "ports",
    "readinessGates",
    "readinessProbe",
    "resizePolicy",
    "resourceClaims",
    "resources",
    "schedulingGates",
    "securityContext",
    "selector",
    "sessionAffinityConfig",
    "startupProbe",
    "strategy",
    "template",
    "tolerations",
    "topologySpreadConstraints",
    "volumeDevices",
    "volumeMounts",
    "volumes",
];
/// Fields whose entries have the fields of another, which the page lists once, and an Ingress's own types.
const LISTED_ELSEWHERE: [&str; 3] = ["spec.extraServices", "spec.ingress.rules", "spec.ingress.tls"];

pub(crate) fn files(crds: &Crds) -> Files {
    let kinds: String = crds.values().flatten().map(kind).collect();
    let api = format!(
        "# API reference\n\n<!-- {NOTICE} -->\n\nFields of Kubernetes' own types, such as `affinity`, are not expanded \
         here; `kubectl explain` shows them.\n{kinds}"
    );
    let operators = Operator::ALL.map(permissions).concat();
    let permissions = format!(
        "# Permissions\n\n<!-- {NOTICE} -->\n\nWhat each operator may do, in all namespaces or in those of \
         `watchNamespaces`. With leader election it may also get, create and update Leases in its own namespace. \
         [Security](security.md) says what follows from these.\n{operators}"
    );
    Files::from([("docs/api.md".into(), api), ("docs/permissions.md".into(), permissions)])
}

fn kind(crd: &Value) -> String {
    let (spec, version) = (&crd["spec"], &crd["spec"]["versions"][0]);
    let schema = &version["schema"]["openAPIV3Schema"];
    let mut text = format!(
        "\n## {}\n\n`{}/{}`, `{}`. {}\n",
        spec["names"]["kind"].text(),
        spec["group"].text(),
        version["name"].text(),
        spec["names"]["plural"].text(),
        cell(&schema["description"]),
    );
    for part in ["spec", "status"] {
        text += "\n| Field | Type | Default | Description |\n|---|---|---|---|\n";
        text += &fields(part, &schema["properties"][part]);
    }
    text
}

fn fields(path: &str, schema: &Value) -> String {
    if let Some(items) = schema.get("items") {
        return fields(&format!("{path}[]"), items);
    }
    let row = |(name, field): (&String, &Value)| {
        let default = match field.get("default") {
            _ if schema["required"].items().iter().any(|required| required == name) => "required".into(),
            Some(default) if !default.is_null() && !default.is_object() => format!("`{default}`"),
            _ => String::new(),
        };
        let path = format!("{path}.{name}");
        let inner = if KUBERNETES_TYPES.contains(&name.as_str()) || LISTED_ELSEWHERE.contains(&path.as_str()) {
            String::new()
        } else {
            fields(&path, field)
        };
        format!("| `{path}` | {} | {default} | {} |\n{inner}", type_of(field), cell(&field["description"]))
    };
    schema["properties"].as_object().into_iter().flatten().map(row).collect()
}

fn type_of(field: &Value) -> String {
    match field["type"].text() {
        _ if field["enum"].is_array() => code(field["enum"].items()),
        _ if field["x-kubernetes-int-or-string"] == true => "integer or string".into(),
        "array" => format!("list of {}", type_of(&field["items"])),
        "object" if field["additionalProperties"].is_object() => {
            format!("map of {}", type_of(&field["additionalProperties"]))
        }
        "" => "any".into(),
        other => other.into(),
    }
}

fn permissions(operator: Operator) -> String {
    let row = |rule: &Value| {
        let group = rule["apiGroups"][0].as_str().filter(|group| !group.is_empty()).unwrap_or("core");
        let verbs = code(rule["verbs"].items()).replace('`', "");
        let when = rule["when"].as_str().map(|value| format!(" (only with `{value}`)")).unwrap_or_default();
        format!("| {group} | {} | {verbs} | {}{when} |\n", code(rule["resources"].items()), cell(&rule["why"]))
    };
    let rows: String = document(&read(&format!("charts/{operator}/rules.yaml"))).items().iter().map(row).collect();
    format!("\n## {operator}\n\n| Group | Resources | Verbs | What for |\n|---|---|---|---|\n{rows}")
}

fn code(words: &[Value]) -> String {
    words.iter().filter_map(Value::as_str).map(|word| format!("`{word}`")).collect::<Vec<_>>().join(", ")
}

fn cell(text: &Value) -> String {
    text.text().split_whitespace().collect::<Vec<_>>().join(" ").replace('|', "\\|")
}
