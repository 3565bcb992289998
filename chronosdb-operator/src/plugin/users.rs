//! `users`: who may do what in a database.

use std::{collections::BTreeSet, process::ExitCode};

use anyhow::Result;
use chronosdb_api::{
    ChronosDB, ChronosDBUser,
    conditions::{AUTH_ENABLED, READY},
};
use chronosdb_etcd::{
    auth::accounts::{KeyRange, ROOT, is_managed},
    ctl::{grants, names},
};
use clap::Args;
use futures::{StreamExt, TryStreamExt, stream};
use kube::{Api, ResourceExt, api::ListParams};
use operator_core::plugin::{Output, titled};
use operator_core::{Key, conditions::current};
use serde::Serialize;

use super::{
    ctl,
    session::{Session, Which},
};
use crate::state::names::Names;

const REQUESTS_AT_ONCE: usize = 8;
const ALL_KEYS: &str = "all keys";

#[derive(Args)]
pub struct Options {
    #[command(flatten)]
    which: Which,
    #[arg(short, long, value_enum, default_value = "text")]
    output: Output,
}

#[derive(Default, Serialize)]
#[serde(rename_all = "camelCase")]
struct User {
    /// `namespace/name` for a ChronosDBUser, and otherwise its name in etcd.
    name: String,
    username: Option<String>,
    login: Option<String>,
    secret: Option<String>,
    /// `Ready`, `MadeByHand`, or why it is not ready.
    state: String,
    permissions: Vec<Permission>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Permission {
    access: String,
    /// Absent for a range that is no prefix.
    prefix: Option<String>,
    /// As it is printed.
    keys: String,
}

pub async fn run(session: &Session, options: Options) -> Result<ExitCode> {
    let database = session.database(&options.which).await?;
    let mut users = vec![root(&database)];
    users.extend(declared(session, &database).await.iter().map(describe));
    let mut conditions = database.status.iter().flat_map(|status| &status.conditions);
    if conditions.any(|it| it.type_ == AUTH_ENABLED && it.status == "True") {
        match made_by_hand(session, &database).await {
            Ok(others) => users.extend(others),
            Err(error) => eprintln!("warning: cannot list the users that were made by hand: {error:#}"),
        }
    } else {
        eprintln!("warning: authentication is off, so every client has full control");
    }
    if database.spec.paused {
        eprintln!("warning: the database is paused, so no change to a user or a tenant since then has been applied");
    }
    match options.output {
        Output::Json => println!("{}", serde_json::to_string_pretty(&users)?),
        Output::Text => {
            print!("{}", titled(["USER", "LOGIN", "STATE", "ACCESS", "KEYS"], users.iter().flat_map(rows).collect()))
        }
    }
    Ok(ExitCode::SUCCESS)
}

fn root(database: &ChronosDB) -> User {
    User {
        name: ROOT.into(),
        username: Some(ROOT.into()),
        login: Some("Certificate".into()),
        secret: Some(Names(Key::of(database)).client_secret().name.to_string()),
        state: READY.into(),
        permissions: vec![full_control()],
    }
}

fn full_control() -> Permission {
    Permission::new("Admin", &KeyRange::of_prefix(""))
}

/// Those in the database's namespace and in its tenants'. No other is honoured.
async fn declared(session: &Session, database: &ChronosDB) -> Vec<ChronosDBUser> {
    let tenants = database.spec.tenants().iter().map(|tenant| &tenant.namespace);
    let list = async |namespace: &String| {
        let named = ListParams::default().fields(&format!("spec.database={}", database.name_any()));
        let listed = Api::<ChronosDBUser>::namespaced(session.client.clone(), namespace).list(&named).await;
        listed.map(|list| list.items).unwrap_or_else(|error| {
            let cause = if let kube::Error::Api(status) = &error { status.message.clone() } else { error.to_string() };
            eprintln!("warning: cannot list the users in {namespace}: {cause}");
            Vec::new()
        })
    };
    let namespaces: BTreeSet<_> = tenants.chain([&session.namespace]).collect();
    let mut users = stream::iter(namespaces).map(list).buffered(REQUESTS_AT_ONCE).concat().await;
    users.retain(|user| user.database() == Key::of(database));
    users
}

fn describe(user: &ChronosDBUser) -> User {
    let status = user.status.clone().unwrap_or_default();
    let ready = current(&status.conditions, READY, user.metadata.generation);
    let permissions = user.spec.permissions.iter();
    User {
        name: Key::of(user).to_string(),
        login: Some(format!("{:?}", user.spec.login)),
        state: ready.map_or("Pending".into(), |ready| ready.reason.clone()),
        permissions: permissions
            .map(|it| Permission::new(format!("{:?}", it.access), &KeyRange::of_prefix(&it.prefix)))
            .collect(),
        username: status.username,
        secret: status.secret,
    }
}

async fn made_by_hand(session: &Session, database: &ChronosDB) -> Result<Vec<User>> {
    let get =
        async |kind, name: &str| ctl::output(session, database, &["--write-out=json", kind, "get", "--", name]).await;
    let describe = async |name: String| {
        let mut permissions = Vec::new();
        for role in names(&get("user", &name).await?)? {
            if role == ROOT {
                permissions.push(full_control());
            } else {
                let granted = grants(&get("role", &role).await?)?;
                permissions.extend(granted.iter().map(|(keys, right)| Permission::new(format!("{right:?}"), keys)));
            }
        }
        Ok(User { username: Some(name.clone()), name, state: "MadeByHand".into(), permissions, ..User::default() })
    };
    let mut all = names(&ctl::output(session, database, &["--write-out=json", "user", "list"]).await?)?;
    all.retain(|name| name != ROOT && !is_managed(name));
    stream::iter(all).map(describe).buffered(REQUESTS_AT_ONCE).try_collect().await
}

impl Permission {
    /// Keys are quoted and escaped, so that a tenant's prefix cannot fake a row or steer the terminal.
    fn new(access: impl Into<String>, range: &KeyRange) -> Self {
        let quoted = |bytes| format!("{:?}", String::from_utf8_lossy(bytes));
        let keys = match (range.prefix(), &*range.end) {
            (Some(""), _) => ALL_KEYS.into(),
            (Some(prefix), _) => format!("prefix {prefix:?}"),
            (None, []) => format!("key {}", quoted(&range.start)),
            (None, [0]) => format!("from {}", quoted(&range.start)),
            (None, end) => format!("from {} to before {}", quoted(&range.start), quoted(end)),
        };
        Self { access: access.into(), prefix: range.prefix().map(Into::into), keys }
    }
}

/// One for each permission.
fn rows(user: &User) -> Vec<[String; 5]> {
    let (name, login) = (user.name.escape_debug().to_string(), user.login.as_deref().unwrap_or("-"));
    let row = |access: &str, keys: &str| [&name, login, &user.state, access, keys].map(String::from);
    let rows: Vec<_> = user.permissions.iter().map(|it| row(&it.access, &it.keys)).collect();
    if rows.is_empty() { vec![row("-", "-")] } else { rows }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn keys_are_shown_as_text_whatever_they_hold() {
        let shown = |range| Permission::new("Read", &range).keys;
        assert_eq!(shown(KeyRange::of_prefix("/a\n\u{1b}[2J")), r#"prefix "/a\n\u{1b}[2J""#);
        assert_eq!(shown(KeyRange::of_prefix("")), ALL_KEYS);
        assert_eq!(shown(KeyRange { start: "a".into(), end: Vec::new() }), r#"key "a""#);
        assert_eq!(shown(KeyRange { start: "a".into(), end: "m".into() }), r#"from "a" to before "m""#);
    }
}
