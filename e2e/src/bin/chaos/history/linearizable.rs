//! Has Porcupine search for one order of the requests that explains all their answers, and agrees with their times.

use std::time::Duration;

use porcupine_rs::{CheckResult, Model, Operation};

use super::{Answer, Request, State, Time};

const SEARCH_LIMIT: Duration = Duration::from_mins(5);

/// A request that took effect between two times.
pub(super) struct Served {
    pub(super) between: (Time, Time),
    pub(super) request: Request,
    pub(super) answer: Answer,
}

#[derive(Clone, Debug)]
struct Etcd;

#[derive(Clone, Debug)]
enum Step {
    /// The first step, since a model cannot be given its initial state.
    Begin(State),
    Serve(Request, Answer),
}

impl Model for Etcd {
    type State = State;
    type Op = Step;
    type Metadata = ();

    fn init() -> State {
        State::default()
    }

    fn step(state: &State, step: &Step) -> (bool, State) {
        match step {
            Step::Begin(first) => (true, first.clone()),
            Step::Serve(request, answer) => {
                let mut next = state.clone();
                (next.serve(request) == *answer, next.hot())
            }
        }
    }
}

pub(super) fn check(first: &State, served: Vec<Served>) -> Result<(), String> {
    let operation =
        |call_time, return_time, op| Operation::<Etcd> { client_id: None, call_time, return_time, op, metadata: None };
    let micros = |time: Time| i64::try_from(time.as_micros()).expect("a run of less than an age");
    let steps = served.into_iter().map(|Served { between, request, answer }| {
        operation(micros(between.0), micros(between.1), Step::Serve(request, answer))
    });
    let history: Vec<_> = [operation(-2, -1, Step::Begin(first.hot()))].into_iter().chain(steps).collect();
    match porcupine_rs::check_operations_timeout(&history, SEARCH_LIMIT) {
        CheckResult::Ok => Ok(()),
        CheckResult::Illegal => Err("the answers are not linearizable".into()),
        CheckResult::Unknown => Err(format!("the search for an order of the requests took over {SEARCH_LIMIT:?}")),
    }
}
