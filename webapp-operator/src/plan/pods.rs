//! Why a pod is not ready.

use chrono::TimeDelta;
use operator_core::{Health, Meta, Object, Time};
use serde_json::Value;

use super::template::Template;
use crate::{
    api::{WebApp, reasons},
    kubelet::PodEvents,
    manifest::{self, items, plain},
    names::{self, TEMPLATE},
    observed::{Observed, Pod},
};

/// If a pod is still being set up after this long, its Events are read to find out why.
const SETUP_TIME: TimeDelta = TimeDelta::seconds(5);
/// A probe that has not passed after this long is reported in the status.
const PROBE_REPORT_AFTER: TimeDelta = TimeDelta::seconds(5);
/// After this long, plus the start-up time that the app's own probes allow, the app is Stalled.
const PROBE_STALL_AFTER: TimeDelta = TimeDelta::seconds(30);
/// How a container ends when it is told to: by its own handler, by SIGKILL or by SIGTERM.
const STOPPED: [i64; 3] = [0, 137, 143];

/// The pod whose Events the status needs: the newest one that is slow to be set up, or that a probe may have restarted.
/// Reading them costs a request, and one pod is enough, since the pods of a template fail in the same way.
pub(crate) fn pod_to_explain(app: &WebApp, observed: &Observed, now: Time) -> Option<Meta> {
    let (spec, template) = (&app.spec, observed.deployment.as_ref().and_then(|it| it.pod_annotation(TEMPLATE)));
    let may_be_killed = spec.liveness_probe.is_some()
        || spec.startup_probe.is_some()
        || spec.init_containers.is_some()
        || spec.extra_containers.is_some();
    let needs_events = |pod: &&Object<Pod>| {
        let is_slow = pod.summary.is_being_set_up() && pod.meta.created + SETUP_TIME <= now;
        is_slow || (may_be_killed && is_crashing(&pod.summary, now))
    };
    let current = observed.active_pods().filter(|pod| pod.summary.template.as_deref() == template);
    let guests = observed.release.pods.iter().map(|pod| &**pod).filter(|pod| !pod.meta.deleting);
    current.chain(guests).filter(needs_events).max_by_key(|pod| pod.meta.created).map(|pod| pod.meta.clone())
}

fn is_crashing(pod: &Pod, now: Time) -> bool {
    pod.trouble(now).is_some_and(|(trouble, out_of_memory)| trouble.reason == reasons::CRASHING && !out_of_memory)
}

/// Why a pod of this template is not ready, or is not expected to stay so.
pub(super) fn cause(
    app: &WebApp,
    template: &Template,
    pod: &Object<Pod>,
    events: Option<&PodEvents>,
    now: Time,
) -> Option<Health> {
    let name = &pod.meta.key.name;
    let probes = |name: &str| {
        let container = manifest::containers(template.pod()).find(|container| container["name"] == name)?;
        Some(Probes { container, is_main: name == names::container(app) })
    };
    let killed = events.filter(|_| is_crashing(&pod.summary, now)).and_then(|events| {
        let down = pod.summary.unready.iter().filter_map(|it| Some((&it.container, it.last_run?)));
        let up = pod.summary.crash_loop(now).map(|it| (&it.container, (it.last_run.0, it.last_run.1.into())));
        down.chain(up).find_map(|(container, (began, code))| {
            let kill = events.kills.iter().find(|kill| kill.container == *container)?;
            // The kubelet sends only so many Events about one pod, so that of the last kill may be missing.
            probes(container)?.describe(&kill.probe).filter(|_| kill.at >= began || STOPPED.contains(&code))
        })
    });
    if let Some(probe) = killed {
        let message = format!(
            "pod {name}: {probe} is failing, so the container is restarted; check that the app answers there in time"
        );
        return Some(Health::stalled(reasons::PROBE_FAILING, message));
    }
    if let Some((cause, _)) = pod.summary.trouble(now) {
        return Some(Health::stalled(cause.reason, format!("pod {name}: {}", cause.message)));
    }
    if let Some(warning) = events.and_then(|events| events.warning.as_ref()).filter(|_| pod.summary.is_being_set_up()) {
        return Some(Health::stalled(reasons::SETUP_FAILED, format!("pod {name}: {warning}")));
    }
    pod.summary.unready.iter().find_map(|unready| {
        let (probes, unready_for) = (probes(&unready.container)?, now - unready.running_since?);
        let starting = probes.describe("startup").filter(|_| !unready.has_started);
        let probe = starting.or_else(|| probes.describe("readiness"))?;
        let message = format!("pod {name}: {probe} is failing; check that the app answers there");
        if unready_for >= PROBE_STALL_AFTER + probes.time_to_start(app) {
            Some(Health::stalled(reasons::PROBE_FAILING, message))
        } else {
            (unready_for >= PROBE_REPORT_AFTER).then(|| Health::reconciling(reasons::PROBE_FAILING, message))
        }
    })
}

struct Probes<'a> {
    container: &'a Value,
    is_main: bool,
}

impl Probes<'_> {
    /// Such as "the liveness probe of /live on port 8080".
    fn describe(&self, kind: &str) -> Option<String> {
        let probe = self.container.get(format!("{kind}Probe"))?;
        let whose = if self.is_main { "the".into() } else { format!("container {}'s", plain(&self.container["name"])) };
        let Some(handler) = ["httpGet", "tcpSocket", "grpc"].into_iter().find_map(|handler| probe.get(handler)) else {
            return Some(format!("{whose} {kind} probe's command"));
        };
        let named = items(&self.container["ports"]).iter().find(|port| port["name"] == handler["port"]);
        let port = plain(named.map_or(&handler["port"], |port| &port["containerPort"]));
        let path = handler["path"].as_str().map(|path| format!(" of {path}")).unwrap_or_default();
        Some(format!("{whose} {kind} probe{path} on port {port}"))
    }

    /// How long the user's own probes allow.
    fn time_to_start(&self, app: &WebApp) -> TimeDelta {
        let allowed = |name: &str, threshold: &str, default: i64| {
            let probe = self.container.get(name)?;
            let field = |name: &str, default: i64| probe[name].as_i64().unwrap_or(default).clamp(0, 86_400);
            Some(field("initialDelaySeconds", 0) + field("periodSeconds", 10) * field(threshold, default))
        };
        let is_own = !self.is_main || app.spec.readiness_probe.is_some();
        let readiness = allowed("readinessProbe", "successThreshold", 1).filter(|_| is_own);
        TimeDelta::seconds(allowed("startupProbe", "failureThreshold", 3).into_iter().chain(readiness).sum())
    }
}
