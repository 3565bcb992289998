//! The Secret of a ChronosDBUser.

use chronosdb_api::{ChronosDBUser, user::keys};
use chronosdb_etcd::ports::CLIENT_PORT;
use chronosdb_protocol::{Ordinal, tls_files::TlsFiles};
use k8s_openapi::api::core::v1::Secret;
use kube::ResourceExt;
use operator_core::{Child, Kind};
use serde_json::json;

use super::member::merged;
use crate::{
    pki::{Issued, secret},
    state::{
        names::{Names, USER_LABEL, USERNAME_ANNOTATION},
        user_list::UserEntry,
    },
};

/// How to reach and verify a database.
pub struct Server<'a> {
    pub names: &'a Names,
    pub cluster_domain: &'a str,
    pub replicas: u8,
    /// In PEM.
    pub ca: &'a str,
}

/// Its type is `Opaque`, since `kubernetes.io/tls` would forbid renaming the keys.
pub fn render(user: &ChronosDBUser, entry: &UserEntry, identity: &Issued, server: &Server<'_>) -> Child {
    let Server { names, cluster_domain, .. } = server;
    let url = |ordinal| format!("https://{}.{cluster_domain}:{CLIENT_PORT}", names.addresses().member_host(ordinal));
    let entries = [
        (keys::CA, server.ca.into()),
        (keys::CERTIFICATE, identity.certificate.clone()),
        (keys::KEY, identity.key.clone()),
        (keys::ENDPOINT, names.endpoint(cluster_domain)),
        (keys::ENDPOINTS, Ordinal::first(server.replicas).map(url).collect::<Vec<_>>().join(",")),
        (keys::USERNAME, entry.username.clone()),
    ];
    let password = entry.password.clone().map(|password| (keys::PASSWORD, password.0));
    let spec = &user.spec.secret;
    let files = TlsFiles(entries.into_iter().chain(password).map(|(key, text)| (spec.key(key).into(), text)).collect());
    let metadata = json!({
        "name": user.secret_name(),
        "labels": merged([json!(spec.labels), json!({USER_LABEL: user.name_any()})]),
        "annotations": merged([json!(spec.annotations), json!({USERNAME_ANNOTATION: entry.username})]),
    });
    Child::from_json(Kind::of::<Secret>(), json!({"metadata": metadata, "data": secret::data_of(&files)}))
}
