//! The trait that every operator implements: observe, plan, act. operator-core then writes the status and Events.

use std::time::Duration;

use serde::{Serialize, de::DeserializeOwned};

use crate::{Child, Condition, Context, Event, Failure, Gauge, Health, Key, Time};

/// Reconciles the resources of one kind.
///
/// Each reconcile observes, plans, applies the plan's children and takes its steps. If that wrote anything, it
/// observes and plans once more, so that the status it reports is never older than its own writes.
pub trait Controller: Send + Sync + 'static {
    type Resource: kube::Resource<DynamicType = ()> + DeserializeOwned + Send + Sync;
    /// A plain value that holds all that the plan needs to know.
    type Observed: Send;
    /// An action other than applying a child.
    type Step: Send;
    /// The status, without `observedGeneration` and `conditions`.
    type Status: Serialize + Send;

    /// The `controller` label of the generic metrics, and the prefix of this controller's own.
    const NAME: &'static str;
    /// How many resources are reconciled at once, unless `--concurrency` says otherwise.
    const CONCURRENCY: usize = 32;
    /// The condition types that plans may return. If a plan leaves one of these out, it is removed from the status.
    /// Conditions of other types are kept.
    const CONDITIONS: &'static [&'static str] = &[];
    /// Whether the plan reads the stored status. If so, each status write triggers another reconcile.
    const PLANS_FROM_STATUS: bool = true;

    fn observe(&self, resource: &Self::Resource) -> impl Future<Output = Result<Self::Observed, Failure>> + Send;

    /// Decides. It has no client and no clock, and changes nothing.
    fn plan(&self, resource: &Self::Resource, observed: &Self::Observed, now: Time) -> Plan<Self::Step, Self::Status>;

    /// Takes one step. The next observation must show its effect, or it is taken again.
    fn act(
        &self,
        resource: &Self::Resource,
        step: Self::Step,
        context: &Context<'_>,
    ) -> impl Future<Output = Result<(), Failure>> + Send;

    /// Drops in-memory state about a resource, because it is gone or this replica is no longer the leader.
    fn forget(&self, _resource: &Key) {}
}

/// What should be, what to do next, and what to tell the user.
#[derive(Debug)]
#[non_exhaustive]
pub struct Plan<Step, Status> {
    /// All children that should exist. Those of earlier plans that are not listed are deleted. `None` changes nothing.
    pub children: Option<Vec<Child>>,
    /// Taken in order, after the children were applied, until one fails.
    pub steps: Vec<Step>,
    pub status: Status,
    pub health: Health,
    pub conditions: Vec<Condition>,
    /// The names of the `conditions` that could not be determined. Their status is `Unknown`.
    pub unknown: Vec<&'static str>,
    /// Published only when the status changes, so derive them from the difference to the stored status.
    pub events: Vec<Event>,
    pub gauges: Vec<Gauge>,
    /// When to reconcile again even if no watched object changes, like controller-runtime's `RequeueAfter`.
    pub wake: Option<Duration>,
    /// How long to collect changes before the next reconcile, for a resource that is expensive to plan.
    pub rest: Duration,
}

impl<Step, Status> Plan<Step, Status> {
    /// A plan that only reports.
    pub fn new(status: Status, health: Health) -> Self {
        let (steps, conditions, unknown, events, gauges, rest) = Default::default();
        Self { children: None, steps, status, health, conditions, unknown, events, gauges, wake: None, rest }
    }

    pub fn with_children(self, children: Vec<Child>) -> Self {
        Self { children: Some(children), ..self }
    }

    /// Reconciles again after `delay` at the latest.
    pub fn wake_within(&mut self, delay: Duration) {
        self.wake = Some(self.wake.map_or(delay, |wake| wake.min(delay)));
    }
}
