//! From what was observed to the facts of a release.

use chrono::TimeDelta;
use operator_core::{Health, Object, Time};

use crate::{
    api::{WebApp, annotations, reasons},
    names::{self, DRAINED, HANDOVER, TEMPLATE, TRIAL_NUMBER, WEIGHT},
    observed::{Deployment, Job, Observed, Pod},
    plan::{children::Desired, pods, serving, template::Template},
    release::{
        facts::{CanaryFacts, CanarySize, Facts, JobFacts, MainFacts, PodFacts, Problem, Requests, RouteFacts},
        policy::Policy,
    },
};

/// How long a failed Job's pod may take to show its log to the operator's watch.
const LOG_TIME: TimeDelta = TimeDelta::seconds(5);

pub(super) fn gather(app: &WebApp, observed: &Observed, desired: &Desired, is_refused: bool, now: Time) -> Facts {
    let request = |name| {
        app.metadata.annotations.as_ref().and_then(|all| all.get(name)).map(|it| it.trim().into()).unwrap_or_default()
    };
    let latest = observed.release.revisions.last();
    let template = latest.map(|it| Template { manifest: it.content.template.clone(), hash: it.entry.hash.clone() });
    let pods = Pods { app, observed, template: template.as_ref().unwrap_or(&desired.template), now };
    Facts {
        policy: Policy::of(&app.spec),
        hash: if is_refused { &pods.template.hash } else { &desired.template.hash }.clone(),
        is_refused,
        has_other_port: has_other_port(app, observed),
        replicas: desired.replicas,
        requests: Requests {
            promote: request(annotations::PROMOTE),
            abort: request(annotations::ABORT),
            retry: request(annotations::RETRY),
        },
        history: observed.release.revisions.iter().map(|revision| revision.entry.clone()).collect(),
        main: observed.deployment.as_ref().map(|live| main(live, observed)),
        canary: observed.release.canary.as_ref().map(|(meta, live)| CanaryFacts {
            number: live.pod_annotation(TRIAL_NUMBER).and_then(|number| number.parse().ok()).unwrap_or(0),
            created: meta.created,
            size: CanarySize {
                replicas: live.spec.replicas,
                is_isolated: live.spec.template.metadata.labels.app != names::app(app),
            },
            // Until its Service exists, a route cannot lead to it.
            available: if app.spec.route.is_none() || observed.service(&meta.key.name).is_some() {
                live.status.available_replicas
            } else {
                0
            },
            is_rolled_out: live.is_rolled_out(),
            drained: live.metadata.annotations.get(DRAINED).and_then(|time| time.parse().ok()),
            rejection: live.rejection().map(Into::into),
        }),
        route: app.spec.route.as_ref().map(|_| {
            let answer = serving::route_answer(app, observed, now);
            let weight = observed.route.as_ref().and_then(|route| route.metadata.annotations.get(WEIGHT)?.parse().ok());
            RouteFacts {
                weight: weight.unwrap_or(0),
                is_accepted: answer.is_ok(),
                is_stalled: answer.is_err_and(|it| it.is_stalled()),
            }
        }),
        job: latest.map(|latest| pods.job(&names::job(app, latest.entry.number))).unwrap_or_default(),
        pods: serving_pods(observed).map(|pod| pods.facts(pod)).collect(),
        samples: observed.release.samples.clone(),
    }
}

/// The pods of the app's Deployment and of its canary, in the order of [`Facts::pods`]. A copy that somebody made of
/// one has no ReplicaSet.
pub(super) fn serving_pods(observed: &Observed) -> impl Iterator<Item = &Object<Pod>> {
    let all = observed.pods.iter().chain(&observed.release.pods).map(|pod| &**pod);
    all.filter(|pod| !pod.meta.deleting && !pod.summary.state.phase.has_ended())
        .filter(|pod| pod.meta.owner.as_ref().is_some_and(|owner| &*owner.kind == "ReplicaSet"))
}

fn main(live: &Deployment, observed: &Observed) -> MainFacts {
    let (status, hash) = (&live.status, live.pod_annotation(TEMPLATE));
    let is_taken_over = hash.is_some() && !live.metadata.annotations.contains_key(HANDOVER);
    let is_established = live.is_uniform() && (status.available_replicas > 0 || live.spec.replicas == 0);
    let earlier =
        observed.release.serving_template.as_ref().and_then(|it| it["metadata"]["annotations"][TEMPLATE].as_str());
    MainFacts {
        hash: hash.unwrap_or_default().into(),
        serving: earlier.or(hash.filter(|_| is_established)).filter(|_| is_taken_over).map(Into::into),
        is_rolled_out: is_taken_over && live.is_rolled_out() && live.spec.replicas > 0,
        is_overdue: live.overdue().is_some(),
        is_handing_over: !is_taken_over,
        rejection: live.replica_failure().map(|it| Problem {
            since: it.last_transition_time.unwrap_or_default(),
            patience: None,
            message: it.message.clone(),
        }),
    }
}

fn has_other_port(app: &WebApp, observed: &Observed) -> bool {
    let revisions = &observed.release.revisions;
    let base = revisions.last().and_then(|latest| latest.entry.trial.base.as_ref());
    let earlier = revisions.iter().find(|it| base.is_some_and(|base| base.hash == it.entry.hash));
    revisions.last().zip(earlier).is_some_and(|pair| {
        let [new, old] = <[_; 2]>::from(pair).map(|it| &it.content.template["spec"]["containers"][0]["ports"][0]);
        let goes_by_name = old["name"].is_string() && names::services(app).all(|(_, service)| service.ports.is_none());
        new["name"] != old["name"] || (new["containerPort"] != old["containerPort"] && !goes_by_name)
    })
}

struct Pods<'a> {
    app: &'a WebApp,
    observed: &'a Observed,
    /// The newest revision's.
    template: &'a Template,
    now: Time,
}

impl Pods<'_> {
    fn facts(&self, pod: &Object<Pod>) -> PodFacts {
        let (summary, name) = (&pod.summary, &pod.meta.key.name);
        let cause = self.cause(pod);
        let crash = summary.exit.as_ref().map(|exit| {
            let last_line = exit.log.lines().last().map(|line| format!(": {line}")).unwrap_or_default();
            // Only the pod's Events can say that a probe stopped it.
            let by_probe =
                cause.as_ref().filter(|it| it.reason == reasons::PROBE_FAILING && summary.state.trouble.is_some());
            (exit.at, by_probe.map_or_else(|| format!("pod {name}: {}{last_line}", exit.how), |it| it.message.clone()))
        });
        PodFacts {
            hash: summary.template.as_deref().unwrap_or_default().into(),
            canary: summary.guest.as_ref().and_then(|guest| guest.canary),
            is_ready: summary.state.ready,
            crash,
            problem: cause.map(|cause| problem(pod, cause)),
        }
    }

    fn cause(&self, pod: &Object<Pod>) -> Option<Health> {
        let is_suspect = pod.summary.is_unready() && pod.summary.template.as_deref() == Some(&self.template.hash);
        is_suspect
            .then(|| pods::cause(self.app, self.template, pod, self.observed.events_of(pod), self.now))?
            .filter(Health::is_stalled)
    }

    fn job(&self, name: &str) -> JobFacts {
        let owner = |pod: &Object<Pod>| pod.meta.owner.clone().filter(|owner| &*owner.kind == "Job");
        let mut pods = self.observed.release.pods.iter();
        let Some(job) = self.observed.release.jobs.iter().find(|job| job.metadata.name == name) else {
            let has_ended = |job: &Job| job.reached("Complete").or(job.reached("Failed")).is_some();
            let is_blocked = pods.any(|pod| owner(pod).is_some() && !pod.summary.state.phase.has_ended())
                || !self.observed.release.jobs.iter().all(has_ended);
            return if is_blocked { JobFacts::Blocked } else { JobFacts::Absent };
        };
        let pod = pods.find(|pod| owner(pod).is_some_and(|owner| *owner.name == *name));
        let exit = pod.and_then(|pod| pod.summary.exit.as_ref());
        match (job.reached("Complete"), job.reached("Failed"), exit) {
            (Some(_), ..) => JobFacts::Succeeded,
            (_, Some(failed), Some(exit)) if failed.reason != "DeadlineExceeded" => {
                let log = if exit.log.is_empty() { String::new() } else { format!(". Its log ends: {}", exit.log) };
                JobFacts::Failed(format!("Job {name}: {}{log}", exit.how))
            }
            (_, Some(failed), _) if failed.last_transition_time.is_none_or(|at| self.now >= at + LOG_TIME) => {
                JobFacts::Failed(format!("Job {name}: {}", failed.message))
            }
            _ => JobFacts::Running(pod.filter(|_| exit.is_none()).and_then(|pod| Some(problem(pod, self.cause(pod)?)))),
        }
    }
}

fn problem(pod: &Object<Pod>, cause: Health) -> Problem {
    let patience = match cause.reason {
        // A registry hiccups, and a Secret arrives a moment after the app.
        reasons::IMAGE_UNAVAILABLE | reasons::CONFIG_ERROR | reasons::PROBE_FAILING => Some(TimeDelta::seconds(30)),
        // A volume takes a while to attach.
        reasons::SETUP_FAILED => Some(TimeDelta::minutes(2)),
        // A new crash counts at once. After one from before the trial, the kubelet waits up to five minutes.
        reasons::CRASHING => Some(TimeDelta::minutes(6)),
        _ => None,
    };
    Problem { since: pod.summary.state.ready_changed.unwrap_or(pod.meta.created), patience, message: cause.message }
}
