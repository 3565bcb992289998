//! What the clients asked and were told, and the checks of it. Nothing here talks to a cluster, so a saved history
//! can be checked again.

mod check;
mod file;
mod linearizable;
mod model;
mod pauses;
#[cfg(test)]
mod tests;
mod timeline;

use std::{collections::BTreeSet, ops::RangeInclusive, time::Duration};

use serde::{Deserialize, Serialize};

pub(crate) use self::{
    check::Checker,
    file::HistoryFile,
    model::{Answer, Change, Event, HOT, PREFIX, Pair, Pairs, Request, Revision, State, Value},
    pauses::Pause,
};

/// Since the start of the run.
pub(crate) type Time = Duration;
/// etcd's ID of a cluster. A restore or a rescue makes a new one.
pub(crate) type ClusterId = u64;

/// A stretch of the history. No request is in flight at either end.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(crate) struct Round {
    pub(crate) calls: Vec<Call>,
    pub(crate) deliveries: Vec<Delivery>,
    pub(crate) samples: Vec<Sample>,
    pub(crate) replacement: Option<Replacement>,
    /// The cluster that serves at the end, and all its data.
    pub(crate) end: (ClusterId, State),
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Call {
    pub(crate) client: u32,
    pub(crate) sent: Time,
    pub(crate) ended: Time,
    pub(crate) request: Request,
    /// A write that ends in an error may still take effect, at any later time.
    pub(crate) outcome: Result<(ClusterId, Answer), String>,
}

/// What a watcher received.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Delivery {
    pub(crate) watcher: u32,
    pub(crate) at: Time,
    pub(crate) cluster: ClusterId,
    pub(crate) watched: Watched,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) enum Watched {
    Change(Change),
    /// The watcher was told to start over, after this revision.
    Compacted(Revision),
}

/// What the members said when each was asked on its own.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Sample {
    pub(crate) at: Time,
    pub(crate) answering: BTreeSet<String>,
    /// A majority of the voters answers, Kubernetes is able to lead clients to one of them, and they have a user.
    pub(crate) has_quorum: bool,
}

/// A restore or a rescue that the user asked for.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Replacement {
    /// The revisions of the old cluster at which the new one may begin.
    pub(crate) allowed: RangeInclusive<Revision>,
    /// The new cluster's data before its first write.
    pub(crate) base: State,
}
