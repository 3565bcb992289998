//! Every write: whatever becomes of one of an operator's writes, and however stale its cache, it ends in the same state.
//!
//! A story is a few operations in one namespace. It is played once without faults, which gives the state after each
//! operation, the number of writes, and the watches that matter. A case plays it again with one kind of fault in every
//! operation, and must pass through the same states.
//!
//! | Variable | |
//! |---|---|
//! | `WRITES_CASES=all` | The long form: every case, and the stories that need kind |
//! | `WRITES_CASE=text` | Only the cases whose name begins with the text, such as `webapp` or `podset-life/kill-after-02` |
//! | `WRITES_SEED=7` | Chooses the lags, and the cases that the quick form adds |

mod fault;
mod played;
mod run;
mod selection;
mod state;
mod stories;
mod story;
mod suite;

#[test]
fn every_operation_ends_the_same_whatever_becomes_of_its_writes() {
    let selection = selection::Selection::from_environment();
    let failed = suite::run(&stories::all(), &selection);
    assert!(failed.is_empty(), "{} failed. To run one again:\n{}", failed.len(), failed.join("\n"));
}
