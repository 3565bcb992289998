//! Finds out whether members hold the same data.

use futures::future::try_join_all;

use crate::admin::{Admin, KvHash};

/// Stands for each member's newest revision.
const NEWEST: i64 = 0;

/// One hash for each member, equal for those that hold the same data. `None` if they cannot be compared now.
///
/// All members must have reached `revision`. Pass `None` when the database accepts no writes: each member is then
/// hashed at its newest revision, and different revisions count as different data.
pub async fn of(members: &[Admin], revision: Option<i64>) -> Option<Vec<KvHash>> {
    let hashes_at = |at| async move {
        try_join_all(members.iter().cloned().map(|mut member| async move { member.hash(at).await })).await.ok()
    };
    match revision {
        Some(revision) => comparable(revision, hashes_at).await,
        None => hashes_at(NEWEST).await,
    }
}

/// A busy database can be compared only at a fixed revision. An idle one may have been compacted at exactly that
/// revision. A member that has not restarted since then returns a cached hash from before the compaction, so the newest
/// revision is tried next.
async fn comparable<F>(revision: i64, hashes_at: impl Fn(i64) -> F) -> Option<Vec<KvHash>>
where
    F: Future<Output = Option<Vec<KvHash>>>,
{
    let are_alike = |hashes: &Vec<KvHash>| {
        hashes.array_windows().all(|[one, next]| (one.revision, one.compacted) == (next.revision, next.compacted))
    };
    for at in [revision, NEWEST] {
        if let Some(hashes) = hashes_at(at).await.filter(are_alike) {
            return Some(hashes);
        }
    }
    None
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The answers of two members, each as its revision, its last compaction and its sum.
    async fn compared(fixed: [(i64, i64, u32); 2], newest: [(i64, i64, u32); 2]) -> Option<bool> {
        let hash = |(revision, compacted, sum)| KvHash { revision, compacted, sum };
        let answers = |at| std::future::ready(Some(if at == NEWEST { newest } else { fixed }.map(hash).into()));
        comparable(4, answers).await.map(|hashes| hashes[0] == hashes[1])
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
