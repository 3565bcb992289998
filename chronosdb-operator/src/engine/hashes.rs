//! Finds out whether members hold the same data.

use futures::future::try_join_all;

use super::admin::{Admin, Hash};

/// Stands for each member's newest revision.
const NEWEST: i64 = 0;

/// `None` if that cannot be told now. All members must have reached `revision`.
pub async fn agree(members: &[Admin], revision: i64) -> Option<bool> {
    compare(revision, |at| async move {
        try_join_all(members.iter().cloned().map(|mut member| async move { member.hash(at).await })).await.ok()
    })
    .await
}

/// A busy database can be compared only at a fixed revision. An idle one may have been compacted at that very revision,
/// and then a member that has not restarted since answers from a cache that dates from before.
async fn compare<F: Future<Output = Option<Vec<Hash>>>>(revision: i64, hashes_at: impl Fn(i64) -> F) -> Option<bool> {
    for at in [revision, NEWEST] {
        if let Some(verdict) = hashes_at(at).await.and_then(|hashes| verdict(&hashes)) {
            return Some(verdict);
        }
    }
    None
}

fn verdict(hashes: &[Hash]) -> Option<bool> {
    let first = hashes.first()?;
    let is_comparable = hashes.iter().all(|hash| (hash.revision, hash.compacted) == (first.revision, first.compacted));
    is_comparable.then(|| hashes.iter().all(|hash| hash.sum == first.sum))
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The answers of two members, each as its revision, its last compaction and its sum.
    async fn compared(fixed: [(i64, i64, u32); 2], newest: [(i64, i64, u32); 2]) -> Option<bool> {
        let hash = |(revision, compacted, sum)| Hash { revision, compacted, sum };
        compare(4, |at| std::future::ready(Some(if at == NEWEST { newest } else { fixed }.map(hash).into()))).await
    }

    #[tokio::test]
    async fn a_busy_database_is_compared_at_one_revision() {
        let moving = [(5, 2, 8), (6, 2, 9)];
        assert_eq!(compared([(4, 2, 7), (4, 2, 7)], moving).await, Some(true));
        assert_eq!(compared([(4, 2, 7), (4, 2, 1)], moving).await, Some(false));
        assert_eq!(compared([(4, 2, 7), (4, 3, 1)], moving).await, None);
    }

    #[tokio::test]
    async fn an_idle_database_that_was_compacted_between_two_restarts_is_compared_too() {
        assert_eq!(compared([(4, -1, 1), (4, 4, 7)], [(4, 4, 7), (4, 4, 7)]).await, Some(true));
    }
}
