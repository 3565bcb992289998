//! Waiting for conditions, with a deadline.

use std::time::{Duration, Instant};

use serde_json::Value;

use crate::{Namespace, Object};

/// Polls until `check` returns something. After `seconds` it panics: "timed out waiting for `what`".
pub async fn eventually<T, F: Future<Output = Option<T>>>(what: &str, seconds: u64, mut check: impl FnMut() -> F) -> T {
    let mut poll = Poll::new(seconds);
    loop {
        if let Some(found) = check().await {
            return found;
        }
        assert!(poll.again().await, "timed out after {seconds} s waiting for {what}");
    }
}

/// Asks often at first, and seldom once it is clear that the wait is long.
struct Poll {
    deadline: Instant,
    pause: Duration,
}

impl Poll {
    fn new(seconds: u64) -> Self {
        Self { deadline: Instant::now() + Duration::from_secs(seconds), pause: Duration::from_millis(20) }
    }

    async fn again(&mut self) -> bool {
        let in_time = Instant::now() < self.deadline;
        tokio::time::sleep(self.pause).await;
        self.pause = self.pause.mul_f32(1.3).min(Duration::from_millis(400));
        in_time
    }
}

impl Namespace {
    /// This namespace, with another deadline for its waits.
    pub fn within(&self, seconds: u64) -> Self {
        let mut namespace = self.clone();
        namespace.patience = seconds;
        namespace
    }

    /// Waits until the object exists and passes `check`.
    pub async fn wait(&self, kind: &str, name: &str, what: &str, mut check: impl FnMut(&Value) -> bool) -> Value {
        let mut poll = Poll::new(self.patience);
        loop {
            let last = match self.find(kind, name).await {
                Some(object) if check(&object) => return object,
                Some(object) => format!("its status is {:#}", object["status"]),
                None => "it does not exist".into(),
            };
            assert!(
                poll.again().await,
                "timed out after {} s waiting for {kind} {name}: {what}; {last}",
                self.patience
            );
        }
    }

    /// Waits until the object is `Ready` at its present generation.
    pub async fn wait_ready(&self, kind: &str, name: &str) -> Value {
        self.wait(kind, name, "Ready", |object| object.is_observed() && object.is("Ready")).await
    }

    /// Waits until a condition has this status at the present generation, and returns the condition.
    pub async fn wait_condition(&self, kind: &str, name: &str, type_: &str, status: &str) -> Value {
        let holds = |object: &Value| {
            object.is_observed() && object.condition(type_).is_some_and(|condition| condition["status"] == status)
        };
        let object = self.wait(kind, name, &format!("{type_}={status}"), holds).await;
        object.condition(type_).cloned().unwrap_or_default()
    }

    pub async fn wait_gone(&self, kind: &str, name: &str) {
        let gone = async || self.find(kind, name).await.is_none().then_some(());
        eventually(&format!("{kind} {name} to be gone"), self.patience, gone).await;
    }

    /// Waits until the objects that match a label selector pass `check`.
    pub async fn wait_list(
        &self,
        kind: &str,
        selector: &str,
        what: &str,
        mut check: impl FnMut(&[Value]) -> bool,
    ) -> Vec<Value> {
        let mut poll = Poll::new(self.patience);
        loop {
            let items = self.list(kind, selector).await;
            if check(&items) {
                return items;
            }
            let names: Vec<_> = items.iter().map(Object::name).take(20).collect();
            assert!(poll.again().await, "timed out after {} s waiting for {kind}s: {what}; {names:?}", self.patience);
        }
    }
}
