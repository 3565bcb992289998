//! Reads the kubelet's Events. Only they say why a volume cannot be mounted, and that a probe ended a container.

use operator_core::{Api, ApiError, Kind, Meta, Time};
use serde_json::Value;

use crate::manifest::text;

const EVENTS: Kind = Kind::new("v1", "Event", "events");

#[derive(Debug, Default, PartialEq)]
pub(crate) struct PodEvents {
    /// The message of the latest Event, if that is a warning.
    pub(crate) warning: Option<String>,
    /// The latest first.
    pub(crate) kills: Vec<Kill>,
}

/// The kubelet stopped a container because a probe failed.
#[derive(Debug, PartialEq)]
pub(crate) struct Kill {
    pub(crate) container: String,
    /// `liveness` or `startup`.
    pub(crate) probe: String,
    pub(crate) at: Time,
}

/// This sends a list request.
pub(crate) async fn events(api: &Api, pod: &Meta) -> Result<PodEvents, ApiError> {
    let about_it = format!("involvedObject.uid={},source=kubelet", pod.uid);
    Ok(read(api.find(&EVENTS, &pod.key.namespace, &about_it).await?))
}

fn read(mut events: Vec<Value>) -> PodEvents {
    events.sort_by_key(|event| std::cmp::Reverse(text(&event["metadata"]["resourceVersion"]).parse::<u64>().ok()));
    // A sidecar's startup probe fails until it has started, and its pod is Pending for that long.
    let warning = events.first().filter(|it| it["type"] == "Warning" && it["reason"] != "Unhealthy");
    PodEvents {
        warning: warning.map(|it| text(&it["message"]).into()),
        kills: events.iter().filter_map(kill).collect(),
    }
}

/// From "Container web failed liveness probe, will be restarted".
fn kill(event: &Value) -> Option<Kill> {
    let message = event["message"].as_str().filter(|_| event["reason"] == "Killing")?;
    let (container, rest) = message.split_once(" failed ")?;
    let at = event["lastTimestamp"].as_str()?.parse().ok()?;
    Some(Kill { container: container.rsplit(' ').next()?.into(), probe: rest.split_once(" probe")?.0.into(), at })
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn event(version: &str, type_: &str, reason: &str, message: &str) -> Value {
        json!({
            "metadata": {"resourceVersion": version}, "lastTimestamp": "1970-01-01T00:00:00Z",
            "type": type_, "reason": reason, "message": message,
        })
    }

    #[test]
    fn only_a_warning_that_is_the_last_word_and_no_probes_counts() {
        let after_mount = |other| read(vec![event("10", "Warning", "FailedMount", "why"), other]).warning;
        assert_eq!(after_mount(event("9", "Normal", "Pulled", "")).as_deref(), Some("why"));
        assert_eq!(after_mount(event("11", "Normal", "Pulled", "")), None);
        assert_eq!(after_mount(event("11", "Warning", "Unhealthy", "")), None);
    }

    #[test]
    fn only_a_probes_kill_counts() {
        let messages = ["Stopping container web", "Init container proxy failed startup probe"];
        let kills = read(messages.map(|message| event("1", "Normal", "Killing", message)).into()).kills;
        assert_eq!(kills, [Kill { container: "proxy".into(), probe: "startup".into(), at: Time::default() }]);
    }
}
