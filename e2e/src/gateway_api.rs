//! Stand-ins for the CRDs of Gateway API 1.5, which no package ships.
//!
//! HTTPRoute has the standard channel's defaults, list types, required fields and limits on lists. It lacks the CORS
//! filter, the CEL rules, and the checks on strings other than host names. The other kinds take any content.

use serde_json::{Value, json};

const GROUP: &str = "gateway.networking.k8s.io";
/// The API server demands this annotation of every CRD in a `k8s.io` group.
const APPROVAL: &str = "api-approved.kubernetes.io";
const UNAPPROVED: &str = "unapproved, a test's stand-in";

/// The kinds that Traefik watches. It serves no route until it can list them all.
pub fn crds() -> Vec<Value> {
    let anything = || json!({"type": "object", "x-kubernetes-preserve-unknown-fields": true});
    vec![
        crd("GatewayClass", "gatewayclasses", "Cluster", "v1", anything()),
        crd("Gateway", "gateways", "Namespaced", "v1", anything()),
        crd("HTTPRoute", "httproutes", "Namespaced", "v1", http_route()),
        crd("GRPCRoute", "grpcroutes", "Namespaced", "v1", anything()),
        crd("TLSRoute", "tlsroutes", "Namespaced", "v1", anything()),
        crd("BackendTLSPolicy", "backendtlspolicies", "Namespaced", "v1", anything()),
        crd("ReferenceGrant", "referencegrants", "Namespaced", "v1beta1", anything()),
    ]
}

/// Whether a CRD in a cluster came from [`crds`].
pub(crate) fn is_stand_in(crd: &Value) -> bool {
    crd["metadata"]["annotations"][APPROVAL] == UNAPPROVED
}

fn crd(kind: &str, plural: &str, scope: &str, version: &str, schema: Value) -> Value {
    json!({
        "apiVersion": "apiextensions.k8s.io/v1", "kind": "CustomResourceDefinition",
        "metadata": {"name": format!("{plural}.{GROUP}"), "annotations": {APPROVAL: UNAPPROVED}},
        "spec": {
            "group": GROUP, "scope": scope, "names": {"kind": kind, "plural": plural},
            "versions": [{
                "name": version, "served": true, "storage": true,
                "schema": {"openAPIV3Schema": schema}, "subresources": {"status": {}},
            }],
        },
    })
}

fn http_route() -> Value {
    let label = "[a-z0-9]([-a-z0-9]*[a-z0-9])?";
    let hostname = json!({"type": "string", "maxLength": 253, "pattern": format!(r"^(\*\.)?{label}(\.{label})*$")});
    let mut rules = with_default(atomic_list(rule(), 16), json!([{"matches": [{"path": every_path()}]}]));
    rules["minItems"] = json!(1);
    let spec =
        json!({"parentRefs": atomic_list(parent_ref(), 32), "hostnames": atomic_list(hostname, 16), "rules": rules});
    object(&["spec"], json!({"spec": object(&[], spec), "status": route_status()}))
}

fn parent_ref() -> Value {
    let mut parent = reference(GROUP, "Gateway");
    parent["properties"]["sectionName"] = string();
    parent
}

fn rule() -> Value {
    let mut backend = reference("", "Service");
    backend["properties"]["weight"] = with_default(integer(0, 1_000_000), json!(1));
    backend["properties"]["filters"] = atomic_list(filter(), 16);
    let fields = json!({
        "name": string(),
        "matches": with_default(atomic_list(request_match(), 64), json!([{"path": every_path()}])),
        "filters": atomic_list(filter(), 16),
        "backendRefs": atomic_list(backend, 16),
        "timeouts": object(&[], json!({"request": string(), "backendRequest": string()})),
    });
    object(&[], fields)
}

fn request_match() -> Value {
    let path = json!({
        "type": with_default(one_of(&["Exact", "PathPrefix", "RegularExpression"]), json!("PathPrefix")),
        "value": with_default(string(), json!("/")),
    });
    let comparison = with_default(one_of(&["Exact", "RegularExpression"]), json!("Exact"));
    let by_name = object(&["name", "value"], json!({"type": comparison, "name": string(), "value": string()}));
    let fields = json!({
        "path": with_default(object(&[], path), every_path()),
        "headers": map_list(by_name.clone(), "name", 16),
        "queryParams": map_list(by_name, "name", 16),
        "method": one_of(&["GET", "HEAD", "POST", "PUT", "DELETE", "CONNECT", "OPTIONS", "TRACE", "PATCH"]),
    });
    object(&[], fields)
}

fn every_path() -> Value {
    json!({"type": "PathPrefix", "value": "/"})
}

fn filter() -> Value {
    let headers = map_list(object(&["name", "value"], json!({"name": string(), "value": string()})), "name", 16);
    let header_modifier = object(&[], json!({"set": headers, "add": headers, "remove": list("set", string(), 16)}));
    let path = json!({
        "type": one_of(&["ReplaceFullPath", "ReplacePrefixMatch"]),
        "replaceFullPath": string(), "replacePrefixMatch": string(),
    });
    let path = object(&["type"], path);
    let redirect = json!({
        "scheme": one_of(&["http", "https"]), "hostname": string(), "port": integer(1, 65535), "path": path,
        "statusCode": {"type": "integer", "enum": [301, 302, 303, 307, 308], "default": 302},
    });
    let fraction = json!({
        "numerator": {"type": "integer", "minimum": 0},
        "denominator": {"type": "integer", "minimum": 1, "default": 100},
    });
    let mirror = json!({
        "backendRef": reference("", "Service"), "percent": integer(0, 100),
        "fraction": object(&["numerator"], fraction),
    });
    let extension = json!({"group": string(), "kind": string(), "name": string()});
    let fields = json!({
        "type": one_of(&[
            "RequestHeaderModifier", "ResponseHeaderModifier", "RequestMirror", "RequestRedirect", "URLRewrite",
            "ExtensionRef",
        ]),
        "requestHeaderModifier": header_modifier,
        "responseHeaderModifier": header_modifier,
        "requestMirror": object(&["backendRef"], mirror),
        "requestRedirect": object(&[], redirect),
        "urlRewrite": object(&[], json!({"hostname": string(), "path": path})),
        "extensionRef": object(&["group", "kind", "name"], extension),
    });
    object(&["type"], fields)
}

fn route_status() -> Value {
    let condition = json!({
        "type": string(), "status": one_of(&["True", "False", "Unknown"]), "reason": string(), "message": string(),
        "observedGeneration": {"type": "integer", "minimum": 0},
        "lastTransitionTime": {"type": "string", "format": "date-time"},
    });
    let condition = object(&["lastTransitionTime", "message", "reason", "status", "type"], condition);
    let mut conditions = map_list(condition, "type", 8);
    conditions["minItems"] = json!(1);
    let parent = json!({"parentRef": parent_ref(), "controllerName": string(), "conditions": conditions});
    let parent = object(&["conditions", "controllerName", "parentRef"], parent);
    object(&["parents"], json!({"parents": atomic_list(parent, 32)}))
}

/// A reference to another object, which is of this group and kind unless it says otherwise.
fn reference(group: &str, kind: &str) -> Value {
    let fields = json!({
        "group": with_default(string(), json!(group)), "kind": with_default(string(), json!(kind)),
        "namespace": string(), "name": string(), "port": integer(1, 65535),
    });
    object(&["name"], fields)
}

fn object(required: &[&str], properties: Value) -> Value {
    json!({"type": "object", "required": required, "properties": properties})
}

fn list(type_: &str, items: Value, max_items: u32) -> Value {
    json!({"type": "array", "items": items, "maxItems": max_items, "x-kubernetes-list-type": type_})
}

fn atomic_list(items: Value, max_items: u32) -> Value {
    list("atomic", items, max_items)
}

fn map_list(items: Value, key: &str, max_items: u32) -> Value {
    let mut schema = list("map", items, max_items);
    schema["x-kubernetes-list-map-keys"] = json!([key]);
    schema
}

fn string() -> Value {
    json!({"type": "string"})
}

fn one_of(values: &[&str]) -> Value {
    json!({"type": "string", "enum": values})
}

fn integer(minimum: u32, maximum: u32) -> Value {
    json!({"type": "integer", "minimum": minimum, "maximum": maximum})
}

fn with_default(mut schema: Value, default: Value) -> Value {
    schema["default"] = default;
    schema
}
