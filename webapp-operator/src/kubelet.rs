//! Reads the kubelet's Events. Only they say why a volume cannot be mounted or a pod sandbox cannot be created.

use operator_core::{Api, ApiError, Kind, Meta};
use serde_json::Value;

const EVENTS: Kind = Kind::new("v1", "Event", "events");

/// The message of the kubelet's latest Event about a pod, if that is a warning. This sends a list request.
pub(crate) async fn last_warning(api: &Api, pod: &Meta) -> Result<Option<String>, ApiError> {
    let about_it = format!("involvedObject.uid={},source=kubelet", pod.uid);
    Ok(warning(&api.find(&EVENTS, &pod.key.namespace, &about_it).await?))
}

fn warning(events: &[Value]) -> Option<String> {
    let version = |event: &&Value| event["metadata"]["resourceVersion"].as_str()?.parse::<u64>().ok();
    // A sidecar's startup probe fails until it has started, and its pod is Pending for that long.
    let latest =
        events.iter().max_by_key(version).filter(|it| it["type"] == "Warning" && it["reason"] != "Unhealthy")?;
    latest["message"].as_str().map(Into::into)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn only_a_warning_that_is_the_last_word_and_no_probes_counts() {
        let event = |version: &str, type_: &str, reason: &str| json!({"metadata": {"resourceVersion": version}, "type": type_, "reason": reason, "message": "why"});
        let mount = event("10", "Warning", "FailedMount");
        assert_eq!(warning(&[mount.clone(), event("9", "Normal", "Pulled")]).as_deref(), Some("why"));
        assert_eq!(warning(&[mount.clone(), event("11", "Normal", "Pulled")]), None);
        assert_eq!(warning(&[mount, event("11", "Warning", "Unhealthy")]), None);
    }
}
