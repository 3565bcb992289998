//! Finds a ChronosDBUser and its credential, for `ctl --as`.

use anyhow::{Context, Result, bail};
use chronosdb_api::{
    ChronosDB, ChronosDBUser,
    conditions::READY,
    user::{Login, keys},
};
use chronosdb_protocol::login::UserLogin;
use k8s_openapi::api::core::v1::Secret;
use kube::{Api, ResourceExt};
use operator_core::Key;

use super::session::Session;
use crate::pki::secret;

/// `text` is `namespace/name`, or the name of a user in the database's namespace.
pub async fn find(session: &Session, database: &ChronosDB, text: &str) -> Result<UserLogin> {
    let (namespace, name) = text.split_once('/').unwrap_or((&session.namespace, text));
    let is_name =
        |part: &str| !part.is_empty() && part.bytes().all(|it| it.is_ascii_alphanumeric() || b"-.".contains(&it));
    if !is_name(namespace) || !is_name(name) {
        bail!("write --as NAME, or --as NAMESPACE/NAME for a user in another namespace");
    }
    let user = Api::<ChronosDBUser>::namespaced(session.client.clone(), namespace).get_opt(name).await?;
    let user = user.with_context(|| {
        format!(
            "there is no ChronosDBUser {name} in {namespace}; `kubectl chronosdb users` lists them as NAMESPACE/NAME"
        )
    })?;
    if user.database() != Key::of(database) {
        bail!("{namespace}/{name} is a user of {}, not of {}", user.database(), database.name_any());
    }
    let status = user.status.clone().unwrap_or_default();
    let Some(secret) = &status.secret else {
        let ready = status.conditions.iter().find(|condition| condition.r#type == READY);
        bail!(
            "{namespace}/{name} has no credential: {}",
            ready.map_or("the operator has not seen it", |it| &it.message)
        );
    };
    let files = secret::files_of(&Api::<Secret>::namespaced(session.client.clone(), namespace).get(secret).await?);
    let get = |key| files.get(user.spec.secret.key(key));
    Ok(UserLogin {
        identity: [get(keys::CERTIFICATE), get(keys::KEY)].join("\n"),
        username: get(keys::USERNAME).into(),
        password: (user.spec.login == Login::Password).then(|| get(keys::PASSWORD).into()),
    })
}
