//! Waiting for conditions, with a deadline.

use std::time::{Duration, Instant};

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
pub(crate) struct Poll {
    deadline: Instant,
    pause: Duration,
}

impl Poll {
    pub(crate) fn new(seconds: u64) -> Self {
        Self { deadline: Instant::now() + Duration::from_secs(seconds), pause: Duration::from_millis(20) }
    }

    pub(crate) async fn again(&mut self) -> bool {
        let in_time = Instant::now() < self.deadline;
        tokio::time::sleep(self.pause).await;
        self.pause = self.pause.mul_f32(1.3).min(Duration::from_millis(400));
        in_time
    }
}
