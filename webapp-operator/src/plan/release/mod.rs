//! Carries the decisions of [`crate::release`] into an app's children, steps and status.

mod facts;
mod guests;
mod held_back;

use operator_core::{Child, Health, Metric, Plan, Time, digest};
use serde_json::Value;

use super::{
    children::Desired, handover::Handover, probes, routing, services::Services, step::Step, template::Template,
};
use crate::{
    api::{ReleasePhase, WebApp, WebAppSpec, WebAppStatus, reasons},
    names::{self, APP_LABEL, CONFIGURATION, DEPLOYMENT, JOB, SERVICE},
    observed::{Observed, StoredRevision},
    release::{
        self, Decision,
        facts::Facts,
        layout::{Canary, Job},
        trial::{Entry, Mode, Stage},
    },
    revision::{Content, pod_fields},
    revision_store::Write,
};

static PHASE: Metric = Metric::of_states("release_phase", "phase", "The phase of the newest revision's trial.");
static WEIGHT: Metric = Metric::new("release_weight", "The percentage of the requests that the newest revision gets.");

pub(super) struct Release<'a> {
    app: &'a WebApp,
    observed: &'a Observed,
    /// The spec's.
    template: Template,
    facts: Facts,
    decision: Decision,
}

/// One ID for each check, under which its samples in the newest trial are kept.
pub(crate) fn check_ids(app: &WebApp, observed: &Observed) -> Vec<String> {
    let trial = observed.release.revisions.last().map(|latest| (&latest.meta.uid, latest.entry.number));
    let checks = app.spec.release.iter().flat_map(|release| release.checks.iter().flatten());
    checks.enumerate().map(|check| digest(&(trial, check))).collect()
}

impl<'a> Release<'a> {
    /// `None` for an app without `spec.release`, once nothing is left of it.
    pub(super) fn of(
        app: &'a WebApp,
        observed: &'a Observed,
        desired: &Desired,
        is_refused: bool,
        now: Time,
    ) -> Option<Self> {
        let objects = &observed.release;
        (app.spec.release.is_some() || objects.canary.is_some() || !objects.revisions.is_empty()).then(|| {
            let facts = facts::gather(app, observed, desired, is_refused, now);
            Self { app, observed, template: desired.template.clone(), decision: release::decide(&facts, now), facts }
        })
    }

    /// Changes what the spec asks for into what may run now.
    pub(super) fn shape(&self, desired: &mut Desired) {
        let (app, observed, layout) = (self.app, self.observed, &self.decision.layout);
        let canary_service = desired.services.all.first().map(|first| guests::canary_service(app, first));
        let stored =
            layout.main.as_ref().and_then(|main| self.revision(&main.hash)).filter(|_| app.spec.release.is_some());
        desired.mode = layout
            .main
            .as_ref()
            .filter(|main| stored.is_some() || main.hash == self.template.hash)
            .map(|main| main.mode);
        if let Some(stored) = stored.filter(|stored| stored.entry.hash != self.template.hash) {
            desired.template = Template { manifest: stored.content.template.clone(), hash: stored.entry.hash.clone() };
        }

        // Where there is no room, only the user's own `maxUnavailable` makes some.
        let lacks_room = || {
            let mut troubles = observed.active_pods().filter_map(|pod| pod.summary.state.trouble.as_ref());
            troubles.any(|it| it.reason == reasons::UNSCHEDULABLE)
                || observed.deployment.as_ref().is_some_and(|it| it.rejection().is_some())
        };
        if desired.mode == Some(Mode::Returning) && lacks_room() {
            desired.mode = Some(Mode::Normal);
        }

        // A canary's pods outlast its Deployment by a moment.
        let has_canary = layout.canary != Canary::None || self.facts.pods.iter().any(|pod| pod.canary.is_some());
        // The pods of an earlier revision all have our label, so the Services can do without the guests.
        let expects_guests = desired.mode.is_some() && (has_canary || layout.job == Job::Run);
        if expects_guests || desired.template.hash != self.template.hash {
            let held = held_back::app(app, &desired.template, desired.template.hash != self.template.hash);
            let needs_our_label = desired.handover.map_or(expects_guests, Handover::excludes_old_pods);
            desired.services = Services::of(&held, observed, &desired.template, needs_our_label);
            desired.ingress = routing::ingress(app, &desired.services);
            desired.route = routing::route(app, &desired.services, layout.weight);
        }
        let is_exclusive = |name| observed.service(name).is_none_or(|live| live.spec.selector[APP_LABEL].is_string());
        let has_room =
            !expects_guests || desired.handover.is_some() || names::services(app).all(|(name, _)| is_exclusive(name));
        desired.of_release = self.guests(canary_service, has_room);
    }

    /// New pods start only once the app's Services `have_room` for guests.
    fn guests(&self, canary_service: Option<Child>, have_room: bool) -> Vec<Child> {
        let (app, layout, name) = (self.app, &self.decision.layout, names::canary(self.app));
        let latest = self.observed.release.revisions.last();
        let mut children = match (layout.canary, latest.filter(|_| have_room)) {
            (Canary::None, _) => Vec::new(),
            (Canary::Run(size), Some(latest)) => {
                let live = self.observed.release.canary.as_ref().map(|(_, live)| live);
                [guests::canary(app, latest, size, live)].into_iter().chain(canary_service).collect()
            }
            _ => vec![Child::kept(DEPLOYMENT, &name), Child::kept(SERVICE, &name)],
        };
        let pre_deploy = app.spec.release.as_ref().and_then(|release| release.pre_deploy.as_ref());
        let job = pre_deploy.zip(self.facts.policy.as_ref().and_then(|policy| policy.pre_deploy));
        children.extend(latest.and_then(|latest| match (layout.job, job.filter(|_| have_room)) {
            (Job::None, _) => None,
            (Job::Run, Some((job, timeout))) => Some(guests::job(app, latest, job, timeout.num_seconds())),
            _ => Some(Child::kept(JOB, &names::job(app, latest.entry.number))),
        }));
        let is_listed =
            |orphan: &Child| children.iter().any(|it| it.kind() == orphan.kind() && it.name() == orphan.name());
        let orphans: Vec<_> =
            self.observed.release.orphans.iter().filter(|orphan| !is_listed(orphan)).cloned().collect();
        [children, orphans].concat()
    }

    /// `plan.health` comes in as that of the app's own Deployment and addresses.
    pub(super) fn report(&self, plan: &mut Plan<Step, WebAppStatus>, now: Time) {
        self.decision.wake.and_then(|wake| (wake - now).to_std().ok()).inspect(|delay| plan.wake_within(*delay));
        let name = names::canary(self.app);
        if self.observed.release.canary.is_some() {
            // An autoscaler must see the load on the canary too.
            plan.status.selector =
                Some(format!("{APP_LABEL} in ({},{})", names::app(self.app), names::isolated(self.app)));
        }
        let is_untried =
            self.app.spec.release.is_some() && self.facts.latest().is_none_or(|it| it.hash != self.facts.hash);
        let Some(mut status) = self.decision.status.clone().filter(|_| !is_untried) else {
            if is_untried && !plan.health.is_stalled() {
                plan.health = Health::reconciling(
                    reasons::ROLLING_OUT,
                    format!("beginning the trial of revision {}", self.template.hash),
                );
            }
            return;
        };
        if let Some(service) =
            self.observed.service(&name).filter(|_| matches!(self.decision.layout.canary, Canary::Run(_)))
        {
            let port = service.spec.ports[0]["port"].as_u64().filter(|port| *port != 80).map(|port| format!(":{port}"));
            let namespace = self.app.metadata.namespace.as_deref().unwrap_or_default();
            status.preview_url = Some(format!("http://{name}.{namespace}.svc{}", port.unwrap_or_default()));
        }
        plan.gauges.extend([PHASE.in_state(status.phase.into()), WEIGHT.at(status.weight)]);
        if let Some(health) = self.health(status.phase, &status.message, &plan.health) {
            plan.health = health;
        }
        plan.status.release = Some(status);
    }

    /// `None` if that of the app's `own` Deployment and addresses says it all.
    fn health(&self, phase: ReleasePhase, message: &str, own: &Health) -> Option<Health> {
        let is_held_back = self.decision.layout.main.as_ref().is_some_and(|main| main.hash != self.template.hash);
        let is_of_pods = reasons::OF_PODS.contains(&own.reason);
        // An earlier revision that is broken stands in nobody's way, but the user must know.
        let message = match is_held_back && is_of_pods && own.is_stalled() {
            true => format!(
                "{message}. The earlier revision is failing too: {}{}",
                own.message,
                self.remark_on_configuration()
            ),
            false => message.into(),
        };
        let reason = match phase {
            ReleasePhase::RolledBack => return Some(Health::stalled(reasons::ROLLED_BACK, message)),
            ReleasePhase::Failed => return Some(Health::stalled(reasons::RELEASE_FAILED, message)),
            _ if (own.is_stalled() && !is_of_pods) || own.reason == reasons::SUSPENDED => return None,
            ReleasePhase::Completed => return None,
            ReleasePhase::Rolling | ReleasePhase::Watching if !own.is_ready() && is_of_pods => return None,
            ReleasePhase::Rolling if !own.is_ready() => return None,
            ReleasePhase::PreDeploy => reasons::PRE_DEPLOY,
            ReleasePhase::Canary => reasons::CANARY,
            ReleasePhase::Paused => reasons::AWAITING_PROMOTION,
            ReleasePhase::Rolling => reasons::ROLLING_OUT,
            ReleasePhase::Watching => reasons::WATCHING,
        };
        Some(Health::reconciling(reason, message))
    }

    fn remark_on_configuration(&self) -> &str {
        let earlier = self.decision.layout.main.as_ref().and_then(|main| self.revision(&main.hash));
        let pod = earlier.map_or(&Value::Null, |earlier| &earlier.content.template);
        let has_any = pod["metadata"]["annotations"][CONFIGURATION].is_string()
            || ["configMap", "secret"].iter().any(|word| pod["spec"].to_string().contains(word));
        if has_any {
            ". Its new pods get ConfigMaps and Secrets as they are now, since a rollback does not restore those"
        } else {
            ""
        }
    }

    /// `given` is the spec as the user wrote it.
    pub(super) fn into_steps(self, given: &WebAppSpec) -> Vec<Step> {
        let (objects, decision) = (&self.observed.release, &self.decision);
        let revise = |write| Step::Revise(Box::new(write));
        let mut steps = Vec::new();
        if let Some((entry, event)) = decision.store.clone() {
            steps.extend(self.write(entry, given).map(revise));
            steps.extend(event.map(Step::Announce));
        } else {
            let orphans = objects
                .revisions
                .iter()
                .filter(|it| it.meta.owner.is_none() && !decision.forget.contains(&it.entry.hash));
            steps.extend(orphans.map(|orphan| revise(Write::Update(orphan.entry.clone(), orphan.meta.clone()))));
            let obsolete = decision.forget.iter().filter_map(|hash| self.revision(hash));
            steps.extend(obsolete.map(|obsolete| revise(Write::Delete(obsolete.meta.clone()))));
        }
        if let (Canary::Drain(at), Some((meta, _))) = (decision.layout.canary, &objects.canary) {
            steps.push(Step::MarkDrained(meta.clone(), at));
        }
        steps.extend(decision.sample.iter().filter_map(|index| self.sample(*index)));
        steps
    }

    fn write(&self, entry: Entry, given: &WebAppSpec) -> Option<Write> {
        if let Some(stored) = self.revision(&entry.hash) {
            return Some(Write::Update(entry, stored.meta.clone()));
        }
        if entry.hash == self.template.hash {
            let spec = Some(pod_fields(given));
            return Some(Write::Create(entry, Content { template: self.template.manifest.clone(), spec }));
        }
        // It ran before `spec.release` was set. Applying its template as it is restarts nothing.
        let running = self.observed.release.serving_template.as_ref().or(self.observed.live_template.as_ref());
        let mut template = running.cloned().filter(|_| entry.trial.stage == Stage::Completed)?;
        template["metadata"]["annotations"]["kubectl.kubernetes.io/restartedAt"] = Value::Null;
        operator_core::drop_nulls(&mut template);
        Some(Write::Create(entry, Content { template, spec: None }))
    }

    fn sample(&self, index: usize) -> Option<Step> {
        let check = self.app.spec.release.as_ref()?.checks.as_ref()?.get(index)?;
        let (latest, id) = (self.facts.latest()?, check_ids(self.app, self.observed).into_iter().nth(index)?);
        let pods =
            facts::serving_pods(self.observed).zip(&self.facts.pods).filter(|(_, facts)| facts.is_judged_in(latest));
        let pods: Vec<_> = pods.map(|(pod, _)| pod).collect();
        let turn = self.facts.samples.get(index)?.recent.back().map(|last| last.at);
        Some(Step::Sample(
            id,
            probes::probe(
                self.app,
                check,
                (&latest.hash, &self.revision(&latest.hash)?.content.template["spec"]),
                &pods,
                &turn,
            )?,
        ))
    }

    fn revision(&self, hash: &str) -> Option<&StoredRevision> {
        self.observed.release.revisions.iter().find(|revision| revision.entry.hash == hash)
    }
}
