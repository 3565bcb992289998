//! One reconcile of one resource: observe, plan, act, report.

mod status;
pub(crate) mod workers;

use std::{
    collections::HashMap,
    panic::AssertUnwindSafe,
    sync::Arc,
    time::{Duration, Instant},
};

use chrono::Utc;
use futures::FutureExt;
use parking_lot::{Mutex, RwLock};
use status::{Difference, Report};

use crate::{
    Api, Cache, Context, Controller, Failure, Key, Object, Plan,
    children::apply::{Children, MutatedChildren},
    gauges::Gauges,
    metrics::Metrics,
    queue::{Queue, Requeue, Trigger},
    reasons,
};

const DEADLINE: Duration = Duration::from_secs(120);
/// If only counts and messages change, a resource's status is written at most this often.
const PROGRESS_INTERVAL: Duration = Duration::from_secs(1);
const MAX_DEFERRALS: u32 = 3;

pub(crate) struct Reconciler<C> {
    pub(crate) controller: C,
    pub(crate) api: Api,
    pub(crate) resources: Cache,
    pub(crate) child_caches: Arc<RwLock<Vec<Cache>>>,
    pub(crate) queue: Arc<Queue>,
    pub(crate) metrics: Arc<Metrics>,
    pub(crate) concurrency: usize,
    pub(crate) gauges: Gauges,
    pub(crate) states: Mutex<HashMap<Key, ResourceState>>,
}

/// State that is kept between two reconciles of a resource to save requests. Losing it does no harm.
#[derive(Default)]
pub(crate) struct ResourceState {
    mutated: MutatedChildren,
    status_written: Option<Instant>,
    /// How many reconciles in a row have deferred the status write.
    deferrals: u32,
}

impl ResourceState {
    /// A plan reports Ready as if its children and steps were already applied. While work remains, the next reconcile
    /// follows at once, so the status write is deferred to it. There is a limit, in case the plan always has more work.
    fn defers_status(&mut self, is_premature: bool) -> bool {
        self.deferrals = if is_premature && self.deferrals < MAX_DEFERRALS { self.deferrals + 1 } else { 0 };
        self.deferrals > 0
    }

    fn is_worth_keeping(&self) -> bool {
        let is_recent = |at: Instant| at.elapsed() < PROGRESS_INTERVAL;
        !self.mutated.is_empty() || self.deferrals > 0 || self.status_written.is_some_and(is_recent)
    }
}

struct Outcome<C: Controller> {
    plan: Option<Plan<C::Step, C::Status>>,
    failure: Option<Failure>,
    unfinished: bool,
}

impl<C: Controller> From<Failure> for Outcome<C> {
    fn from(failure: Failure) -> Self {
        Self { plan: None, failure: Some(failure), unfinished: false }
    }
}

impl<C: Controller> Reconciler<C> {
    async fn reconcile(&self, key: &Key) -> (Requeue, Option<Failure>) {
        let Some(object) = self.resources.get(key).filter(|object| !object.meta.deleting) else {
            self.forget(key);
            return (Requeue::Done, None);
        };
        let mut state = self.states.lock().remove(key).unwrap_or_default();
        let context = Context { api: &self.api, kind: self.resources.kind(), resource: &object.meta };

        let Outcome { plan, failure, unfinished } =
            self.catch_panic_and_timeout(self.plan_and_act(&object, &context, &mut state)).await;
        let (wake, rest) = plan.as_ref().map(|plan| (plan.wake, plan.rest)).unwrap_or_default();
        let is_premature = unfinished && failure.is_none() && plan.as_ref().is_some_and(|plan| plan.health.is_ready());
        let reported = match state.defers_status(is_premature) {
            true => Ok(None),
            false => self.report(&object, &context, plan, failure.as_ref(), &mut state).await,
        };
        let (failure, report_due) = match reported {
            Ok(report_due) => (failure, report_due),
            Err(unreported) => {
                self.queue.await_status(key);
                (Some(unreported.during("write the status")), None)
            }
        };

        if state.is_worth_keeping() {
            self.states.lock().insert(key.clone(), state);
        }
        if !unfinished && !rest.is_zero() {
            tokio::time::sleep(rest).await;
        }
        let wake = wake.into_iter().chain(report_due).min();
        let next = match &failure {
            Some(failure) => failure.next(wake),
            None if unfinished => Requeue::Immediately,
            None => wake.map_or(Requeue::Done, Requeue::After),
        };
        (next, failure)
    }

    async fn plan_and_act(
        &self,
        object: &Object,
        context: &Context<'_>,
        state: &mut ResourceState,
    ) -> Result<Outcome<C>, Failure> {
        let resource: C::Resource = object.decode().map_err(|error| {
            Failure::terminal(
                reasons::INVALID_SPEC,
                format!("the operator cannot read this resource: {error}; correct it"),
            )
        })?;
        let mut plan = self.observe_and_plan(&resource).await?;

        let caches = self.child_caches.read().clone();
        let desired = plan.children.take();
        let mut children = Children::new(context, object, &caches, &mut state.mutated);
        let mut failure = match &desired {
            Some(desired) => children.converge(desired).await.err(),
            None => None,
        };
        let mut acted = children.wrote;
        for step in std::mem::take(&mut plan.steps) {
            if let Err(failed) = self.controller.act(&resource, step, context).await {
                failure = failure.into_iter().chain([failed]).max_by_key(|failure| failure.severity);
                break;
            }
            acted = true;
        }
        if !acted {
            return Ok(Outcome { plan: Some(plan), failure, unfinished: false });
        }

        // The next observation covers all triggers so far, which are mostly watch events for these very writes.
        if failure.is_none() && self.is_latest(object) {
            self.queue.cancel_trigger(&object.meta.key, Trigger::Change);
        }
        let plan = self.observe_and_plan(&resource).await?;
        let converged = || plan.children.as_ref().is_none_or(|desired| children.are_converged(desired));
        Ok(Outcome { unfinished: !plan.steps.is_empty() || !converged(), plan: Some(plan), failure })
    }

    async fn observe_and_plan(&self, resource: &C::Resource) -> Result<Plan<C::Step, C::Status>, Failure> {
        let observed = self.controller.observe(resource).await?;
        Ok(self.controller.plan(resource, &observed, Utc::now()))
    }

    /// Turns a panic or a hang into a failure of this resource alone.
    async fn catch_panic_and_timeout(&self, work: impl Future<Output = Result<Outcome<C>, Failure>>) -> Outcome<C> {
        match tokio::time::timeout(DEADLINE, AssertUnwindSafe(work).catch_unwind()).await {
            Ok(Ok(outcome)) => outcome.unwrap_or_else(Outcome::from),
            Ok(Err(_)) => self.panicked().into(),
            Err(_) => Failure::transient(reasons::TIMED_OUT, format!("the reconcile took over {DEADLINE:?}")).into(),
        }
    }

    fn panicked(&self) -> Failure {
        self.metrics.panics.with_label_values(&[C::NAME]).inc();
        Failure::stalled(reasons::INTERNAL_ERROR, "the operator panicked on this resource; report it as a bug")
    }

    /// Writes the status if it changed, and publishes Events. If the write is postponed, returns how long until it is
    /// due.
    async fn report(
        &self,
        object: &Object,
        context: &Context<'_>,
        plan: Option<Plan<C::Step, C::Status>>,
        failure: Option<&Failure>,
        state: &mut ResourceState,
    ) -> Result<Option<Duration>, Failure> {
        let mut report = Report::new(plan, failure, C::CONDITIONS)?;
        self.gauges.set(&object.meta.key, &report.health, report.gauges.take());
        // An edit of the spec in the meantime does not make this status wrong for the generation that it names.
        let Some(latest) = self.resources.get(&object.meta.key).filter(|it| it.meta.uid == object.meta.uid) else {
            return Ok(None);
        };
        let update = report.update(&latest, object.meta.generation, Utc::now())?;
        let pause = state.status_written.and_then(|at| PROGRESS_INTERVAL.checked_sub(at.elapsed()));
        match update.difference {
            Difference::None => return Ok(None),
            Difference::Progress if pause.is_some() => return Ok(pause),
            Difference::Progress | Difference::State => {}
        }
        match self.resources.patch_status(&object.meta.key, &update.patch).await {
            Ok(written) => self.requeue_after_status_write(&written),
            Err(error) if error.code() == Some(404) => return Ok(None),
            Err(error) => return Err(error.into()),
        }
        state.status_written = Some(Instant::now());
        for event in update.events {
            context.publish(event).await;
        }
        Ok(None)
    }

    /// The response to our write and its watch event can arrive in either order. The result must be the same.
    fn requeue_after_status_write(&self, written: &Object) {
        if C::PLANS_FROM_STATUS {
            self.queue.add(written.meta.key.clone(), Trigger::Status);
        } else if self.is_latest(written) {
            self.queue.cancel_trigger(&written.meta.key, Trigger::Status);
        }
    }

    fn is_latest(&self, object: &Object) -> bool {
        self.resources.get(&object.meta.key).is_some_and(|it| it.meta.resource_version == object.meta.resource_version)
    }

    fn forget(&self, key: &Key) {
        self.gauges.remove(key);
        self.states.lock().remove(key);
        self.controller.forget(key);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn ready_waits_for_unfinished_work_but_not_for_ever() {
        let mut state = ResourceState::default();
        let requeues = [true, false, true, true, true, true].map(|is_premature| state.defers_status(is_premature));
        assert_eq!(requeues, [true, false, true, true, true, false]);
    }
}
