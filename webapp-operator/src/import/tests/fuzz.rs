//! Mistyped manifests.

use fuzzing::Fuzz;

use super::*;

const ANCHORS: &str = "
apiVersion: v1
kind: List
items:
  - &map {apiVersion: v1, kind: ConfigMap, metadata: {name: a, labels: &labels {app: shop}}, data: {mode: 0644}}
  - {<<: *map, metadata: {name: b, labels: *labels}, a: &a [x, x, x], b: &b [*a, *a, *a], c: [*b, *b, *b]}
";

fn import_and_read_back(text: &str) -> Option<()> {
    let options = Options { adopt: text.len().is_multiple_of(2), no_defaults: text.len().is_multiple_of(3) };
    let converted = convert(input::read(text).ok()?, options);
    let printed = output::write(&converted.documents).ok()?;
    // YAML may not be nested as deeply as JSON.
    let again = input::read(&printed).map_err(|error| assert!(error.contains("Depth"), "{error}:\n{printed}")).ok()?;
    assert_eq!(again.len(), converted.documents.len(), "{printed}");
    for (again, document) in again.iter().zip(&converted.documents) {
        assert_eq!(again.object, document.object, "{printed}");
    }
    Some(())
}

#[test]
fn yaml() {
    Fuzz::text([SHOP, ANCHORS, include_str!("store.yaml")]).cases(150).mebibytes(128).run_on_text(import_and_read_back);
}

const ROUTE: &str = "
apiVersion: gateway.networking.k8s.io/v1
kind: HTTPRoute
metadata: {name: shop}
spec:
  parentRefs: [{name: public}]
  rules: [{matches: [{path: {type: PathPrefix, value: /a}}], backendRefs: [{name: shop, port: 80}]}]
";

#[test]
fn objects_with_wrong_values() {
    // As it is read from a cluster.
    let live = format!("{SHOP}---{ROUTE}").replace("metadata: {name: shop", "metadata: {uid: u, name: shop");
    let samples = [&live, include_str!("store.yaml")].map(|text| json!(objects(text)).to_string());
    Fuzz::json(samples).cases(120).mebibytes(16).run_on_text(import_and_read_back);
}
