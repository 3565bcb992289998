//! The steps that change a database's users or its authentication.

use chronosdb_etcd::auth::accounts::AuthChange;
use chronosdb_protocol::Ordinal;
use operator_core::{Event, Key, Meta};

use crate::state::user_list::{UserEntry, UserList};

#[derive(Debug)]
pub enum AuthStep {
    /// `over` is the existing Secret that the list was planned from.
    WriteList {
        list: UserList,
        new: Vec<NewUser>,
        over: Option<Meta>,
    },
    DeleteList(Meta),
    /// Each user's changes are made in order.
    Change {
        member: Ordinal,
        by_user: Vec<Vec<AuthChange>>,
    },
    Publish(Event),
}

/// An entry whose name and password are made when the list is written.
#[derive(Debug)]
pub struct NewUser {
    pub key: Key,
    pub entry: UserEntry,
    pub has_password: bool,
}
