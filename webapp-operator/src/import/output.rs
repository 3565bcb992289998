//! Writes manifests with their fields in the order in which people write them.

use serde::{Serialize, Serializer};
use serde_json::Value;

use super::input::Document;

/// These fields come first, and the rest by the alphabet.
const ORDER: &str = "apiVersion kind metadata name namespace enabled image imagePullPolicy replicas suspended adopt \
    containerName type port portName protocol extraPorts className host hostnames extraHosts path pathType \
    minReplicas maxReplicas command args env envFrom resources requests limits httpGet tcpSocket grpc exec \
    startupProbe readinessProbe livenessProbe lifecycle volumeMounts volumes initContainers extraContainers spec";
/// These come last.
const LAST: &str = "service extraServices ingress route autoscaling disruptionBudget selector podLabels podAnnotations \
    labels deploymentLabels deploymentAnnotations annotations status";

pub(super) fn write(documents: &[Document]) -> Result<String, String> {
    let text = |document: &Document| match &document.source {
        Some(source) => Ok(source.clone()),
        None => {
            let options = serde_saphyr::ser_options! { compact_list_indent: false, min_fold_chars: usize::MAX, folded_wrap_chars: usize::MAX };
            serde_saphyr::to_string_with_options(&Ordered(&document.object), options)
                .map_err(|error| format!("cannot print {} {}: {error}", document.kind(), document.name()))
        }
    };
    Ok(documents.iter().map(text).collect::<Result<Vec<_>, _>>()?.join("---\n"))
}

struct Ordered<'a>(&'a Value);

impl Serialize for Ordered<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        match self.0 {
            Value::Object(fields) => {
                let place = |list: &str, name: &str| list.split_whitespace().position(|known| known == name);
                let mut fields: Vec<_> = fields.iter().collect();
                fields.sort_by_cached_key(|(name, _)| (place(LAST, name), place(ORDER, name).unwrap_or(usize::MAX)));
                serializer.collect_map(fields.into_iter().map(|(name, value)| (name, Ordered(value))))
            }
            Value::Array(items) => serializer.collect_seq(items.iter().map(Ordered)),
            other => other.serialize(serializer),
        }
    }
}
