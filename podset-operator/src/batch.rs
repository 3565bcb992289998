//! Sends many writes in parallel, with a slow start like the ReplicaSet controller's.

use std::{
    sync::atomic::{AtomicBool, Ordering},
    time::{Duration, Instant},
};

use futures::{StreamExt, stream};
use operator_core::Failure;
use tokio::sync::Semaphore;

/// The most writes that one set has in flight.
const MAX_IN_FLIGHT: usize = 32;
/// Each set may always have one write in flight. All sets share this many more, since each takes a connection.
const SHARED_PERMITS: usize = 31;
/// No write starts after this long, so that a changed spec is noticed and the status shows progress.
const TIME_LIMIT: Duration = Duration::from_secs(2);

pub(crate) struct BatchWriter(Semaphore);

impl Default for BatchWriter {
    fn default() -> Self {
        Self(Semaphore::new(SHARED_PERMITS))
    }
}

impl BatchWriter {
    /// Writes in batches that double in size, starting at `first`. Once they reach the limit, the rest is streamed.
    ///
    /// No write starts after one has failed. The failure is returned only if no write succeeded. Otherwise the next
    /// plan reports the progress, and runs into the failure again if it persists.
    pub(crate) async fn run<'a, T: Sync, F: Future<Output = Result<(), Failure>> + Send>(
        &self,
        mut items: &'a [T],
        first: usize,
        write: impl Fn(&'a T) -> F + Sync,
    ) -> Result<(), Failure> {
        let (started, failed) = (Instant::now(), AtomicBool::new(false));
        let may_continue = || !failed.load(Ordering::Relaxed) && started.elapsed() < TIME_LIMIT;
        let (mut size, mut failure, mut progressed) = (first, None, false);
        while !items.is_empty() && may_continue() {
            let batch;
            (batch, items) = items.split_at(if size < MAX_IN_FLIGHT { size.min(items.len()) } else { items.len() });
            // A set takes only the permits that are free, so one whose writes hang blocks no other.
            let share = (batch.len().min(MAX_IN_FLIGHT) - 1).min(self.0.available_permits());
            let _share = self.0.try_acquire_many(share as u32);
            let writes = (0..batch.len()).take_while(|_| may_continue()).map(|index| write(&batch[index]));
            let mut results = stream::iter(writes).buffer_unordered(1 + share);
            while let Some(result) = results.next().await {
                progressed |= result.is_ok();
                failure = failure.or(result.err());
                failed.store(failure.is_some(), Ordering::Relaxed);
            }
            size *= 2;
        }
        failure.filter(|_| !progressed).map_or(Ok(()), Err)
    }
}

/// The first batch size for writes that are likely to all fail for the same reason, such as creates.
pub(crate) const SLOW_START: usize = 1;
pub(crate) const FULL_SPEED: usize = MAX_IN_FLIGHT;

#[cfg(test)]
mod tests {
    use parking_lot::Mutex;

    use super::*;

    /// How many writes were under way as each began, and the result.
    async fn write_all(count: usize, accepted: usize) -> (Vec<usize>, Result<(), Failure>) {
        let (items, in_flight, running) = (Vec::from_iter(0..count), Mutex::new(Vec::new()), Mutex::new(0));
        let write = async |item: &usize| {
            *running.lock() += 1;
            in_flight.lock().push(*running.lock());
            tokio::task::yield_now().await;
            *running.lock() -= 1;
            if *item < accepted { Ok(()) } else { Err(Failure::stalled("Forbidden", "quota")) }
        };
        let result = BatchWriter::default().run(&items, SLOW_START, &write).await;
        (in_flight.into_inner(), result)
    }

    #[tokio::test]
    async fn batches_double_up_to_the_limit() {
        let (in_flight, result) = write_all(200, 200).await;
        assert_eq!(in_flight[..7], [1, 1, 2, 1, 2, 3, 4]);
        assert_eq!((in_flight.len(), in_flight.iter().max(), result), (200, Some(&MAX_IN_FLIGHT), Ok(())));
    }

    #[tokio::test]
    async fn a_refusal_of_the_first_write_costs_no_second() {
        let (in_flight, result) = write_all(200, 0).await;
        assert_eq!((in_flight.len(), result.is_err()), (1, true));
    }

    #[tokio::test]
    async fn the_batch_that_fails_is_the_last() {
        assert_eq!(write_all(200, 4).await.0.len(), 7);
    }
}
