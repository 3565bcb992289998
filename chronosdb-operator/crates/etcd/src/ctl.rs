//! etcdctl, as it is run inside a member's container.

use std::collections::BTreeMap;

use serde::Deserialize;

use crate::{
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
