//! `ChronosDBUser`: a login to a ChronosDB, and the keys that it may use.

use std::collections::BTreeMap;

use chrono::{DateTime, Utc};
use kube::{CustomResource, ResourceExt};
use operator_core::{Key, conditions::StatusCondition};
use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::{Deserialize, Serialize};

use crate::{
    auth::NAMESPACE,
    values::{labels_of_objects, or_empty},
};

/// The keys of a user's Secret, unless `spec.secret.keys` renames them.
pub mod keys {
    pub const CA: &str = "ca.crt";
    pub const CERTIFICATE: &str = "tls.crt";
    pub const KEY: &str = "tls.key";
    /// The URL of the client Service.
    pub const ENDPOINT: &str = "endpoint";
    /// The members' URLs, separated by commas.
    pub const ENDPOINTS: &str = "endpoints";
    pub const USERNAME: &str = "username";
    /// Only with `login: Password`.
    pub const PASSWORD: &str = "password";

    pub const ALL: [&str; 7] = [CA, CERTIFICATE, KEY, ENDPOINT, ENDPOINTS, USERNAME, PASSWORD];
}

/// The database that the user belongs to, and what it may do there.
#[derive(CustomResource, Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[kube(
    group = "db.novacraft.com",
    version = "v1alpha1",
    kind = "ChronosDBUser",
    shortname = "cdbuser",
    namespaced,
    status = "UserStatus",
    derive = "PartialEq",
    doc = "A login to a ChronosDB that is limited to some key prefixes. Its credential is in a Secret in this namespace.",
    validation = Rule::new("size(self.metadata.name) <= 63")
        .message("the name may have 63 characters at most, since it is a label of its Secret"),
    selectable = ".spec.database",
    printcolumn = r#"{"name":"Database","type":"string","jsonPath":".spec.database"}"#,
    printcolumn = r#"{"name":"Login","type":"string","jsonPath":".spec.login"}"#,
    printcolumn = r#"{"name":"Ready","type":"string","jsonPath":".status.conditions[?(@.type==\"Ready\")].status"}"#,
    printcolumn = r#"{"name":"Secret","type":"string","jsonPath":".status.secret"}"#,
    printcolumn = r#"{"name":"Age","type":"date","jsonPath":".metadata.creationTimestamp"}"#,
    printcolumn = r#"{"name":"Message","type":"string","jsonPath":".status.conditions[?(@.type==\"Ready\")].message"}"#
)]
#[serde(rename_all = "camelCase")]
pub struct UserSpec {
    /// The name of the ChronosDB.
    #[schemars(length(max = 40), extend("x-kubernetes-validations" = [{
        "rule": "self.matches('^[a-z]([-a-z0-9]*[a-z0-9])?$')",
        "message": "must be the name of a ChronosDB; its namespace goes in databaseNamespace",
    }]))]
    pub database: String,
    /// The namespace of the ChronosDB, whose auth.tenants must then list this one. Default: this namespace.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(max = 63), extend("x-kubernetes-validations" = [{
        "rule": format!("self == '' || self.matches('{NAMESPACE}')"),
        "message": "must be the name of a namespace",
    }]))]
    pub database_namespace: Option<String>,
    /// The keys that the user may read or write. It has no access to any other.
    #[schemars(length(max = 32))]
    pub permissions: Vec<Permission>,
    /// Certificate, or Password for clients of etcd's JSON gateway and of the plaintext port. A change replaces the
    /// credential.
    #[serde(default)]
    pub login: Login,
    /// Change this text to replace the credential. The old one stops working at once. The current time is a good value.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(max = 63))]
    pub rotated_at: Option<String>,
    /// The Secret that holds the credential.
    #[serde(default)]
    pub secret: UserSecret,
}

/// Access to all keys that begin with a prefix.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Permission {
    /// Compared byte by byte, with no wildcards. The empty prefix covers all keys.
    #[schemars(length(max = 1024))]
    pub prefix: String,
    /// Read or ReadWrite.
    pub access: Access,
}

/// What may be done with a key.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema)]
pub enum Access {
    Read,
    ReadWrite,
}

/// How a client proves who it is.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum Login {
    #[default]
    Certificate,
    Password,
}

/// The Secret that holds the credential.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct UserSecret {
    /// Default: the user's name followed by -credentials.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(max = 253), extend("x-kubernetes-validations" = [{
        "rule": "self.matches('^[a-z0-9]([-a-z0-9]*[a-z0-9])?([.][a-z0-9]([-a-z0-9]*[a-z0-9])?)*$')",
        "message": "must be the name of a Secret, in lower case",
    }]))]
    pub name: Option<String>,
    /// Other names for its keys: ca.crt, tls.crt, tls.key, endpoint, endpoints, username and password.
    #[serde(deserialize_with = "or_empty", skip_serializing_if = "BTreeMap::is_empty")]
    #[schemars(schema_with = "renamed_keys")]
    pub keys: BTreeMap<String, String>,
    /// Labels for the Secret.
    #[serde(deserialize_with = "or_empty", skip_serializing_if = "BTreeMap::is_empty")]
    #[schemars(schema_with = "labels_of_objects")]
    pub labels: BTreeMap<String, String>,
    /// Annotations for the Secret.
    #[serde(deserialize_with = "or_empty", skip_serializing_if = "BTreeMap::is_empty")]
    pub annotations: BTreeMap<String, String>,
}

fn renamed_keys(_: &mut SchemaGenerator) -> Schema {
    let known = format!("['{}']", keys::ALL.join("', '"));
    json_schema!({
        "type": "object",
        "maxProperties": keys::ALL.len(),
        "additionalProperties": {
            "type": "string",
            "maxLength": 253,
            "x-kubernetes-validations": [{
                "rule": "self.matches('^[-._A-Za-z0-9]+$') && self != '.' && !self.startsWith('..')",
                "message": "a Secret's key has only letters, digits and -._",
            }],
        },
        "x-kubernetes-validations": [
            {
                "rule": format!("self.all(key, key in {known})"),
                "message": format!("write each as old: new, where old is one of {}", keys::ALL.join(", ")),
            },
            {
                "rule": format!(
                    "self.all(key, self.exists_one(other, self[other] == self[key]) && \
                     (self[key] in self || !(self[key] in {known})))"
                ),
                "message": "two keys would have the same name",
            },
        ],
    })
}

/// The user's credential, without its secret parts.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct UserStatus {
    /// The name of the Secret that holds the credential.
    pub secret: Option<String>,
    /// The user's name in etcd. It changes with the credential.
    pub username: Option<String>,
    /// When the certificate in the Secret expires. It is renewed before that.
    pub certificate_expiry: Option<DateTime<Utc>>,
    /// The conditions as last written. They are only read here: operator-core writes them.
    #[serde(default, skip_serializing)]
    #[schemars(skip)]
    pub conditions: Vec<StatusCondition>,
}

impl UserSpec {
    /// The ChronosDB that a user in `namespace` names.
    pub fn database_key(&self, namespace: &str) -> Key {
        Key::new(self.database_namespace.as_deref().filter(|it| !it.is_empty()).unwrap_or(namespace), &self.database)
    }

    /// The name of the Secret of the user `name`.
    pub fn secret_name(&self, name: &str) -> String {
        self.secret.name.clone().unwrap_or_else(|| format!("{name}-credentials"))
    }
}

impl UserSecret {
    /// The name that one of [`keys`] has in this Secret.
    pub fn key<'a>(&'a self, key: &'a str) -> &'a str {
        self.keys.get(key).map_or(key, String::as_str)
    }
}

impl ChronosDBUser {
    /// The ChronosDB that it names.
    pub fn database(&self) -> Key {
        self.spec.database_key(&self.namespace().unwrap_or_default())
    }

    /// The name of its Secret.
    pub fn secret_name(&self) -> String {
        self.spec.secret_name(&self.name_any())
    }
}
