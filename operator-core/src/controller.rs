//! The one shape of every operator: observe, plan, act. Reporting is done for it.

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
    /// The status, less `observedGeneration` and `conditions`.
    type Status: Serialize + Send;

    /// The `controller` label of the generic metrics, and the prefix of this controller's own.
    const NAME: &'static str;
    /// How many resources are reconciled at once, unless `--concurrency` says otherwise.
    const CONCURRENCY: usize = 32;
    /// The conditions that plans may return. One that a plan leaves out is removed; those of others are kept.
    const CONDITIONS: &'static [&'static str] = &[];
    /// Whether a plan goes on from the stored status, so that each write of it needs another reconcile.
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

    /// Drops what is held in memory for a resource that is gone, or that another replica looks after from now on.
    fn forget(&self, _resource: &Key) {}
}

/// What should be, what to do next, and what to tell the user.
#[derive(Debug)]
#[non_exhaustive]
pub struct Plan<Step, Status> {
    /// All children that should exist: others that an earlier plan named are deleted. `None` leaves all as they are.
    pub children: Option<Vec<Child>>,
    /// Taken in order, after the children were applied, until one fails.
    pub steps: Vec<Step>,
    pub status: Status,
    pub health: Health,
    pub conditions: Vec<Condition>,
    /// The names of the `conditions` that could not be found out. Their status is `Unknown`.
    pub unknown: Vec<&'static str>,
    /// Published only along with a change of status, so derive them from the difference to the old one.
    pub events: Vec<Event>,
    pub gauges: Vec<Gauge>,
    /// When to look again although nothing that is watched has changed.
    pub wake: Option<Duration>,
    /// How long changes may gather before the next look, for a resource that is costly to plan.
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

    /// Looks again after `delay` at the latest.
    pub fn wake_within(&mut self, delay: Duration) {
        self.wake = Some(self.wake.map_or(delay, |wake| wake.min(delay)));
    }
}
