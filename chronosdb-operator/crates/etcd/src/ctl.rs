//! etcdctl, as it is run inside a member's container.

use std::collections::BTreeMap;

use base64::{Engine, prelude::BASE64_STANDARD};
use serde::Deserialize;

use crate::{
    auth::accounts::{Grants, KeyRange, Right},
    ids::MemberId,
    tls::{self, Chain},
};

/// Arguments that print what [`revisions`] parses, even if some members do not answer.
pub const STATUS: [&str; 4] = ["endpoint", "status", "--write-out=json", "--command-timeout=1s"];
pub const MEMBERS: [&str; 4] = ["member", "list", "--write-out=json", "--command-timeout=2s"];

/// `tls` is the directory with the member's certificates.
pub fn command(endpoints: &[String], tls: &str) -> Vec<String> {
    let client = tls::leaf(Chain::Client, None);
    vec![
        "etcdctl".into(),
        format!("--endpoints={}", endpoints.join(",")),
        format!("--cacert={tls}/{}", tls::bundle(Chain::Server)),
        format!("--cert={tls}/{}", client.certificate),
        format!("--key={tls}/{}", client.key),
    ]
}

pub fn revisions(output: &[u8]) -> BTreeMap<MemberId, i64> {
    #[derive(Deserialize)]
    #[serde(rename_all = "PascalCase")]
    struct Endpoint {
        status: Status,
    }
    #[derive(Deserialize)]
    struct Status {
        header: Header,
    }
    #[derive(Deserialize)]
    struct Header {
        member_id: u64,
        revision: i64,
    }

    let endpoints: Vec<Endpoint> = serde_json::from_slice(output).unwrap_or_default();
    endpoints.into_iter().map(|it| (MemberId(it.status.header.member_id), it.status.header.revision)).collect()
}

/// The names that `user list` or `user get` prints as JSON: users for the first, and roles for the second.
pub fn names(output: &[u8]) -> serde_json::Result<Vec<String>> {
    #[derive(Deserialize)]
    struct Answer {
        #[serde(default, alias = "roles")]
        users: Vec<String>,
    }

    serde_json::from_slice(output).map(|answer: Answer| answer.users)
}

/// The permissions that `role get` prints as JSON.
pub fn grants(output: &[u8]) -> anyhow::Result<Grants> {
    #[derive(Deserialize)]
    struct Answer {
        #[serde(default)]
        perm: Vec<Permission>,
    }
    #[derive(Default, Deserialize)]
    #[serde(default)]
    struct Permission {
        #[serde(rename = "permType")]
        right: i32,
        key: String,
        range_end: String,
    }

    let grant = |it: Permission| {
        let keys = KeyRange { start: BASE64_STANDARD.decode(it.key)?, end: BASE64_STANDARD.decode(it.range_end)? };
        Ok((keys, Right::of_type(it.right)))
    };
    serde_json::from_slice::<Answer>(output)?.perm.into_iter().map(grant).collect()
}
