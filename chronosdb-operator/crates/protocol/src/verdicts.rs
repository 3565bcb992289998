//! Remembers the results of checks on keys and signatures. Each takes up to milliseconds, and every reconcile repeats
//! a dozen of them on the same bytes.

use std::sync::LazyLock;

use quick_cache::sync::Cache;
use ring::digest::{Context, SHA256};

/// Enough for some 5,000 databases.
const CAPACITY: usize = 1 << 16;

static VERDICTS: LazyLock<Cache<Box<[u8]>, bool>> = LazyLock::new(|| Cache::new(CAPACITY));

/// The result of `check`, which must depend on nothing but `inputs`. `question` tells different checks apart.
pub fn remembered(question: &str, inputs: &[&[u8]], check: impl FnOnce() -> bool) -> bool {
    let mut hash = Context::new(&SHA256);
    for part in [question.as_bytes()].iter().chain(inputs) {
        hash.update(&part.len().to_le_bytes());
        hash.update(part);
    }
    let key = Box::from(hash.finish().as_ref());
    VERDICTS.get(&key).unwrap_or_else(|| {
        let verdict = check();
        VERDICTS.insert(key, verdict);
        verdict
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_check_runs_once_and_its_verdict_stands_for_no_other() {
        assert!(remembered("a", &[b"bc", b"d"], || true));
        assert!(remembered("a", &[b"bc", b"d"], || unreachable!("it is known")));
        assert!(!remembered("a", &[b"b", b"cd"], || false));
        assert!(!remembered("ab", &[b"c", b"d"], || false));
        assert!(!remembered("a", &[b"d", b"bc"], || false));
    }
}
