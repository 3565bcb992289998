//! The generated parts of each chart: CRDs, alerts, a dashboard, and the templates and values that all charts share.

use serde_json::{Value, json};

use crate::files::{Files, NOTICE, files_under, read, yaml};
use crate::json::{ValueExt, document};
use crate::monitoring;
use crate::operator::Crds;
use crate::programs::checkout;

const SHARED_TEMPLATES: &str = "charts/common/templates";
const SHARED_FROM: &str = "# --- From here on, `make generate` copies charts/common/values.yaml. ---\n";

pub(crate) fn files(crds: &Crds) -> Files {
    let mut files = Files::new();
    for (&operator, crds) in crds {
        let mut add = |name: &str, content| files.insert(format!("charts/{operator}/{name}"), content);
        for crd in crds {
            add(&format!("generated/crds/{}.yaml", crd.name()), yaml([&protected(crd)]));
        }
        add("generated/alerts.yaml", yaml([&monitoring::alerts(operator)]));
        add("generated/dashboard.json", format!("{:#}\n", monitoring::dashboard(operator)));
        // Copies, since Flux drops symbolic links, and a library chart would have to be built before each install.
        for source in files_under(&checkout().join(SHARED_TEMPLATES)) {
            let name = source.file_name().expect("a file").to_string_lossy();
            let path = format!("{SHARED_TEMPLATES}/{name}");
            add(
                &format!("templates/common/{name}"),
                format!("{{{{/* {NOTICE} The source is {path}. */ -}}}}\n{}", read(&path)),
            );
        }

        let present = read(&format!("charts/{operator}/values.yaml"));
        let (own, _) = present.split_once(SHARED_FROM).expect("the line in values.yaml where shared values begin");
        let values = format!("{own}{SHARED_FROM}\n{}", read("charts/common/values.yaml"));
        add("values.schema.json", format!("{:#}\n", schema(&document(&values))));
        add("values.yaml", values);
    }
    files
}

/// Deleting a CRD deletes every resource of its kind, so these annotations keep Helm, Argo CD and Flux from pruning it.
pub(crate) fn protected(crd: &Value) -> Value {
    let mut crd = crd.clone();
    let annotations = &mut crd["metadata"]["annotations"];
    annotations["helm.sh/resource-policy"] = json!("keep");
    annotations["argocd.argoproj.io/sync-options"] = json!("Prune=false,Delete=false");
    annotations["kustomize.toolkit.fluxcd.io/prune"] = json!("disabled");
    crd
}

/// The schema of all charts, cut down to this one's values. Helm hands `global` to every subchart.
fn schema(values: &Value) -> Value {
    let mut schema: Value = serde_json::from_str(&read("charts/common/values.schema.json")).expect("a JSON schema");
    schema["$comment"] = json!(NOTICE);
    let properties = schema["properties"].as_object_mut().expect("the schema's properties");
    properties.retain(|key, _| key == "global" || values.get(key).is_some());
    schema
}
