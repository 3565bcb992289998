//! A client that sends one random request after another through the client Service.

use std::{sync::Arc, time::Duration};

use etcd_client::{Client, Compare, CompareOp, Error, GetOptions, ResponseHeader, Txn, TxnOp};
use rand::{RngExt, SeedableRng, rngs::StdRng};
use tokio::time::{sleep, timeout};

use super::{
    decode::pairs,
    shared::{Shared, TIMEOUT},
};
use crate::{
    clock,
    history::{Answer, Call, ClusterId, HOT, PREFIX, Pairs, Request, Value},
};

pub(super) const CLIENTS: u32 = 4;
const INTERVAL: Duration = Duration::from_millis(100);
const HOT_KEYS: u32 = 4;
/// Clients move between members also when nothing fails.
const CALLS_PER_CONNECTION: u32 = 200;

pub(super) async fn call(shared: Arc<Shared>, client: u32, seed: u64) {
    let mut random = StdRng::seed_from_u64(seed.wrapping_mul(CLIENTS.into()).wrapping_add(client.into()));
    let (mut connection, mut known) = (shared.access.as_user().await, Pairs::new());
    for value in (Value::from(client)..).step_by(CLIENTS as usize) {
        let request = choose(&mut random, &known, value);
        let open = shared.gate.read().await;
        let sent = clock::now();
        let outcome = match timeout(TIMEOUT, send(&mut connection, &request)).await {
            Ok(outcome) => outcome.map_err(|error| cause(&error)),
            Err(_) => Err("no answer".into()),
        };
        known.extend(outcome.iter().flat_map(|(_, answer)| answer.read.clone()));
        let has_failed = outcome.is_err();
        shared.round.lock().calls.push(Call { client, sent, ended: clock::now(), request, outcome });
        drop(open);
        if has_failed || random.random_ratio(1, CALLS_PER_CONNECTION) {
            connection = shared.access.as_user().await;
        }
        sleep(INTERVAL).await;
    }
}

fn choose(random: &mut StdRng, known: &Pairs, value: Value) -> Request {
    let number = random.random_range(0..HOT_KEYS);
    let key = format!("{HOT}{number}");
    match random.random_range(0..8) {
        0 => Request::Get { key },
        1 | 2 => Request::List,
        3 => Request::Put { key, value },
        4 => Request::Move { from: format!("{HOT}{}", (number + 1) % HOT_KEYS), key, value },
        5 => Request::Swap { modified: known.get(&key).map_or(0, |pair| pair.modified), key, value },
        _ => Request::Put { key: format!("{PREFIX}once/{value}"), value },
    }
}

async fn send(client: &mut Client, request: &Request) -> Result<(ClusterId, Answer), Error> {
    let answer = |header: Option<&ResponseHeader>, has_written, read| {
        let header = header.expect("etcd sends a header");
        (header.cluster_id(), Answer { revision: header.revision(), has_written, read })
    };
    let put = |key: &str, value: &Value| TxnOp::put(key, value.to_string(), None);
    let transaction = match request {
        Request::Get { key } => {
            return client.get(&**key, None).await.map(|it| answer(it.header(), false, pairs(it.kvs())));
        }
        Request::List => {
            let all = client.get(HOT, Some(GetOptions::new().with_prefix())).await?;
            return Ok(answer(all.header(), false, pairs(all.kvs())));
        }
        Request::Put { key, value } => {
            return client.put(&**key, value.to_string(), None).await.map(|it| answer(it.header(), true, Pairs::new()));
        }
        Request::Move { from, key, value } => Txn::new().and_then([TxnOp::delete(&**from, None), put(key, value)]),
        Request::Swap { key, modified, value } => {
            Txn::new().when([Compare::mod_revision(&**key, CompareOp::Equal, *modified)]).and_then([put(key, value)])
        }
    };
    client.txn(transaction).await.map(|it| answer(it.header(), it.succeeded(), Pairs::new()))
}

fn cause(error: &Error) -> String {
    match error {
        Error::GRpcStatus(status) => format!("{:.100}", status.message()),
        other => format!("{:.100}", other.to_string()),
    }
}
