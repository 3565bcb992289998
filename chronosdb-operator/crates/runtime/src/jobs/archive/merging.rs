//! Merges the small segments that the archiver writes every few seconds, so that a day is hundreds of files and not tens
//! of thousands. It works from the changes that it has kept in memory, and so only on what this process has stored.

use std::time::Duration;

use anyhow::{Result, anyhow};
use chronosdb_storage::archive::{
    files::RunFiles,
    segment::{Segment, Span},
};
use object_store::path::Path;
use tokio::time::Instant;

use super::pending::Flush;

const MOST_PARTS: usize = 30;
const MOST_BYTES: usize = 4 << 20;
/// A listing is not atomic. One that began before the merged segment was written must still find its parts.
const KEEP_PARTS_FOR: Duration = Duration::from_mins(1);
const RETRY_AFTER: Duration = Duration::from_mins(10);

#[derive(Default)]
pub(super) struct Merger {
    open: Option<Parts>,
    /// The parts of merged segments, each with the time at which it may be deleted.
    merged: Vec<(Instant, Path)>,
    /// The last try to delete parts has failed, so merging would only double them.
    cannot_delete: bool,
}

struct Parts {
    files: RunFiles,
    whole: Segment,
    spans: Vec<Span>,
    bytes: usize,
}

impl Merger {
    /// Call it for each flush once it is stored, as `span`. A failure here loses nothing, and is only logged.
    pub(super) async fn add(&mut self, files: &RunFiles, flush: &Flush, span: Option<Span>) {
        let is_small = flush.bytes < MOST_BYTES / 2;
        let ends =
            |parts: &mut Parts| parts.files.run != files.run || parts.bytes + flush.bytes > MOST_BYTES || !is_small;
        if let Some(parts) = self.open.take_if(ends) {
            self.merge(parts).await;
        }
        if let Some(span) = span.filter(|_| is_small && !self.cannot_delete) {
            let whole = Segment { incarnation: flush.segment.incarnation.clone(), changes: Vec::new() };
            let parts = self.open.get_or_insert(Parts { files: files.clone(), whole, spans: Vec::new(), bytes: 0 });
            parts.whole.changes.extend_from_slice(&flush.segment.changes);
            parts.spans.push(span);
            (parts.files, parts.bytes) = (files.clone(), parts.bytes + flush.bytes);
        }
        if let Some(parts) = self.open.take_if(|parts| parts.spans.len() >= MOST_PARTS) {
            self.merge(parts).await;
        }
        let is_due = |(at, _): &mut (Instant, Path)| *at <= Instant::now();
        let due: Vec<_> = self.merged.extract_if(.., is_due).map(|(_, path)| path).collect();
        if due.is_empty() {
            return;
        }
        let deleted = files.store.delete(due.clone()).await;
        self.cannot_delete = deleted.is_err();
        if let Err(error) = deleted {
            tracing::warn!("segments are not merged while they cannot be deleted: {error:#}");
            self.merged.extend(due.into_iter().map(|path| (Instant::now() + RETRY_AFTER, path)));
        }
    }

    async fn merge(&mut self, Parts { files, whole, spans, .. }: Parts) {
        let [first, _, ..] = spans[..] else { return };
        let write = async {
            if files.store.lock(&files.segment_path(first)).await?.is_none()
                && let Some(span) = files.write_segment(&whole).await?
            {
                let read = files.read_segment(span).await;
                if !read.as_ref().is_ok_and(|read| *read == whole) {
                    // A restore would prefer it to the parts.
                    files.store.delete(vec![files.segment_path(span)]).await?;
                    return read.and(Err(anyhow!("it does not read back as it was written")));
                }
                let due = Instant::now() + KEEP_PARTS_FOR;
                self.merged.extend(spans.iter().map(|part| (due, files.segment_path(*part))));
            }
            Result::<()>::Ok(())
        };
        if let Err(error) = write.await {
            tracing::warn!("cannot merge segments: {error:#}");
        }
    }
}

#[cfg(test)]
mod tests {
    use chronosdb_etcd::change::{Change, Operation};
    use chronosdb_storage::{
        archive::head::Checkpoint,
        fixtures::{TestStore, at},
    };

    use super::{super::pending::*, *};

    struct Archiver {
        store: TestStore,
        pending: Pending,
        merger: Merger,
    }

    impl Archiver {
        async fn new() -> Self {
            let pending = Pending::after(Position::first(&TestStore::run().incarnation, Checkpoint::default()));
            Self { store: TestStore::with(&[], &[]).await, pending, merger: Merger::default() }
        }

        fn files(&self) -> RunFiles {
            RunFiles::new(&self.store.store(), &TestStore::database(), &self.pending.position().run)
        }

        fn let_pass(&mut self, time: Duration) {
            self.merger.merged.iter_mut().for_each(|(due, _)| *due -= time);
        }

        /// Where the segment of these revisions is on the volume.
        fn file(&self, first: i64, last: i64) -> std::path::PathBuf {
            let path = self.files().segment_path(Span { first, last, seen: last, key: None });
            self.store.0.path().join(path.as_ref())
        }

        /// Stores small segments, and then a large one, which ends their group.
        async fn store_group(&mut self, small: std::ops::Range<i64>) {
            for revision in small.clone() {
                self.store(revision, 10).await;
            }
            self.store(small.end, MOST_BYTES / 2).await;
        }

        async fn store(&mut self, revision: i64, bytes: usize) {
            let put = Operation { key: b"k".into(), value: Some(vec![1; bytes]), ..Operation::default() };
            self.pending.add(Change { revision, not_before: 0, seen: revision, operations: vec![put] });
            let (flush, files) = (self.pending.take().unwrap(), self.files());
            self.merger.add(&files, &flush, flush.store(&files).await.unwrap()).await;
        }
    }

    #[tokio::test]
    async fn small_segments_are_merged_and_their_parts_go_a_minute_later() {
        let mut archiver = Archiver::new().await;
        for revision in 1..=31 {
            archiver.store(revision, 10).await;
        }
        assert_eq!(archiver.store.segments().await.len(), 32);
        archiver.let_pass(KEEP_PARTS_FOR);
        archiver.store(32, 10).await;
        assert_eq!(archiver.store.segments().await, [(1, 30), (31, 31), (32, 32)]);
        let whole = archiver.files().read_segment(Span { first: 1, last: 30, seen: 30, key: None }).await.unwrap();
        assert!(whole.changes.iter().map(|change| change.seen).eq(1..=30));
    }

    #[tokio::test]
    async fn a_large_segment_stays_as_it_is() {
        let mut archiver = Archiver::new().await;
        for (revision, bytes) in [(1, 10), (2, 10), (3, 3 << 20), (4, 10)] {
            archiver.store(revision, bytes).await;
        }
        archiver.let_pass(KEEP_PARTS_FOR);
        archiver.store(5, 10).await;
        assert_eq!(archiver.store.segments().await, [(1, 2), (3, 3), (4, 4), (5, 5)]);
    }

    #[tokio::test]
    async fn a_single_small_segment_is_not_deleted_as_its_own_part() {
        let mut archiver = Archiver::new().await;
        archiver.store_group(1..2).await;
        archiver.let_pass(KEEP_PARTS_FOR);
        archiver.store(3, 10).await;
        assert_eq!(archiver.store.segments().await, [(1, 1), (2, 2), (3, 3)]);
    }

    #[tokio::test]
    async fn a_merged_segment_ends_before_it_would_be_too_large() {
        let mut archiver = Archiver::new().await;
        for revision in 1..=4 {
            archiver.store(revision, MOST_BYTES / 4).await;
        }
        assert_eq!(archiver.store.segments().await, [(1, 1), (1, 3), (2, 2), (3, 3), (4, 4)]);
    }

    #[tokio::test]
    async fn segments_of_two_runs_are_not_merged() {
        let mut archiver = Archiver::new().await;
        archiver.store(1, 10).await;
        archiver.store(2, 10).await;
        let start = WatchStart::AfterBreak(Checkpoint { revision: 2, time: at(9) }, "compacted".into());
        archiver.pending = Pending::after(start.apply(Some(archiver.pending.position())).unwrap());
        archiver.store_group(3..5).await;
        assert!(archiver.file(3, 4).exists());
        archiver.let_pass(KEEP_PARTS_FOR);
        archiver.store(6, 10).await;
        assert_eq!(archiver.store.segments().await, [(1, 2)]);
    }

    #[tokio::test]
    async fn parts_stay_if_the_merged_segment_cannot_be_written() {
        let mut archiver = Archiver::new().await;
        std::fs::create_dir_all(archiver.file(1, 2).join("in-the-way")).unwrap();
        archiver.store_group(1..3).await;
        archiver.let_pass(KEEP_PARTS_FOR);
        archiver.store(4, 10).await;
        assert_eq!(archiver.store.segments().await, [(1, 1), (2, 2), (3, 3), (4, 4)]);
    }

    #[tokio::test]
    async fn a_merged_segment_that_does_not_read_back_is_deleted_and_its_parts_stay() {
        let mut archiver = Archiver::new().await;
        archiver.store(1, 10).await;
        archiver.store(2, 10).await;
        archiver.merger.open.as_mut().unwrap().whole.incarnation = "2-bbbbbb".into();
        archiver.store(3, MOST_BYTES / 2).await;
        archiver.let_pass(KEEP_PARTS_FOR);
        archiver.store(4, 10).await;
        assert_eq!(archiver.store.segments().await, [(1, 1), (2, 2), (3, 3), (4, 4)]);
    }

    #[tokio::test]
    async fn merging_pauses_while_parts_cannot_be_deleted_and_then_goes_on() {
        let mut archiver = Archiver::new().await;
        archiver.store_group(1..3).await;
        std::fs::remove_file(archiver.file(1, 1)).unwrap();
        std::fs::create_dir(archiver.file(1, 1)).unwrap();
        archiver.let_pass(KEEP_PARTS_FOR);
        archiver.store(4, MOST_BYTES / 2).await;
        archiver.store_group(5..7).await;
        assert!(!archiver.file(5, 6).exists());

        std::fs::remove_dir(archiver.file(1, 1)).unwrap();
        archiver.let_pass(RETRY_AFTER);
        archiver.store(8, MOST_BYTES / 2).await;
        archiver.store_group(9..11).await;
        assert!(archiver.file(9, 10).exists() && !archiver.file(2, 2).exists());
    }
}
