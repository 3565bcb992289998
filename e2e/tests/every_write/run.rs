//! One run of a story: its operator, its faults, and the comparison after each operation.

use std::collections::BTreeSet;
use std::ops::Deref;
use std::sync::Arc;
use std::time::{Duration, Instant};

use e2e::control_plane::{self, Process, Proxy, Request};
use e2e::{EndState, Namespace, Operator, gateway_api};
use parking_lot::Mutex;
use serde_json::Value;
use tokio::sync::{Notify, OnceCell};
use tokio::time::sleep;

use crate::fault::Fault;
use crate::played::Played;
use crate::state::Snapshot;
use crate::story::{Place, Story};

/// Longer than an operator puts off a status that only shows progress.
const SETTLED_AFTER: Duration = Duration::from_millis(1500);
/// A state that is the expected one needs less. If it does not last, the next operation's shows that.
const CONFIRMED_AFTER: Duration = Duration::from_millis(300);

pub(crate) struct Case<'a> {
    pub(crate) story: &'a Story,
    pub(crate) fault: Fault,
    pub(crate) lag: Duration,
    /// The outcome of the run without faults, unless this is that run.
    pub(crate) reference: Option<Arc<Outcome>>,
}

#[derive(Default)]
pub(crate) struct Outcome {
    pub(crate) operations: Vec<Operation>,
    /// The resources whose watches reported anything.
    pub(crate) watched: BTreeSet<String>,
    /// How many writes met a fault.
    pub(crate) hits: usize,
}

pub(crate) struct Operation {
    /// How many of its requests changed something.
    pub(crate) writes: usize,
    state: EndState,
}

/// A story's namespace.
pub(crate) struct Run {
    namespace: Namespace,
    kinds: &'static [&'static str],
    exceptions: Vec<&'static str>,
    patience: Duration,
    fault: Fault,
    lag: Duration,
    reference: Option<Arc<Outcome>>,
    proxy: Arc<Proxy>,
    played: Option<Played>,
    objects: Mutex<Vec<Value>>,
    operations: Mutex<Vec<Operation>>,
    differences: Mutex<Vec<String>>,
    /// No later operation has as many writes as the fault needs.
    spent: Notify,
}

impl Deref for Run {
    type Target = Namespace;

    fn deref(&self) -> &Namespace {
        &self.namespace
    }
}

impl Case<'_> {
    pub(crate) async fn play(&self) -> Outcome {
        let (namespace, mut operator, played, seconds) = self.start().await;
        let run = Run {
            namespace: namespace.within(seconds),
            kinds: self.story.kinds(),
            exceptions: self.story.exceptions.iter().flat_map(|exception| exception.paths).copied().collect(),
            patience: Duration::from_secs(seconds),
            fault: self.fault.clone(),
            lag: self.lag,
            reference: self.reference.clone(),
            proxy: operator.proxy().clone(),
            played,
            objects: Mutex::default(),
            operations: Mutex::default(),
            differences: Mutex::default(),
            spent: Notify::new(),
        };
        // The operator's first lists would hide what a stale watch is to keep from it.
        run.rest(CONFIRMED_AFTER, Instant::now() + run.patience).await;
        tokio::select! {
            () = (self.story.play)(&run) => {}
            () = run.spent.notified() => {}
            () = operator.kill_at_withheld_answers() => {}
        }
        let differences = run.differences.lock().join("\n");
        assert!(differences.is_empty(), "{differences}");
        let hits = run.proxy.sabotaged();
        let must_hit = self.fault == Fault::LoseAndLag || Fault::BLANKET.contains(&self.fault);
        assert!(hits > 0 || !must_hit, "no write met the fault");
        Outcome { operations: std::mem::take(&mut run.operations.lock()), watched: run.proxy.watched(), hits }
    }

    /// The last value is how many seconds an operation may take.
    async fn start(&self) -> (Namespace, Process, Option<Played>, u64) {
        static GATEWAY_API: OnceCell<()> = OnceCell::const_new();
        match self.story.place {
            Place::ControlPlane => {
                let namespace = control_plane::namespace().await;
                GATEWAY_API.get_or_init(async || namespace.cluster().install_crds(&gateway_api::crds()).await).await;
                let launch = match namespace.operator(self.story.operator) {
                    launch if self.story.operator == Operator::WebApp => launch.arg("--restart-on-config-change"),
                    launch => launch,
                };
                let played = Played::start(&namespace);
                (namespace, launch.spawn(), Some(played), 240)
            }
            Place::Kind => {
                let namespace = Namespace::on_kind_in_one_turn().await;
                let operator = namespace.database_operator_on_host().await.spawn();
                (namespace, operator, None, 420)
            }
        }
    }
}

impl Run {
    /// Lets the fault happen while `act` changes something and waits for the result. Then the namespace must come to
    /// rest in the state that it had at this point without faults.
    pub(crate) async fn operation(&self, name: &str, act: impl Future<Output = ()>) {
        let _name = NameOnPanic(name);
        let (nth, first) = (self.operations.lock().len(), self.proxy.requests().len());
        let rest = self.reference.as_ref().map(|reference| &reference.operations[nth..]);
        let is_last = rest.is_some_and(|rest| rest[1..].iter().all(|it| it.writes < self.fault.needs_writes()));

        self.fault.arm(&self.proxy, self.lag);
        act.await;
        let expected = rest.map(|rest| &rest[0].state);
        let quiet = if expected.is_none() || is_last { SETTLED_AFTER } else { CONFIRMED_AFTER };
        let (objects, state) = self.settle(first, quiet, expected).await;
        self.proxy.sabotage(None);
        if let Some(diff) = expected.and_then(|expected| state.diff(expected)) {
            let describe = |write: &Request| format!("\n  {} {}", write.method, write.path);
            let writes: String = self.changes(first).iter().take(40).map(describe).collect();
            self.differences
                .lock()
                .push(format!("the state after '{name}' differs:\n{diff}\nits writes were:{writes}"));
        }

        *self.objects.lock() = objects;
        self.operations.lock().push(Operation { writes: self.changes(first).len(), state });
        if is_last {
            self.spent.notify_one();
            std::future::pending::<()>().await;
        }
    }

    /// Waits until the namespace rests in the expected state, or has long rested in another.
    async fn settle(&self, first: usize, quiet: Duration, expected: Option<&EndState>) -> (Vec<Value>, EndState) {
        let (started, deadline) = (Instant::now(), Instant::now() + self.patience);
        // The watches may not yet have reported what the operation did last.
        sleep(quiet).await;
        loop {
            self.rest(quiet, deadline).await;
            let (at, objects) = (Instant::now(), self.namespace.objects(self.kinds).await);
            let is_still = at.elapsed() + quiet <= self.proxy.quiet_for();
            let pods = self.played.as_ref().map(Played::pod_names).unwrap_or_default();
            let snapshot = Snapshot {
                objects: &objects,
                before: &self.objects.lock().clone(),
                changes: &self.changes(first),
                pods,
            };
            let state = snapshot.end_state(self.name()).without(&self.exceptions);
            let is_expected = expected.is_none_or(|expected| state == *expected);
            let is_stuck =
                self.proxy.quiet_for().min(started.elapsed()) > self.patience / 8 || Instant::now() > deadline;
            if is_still && (is_expected || is_stuck) {
                return (objects, state);
            }
            sleep(if is_expected { quiet } else { Duration::from_secs(1) }).await;
        }
    }

    async fn rest(&self, quiet: Duration, deadline: Instant) {
        while self.proxy.quiet_for() < quiet {
            assert!(Instant::now() < deadline, "the operator does not come to rest");
            sleep(Duration::from_millis(50)).await;
        }
    }

    fn changes(&self, first: usize) -> Vec<Request> {
        self.proxy.requests().into_iter().skip(first).filter(|request| request.changed).collect()
    }
}

struct NameOnPanic<'a>(&'a str);

impl Drop for NameOnPanic<'_> {
    fn drop(&mut self) {
        if std::thread::panicking() {
            eprintln!("---- in the operation {}", self.0);
        }
    }
}
