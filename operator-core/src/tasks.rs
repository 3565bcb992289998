//! Background tasks that the operator needs in order to work. If one exits, so does the process, and the kubelet
//! restarts it. Otherwise a cache whose watch has died would go stale while `/readyz` still says ok.

use std::{collections::HashMap, future::pending};

use tokio::task::{Id, JoinSet};

#[derive(Debug, thiserror::Error)]
#[error("{task} has {how}; exiting, so that a new process takes over")]
pub(crate) struct TaskExited {
    task: String,
    how: &'static str,
}

/// Dropping it aborts the tasks.
#[derive(Default)]
pub(crate) struct CriticalTasks {
    tasks: JoinSet<()>,
    names: HashMap<Id, String>,
}

impl CriticalTasks {
    pub(crate) fn spawn(&mut self, name: String, task: impl Future<Output = ()> + Send + 'static) {
        self.names.insert(self.tasks.spawn(task).id(), name);
    }

    /// Returns when a task has panicked or ended.
    pub(crate) async fn first_exit(&mut self) -> TaskExited {
        let (id, how) = match self.tasks.join_next_with_id().await {
            Some(Ok((id, ()))) => (id, "ended"),
            Some(Err(error)) => (error.id(), "panicked"),
            None => pending().await,
        };
        TaskExited { task: self.names.remove(&id).unwrap_or_default(), how }
    }
}
