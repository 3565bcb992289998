//! CustomResourceDefinitions, generated from the types. The status fields that all our kinds share are added here.

mod descriptions;
mod emptied;
mod quantities;
mod walk;

use serde_json::{Value, json};

use walk::for_each_verbatim;

/// The definition of a custom kind.
pub struct Crd(Value);

impl Crd {
    /// Adds `observedGeneration` and `conditions` to the status. If the result is too large for `kubectl apply`, the
    /// descriptions of the deepest fields, which are Kubernetes' own, are shortened until it fits.
    /// In [`crate::Verbatim`] fields, a quantity may be a fraction, as in `cpu: 0.5`.
    /// The spec's optional objects and maps may be null, unless they have a default. Decode that as absent.
    pub fn of<K: kube::CustomResourceExt>() -> Self {
        let mut crd = serde_json::to_value(K::crd()).unwrap_or_default();
        for version in crd["spec"]["versions"].as_array_mut().into_iter().flatten() {
            version["subresources"]["status"] = json!({});
            let root = &mut version["schema"]["openAPIV3Schema"];
            complete_status(&mut root["properties"]["status"]);
            for_each_verbatim(root, &mut quantities::loosen);
            emptied::allow_null(&mut root["properties"]["spec"]);
            descriptions::fit(root);
        }
        Self(crd)
    }

    /// The schema of the kind's first version.
    pub fn schema(&self) -> &Value {
        &self.0["spec"]["versions"][0]["schema"]["openAPIV3Schema"]
    }

    /// For the rare rule that the types cannot express.
    pub fn schema_mut(&mut self) -> &mut Value {
        &mut self.0["spec"]["versions"][0]["schema"]["openAPIV3Schema"]
    }

    /// Lets a quantity be a fraction also in a field of the spec that is not [`crate::Verbatim`]. CEL rules then see
    /// only `memory`, and the field's type must decode whatever JSON a quantity is written as.
    pub fn with_fractions_in(mut self, field: &[&str]) -> Self {
        let spec = &mut self.schema_mut()["properties"]["spec"];
        quantities::loosen(field.iter().fold(spec, |parent, name| &mut parent["properties"][name]));
        self
    }

    /// Rejects `spec.<wrong>`, which people write by mistake for `spec.<meant>`, with a message that names the right
    /// field. Otherwise the API server would silently drop it, unless the client asks for strict validation.
    pub fn reject_misnamed_field(mut self, wrong: &str, meant: &str) -> Self {
        let message = format!("there is no spec.{wrong}: write spec.{meant}");
        self.schema_mut()["properties"]["spec"]["properties"][wrong] = json!({
            "type": "integer",
            "description": format!("Always refused: write `{meant}`."),
            "x-kubernetes-validations": [{"rule": "false", "message": message}],
        });
        self
    }

    /// The earlier name of [`Crd::reject_misnamed_field`].
    pub fn refuse_slip(self, wrong: &str, meant: &str) -> Self {
        self.reject_misnamed_field(wrong, meant)
    }

    /// Adds a CEL rule at the root of the schema. Only rules there can read `metadata.name`.
    pub fn with_rule(mut self, rule: &str, message: &str) -> Self {
        let rules = &mut self.schema_mut()["x-kubernetes-validations"];
        let earlier = rules.as_array().into_iter().flatten().cloned();
        *rules = earlier.chain([json!({"rule": rule, "message": message})]).collect();
        self
    }

    pub(crate) fn to_yaml(&self) -> Result<String, String> {
        serde_saphyr::to_string(&self.0).map_err(|error| error.to_string())
    }
}

fn complete_status(status: &mut Value) {
    let text = |description: &str| json!({"type": "string", "description": description});
    let generation = |description: &str| json!({"type": "integer", "format": "int64", "description": description});
    if let Some(status) = status.as_object_mut() {
        status.remove("nullable");
        // The status that a new resource gets by default must be valid.
        status.remove("required");
        status.entry("description").or_insert("The state that the operator last observed.".into());
    }
    status["type"] = "object".into();
    // Without an `observedGeneration`, kstatus would consider a new resource ready.
    status["default"] = json!({"observedGeneration": -1});
    status["properties"]["observedGeneration"] =
        generation("The generation of the spec that this status describes, or -1 before the operator has seen it.");
    status["properties"]["conditions"] = json!({
        "type": "array",
        "description": "Ready is true when the resource matches its spec, Reconciling while the operator works on it, \
                        and Stalled when somebody must fix something. Their messages give the cause.",
        "x-kubernetes-list-type": "map",
        "x-kubernetes-list-map-keys": ["type"],
        "items": {
            "type": "object",
            "required": ["type", "status"],
            "properties": {
                "type": text("The condition's name."),
                "status": text("True, False or Unknown."),
                "reason": text("The cause, as one word."),
                "message": text("The cause, and what to do about it."),
                "observedGeneration": generation("The generation of the spec that this condition describes."),
                "lastTransitionTime": {"type": "string", "format": "date-time", "description": "When status last changed."},
            },
        },
    });
}
