//! One cluster's changes in order, as far as any watcher has seen them.

use super::{Change, Revision, State};

pub(super) struct Timeline {
    base: State,
    changes: Vec<Change>,
    latest: State,
}

impl Timeline {
    pub(super) fn new(base: State) -> Self {
        Self { latest: base.clone(), base, changes: Vec::new() }
    }

    pub(super) fn base(&self) -> &State {
        &self.base
    }

    pub(super) fn latest(&self) -> &State {
        &self.latest
    }

    pub(super) fn change(&self, revision: Revision) -> Option<&Change> {
        self.changes.get(usize::try_from(revision - self.base.revision - 1).ok()?)
    }

    /// `change` must be of the next revision.
    pub(super) fn push(&mut self, change: Change) {
        self.latest.apply(&change);
        self.changes.push(change);
    }

    pub(super) fn state_at(&self, revision: Revision) -> Option<State> {
        let changes = self.changes.get(..usize::try_from(revision - self.base.revision).ok()?)?;
        let mut state = self.base.clone();
        changes.iter().for_each(|change| state.apply(change));
        Some(state)
    }
}
