//! Decides whether the members should trust users, and serve the plaintext port. A change of either restarts them.

use chronosdb_api::database::DatabaseSpec;
use chronosdb_etcd::{rules, tls::ClientAccess};

use crate::{lifecycle::ObservedState, state::record::Record};

pub fn client_access(spec: &DatabaseSpec, state: &ObservedState, record: Option<&Record>) -> ClientAccess {
    let (enabled, plaintext) = (spec.auth_enabled(), spec.service.plaintext);
    let record = match record {
        // The seed Job was told whether to turn authentication on.
        Some(record) if record.restore.is_some() => return record.settings.access(),
        Some(record) if record.cluster.is_some() => record,
        // A database that comes back without its record keeps its users. One that starts empty has none.
        _ => {
            let comes_back =
                spec.restore_from.is_some() || record.map_or(state.rescue_is_waiting, |it| it.awaits_rescue);
            return ClientAccess { users: enabled.unwrap_or(comes_back && state.has_users_ca), plaintext };
        }
    };
    let (present, is_on) = (record.settings.access(), record.auth_since.is_some());
    let is_wanted = enabled.unwrap_or(present.users || (is_on && (state.has_users || plaintext)));
    ClientAccess {
        users: is_wanted && (present.users || engine_refusal(record).is_none()),
        // If both are asked for at once, the port would be open to anyone until the last member has restarted.
        plaintext: plaintext && (present.plaintext || is_on || !is_wanted),
    }
}

/// Why the operator does not manage authentication on the release that runs, or that an upgrade may go back or on to.
pub fn engine_refusal(record: &Record) -> Option<String> {
    let upgrading = record.active_upgrade().into_iter().flat_map(|upgrade| [&upgrade.to, &upgrade.from]);
    upgrading.chain([&record.engine]).find_map(|engine| rules::check_auth(engine.version).err())
}
