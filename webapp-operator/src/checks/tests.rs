use std::{net::SocketAddr, time::Instant};

use serde_json::{Value, json};
use tokio::{
    io::{AsyncReadExt, AsyncWriteExt},
    net::TcpListener,
    sync::mpsc,
};

use super::*;
use CheckResult::{Fail, Pass, Unknown};

/// A server that gives this answer, or none if it is empty, and the requests that it has got.
async fn server(answer: String) -> (SocketAddr, mpsc::UnboundedReceiver<String>) {
    operator_core::install_tls_provider();
    let (listener, (requests, received)) = (TcpListener::bind("127.0.0.1:0").await.unwrap(), mpsc::unbounded_channel());
    let address = listener.local_addr().unwrap();
    tokio::spawn(async move {
        let mut open = Vec::new();
        while let Ok((mut connection, _)) = listener.accept().await {
            let mut request = String::new();
            while !request.ends_with("\r\n\r\n") {
                request.push(connection.read_u8().await.unwrap().into());
            }
            requests.send(request).ok();
            connection.write_all(answer.as_bytes()).await.ok();
            open.push(connection);
        }
    });
    (address, received)
}

fn answer(status: &str, body: &str) -> String {
    format!("HTTP/1.1 {status}\r\nconnection: close\r\ncontent-length: {}\r\n\r\n{body}", body.len())
}

fn get(path: &str, pods: &[SocketAddr]) -> Probe {
    let pods = pods.iter().enumerate().map(|(index, address)| (format!("shop-{index}"), *address)).collect();
    Probe::Http(HttpProbe {
        pods,
        is_tls: false,
        path: path.into(),
        headers: vec![("Host".into(), "shop.test".into())],
    })
}

async fn unused_address() -> SocketAddr {
    TcpListener::bind("127.0.0.1:0").await.unwrap().local_addr().unwrap()
}

#[tokio::test]
async fn one_bad_pod_fails_the_sample_and_is_named() {
    let ((good, mut requests), (bad, _)) =
        (server(answer("204 No Content", "")).await, server(answer("500 Oops", "")).await);
    let sampler = Sampler::default();
    assert_eq!(sampler.take(&get("/health?deep=1", &[good])).await.0, Pass);
    let request = requests.recv().await.unwrap();
    assert!(request.starts_with("GET /health?deep=1 ") && request.contains("host: shop.test"), "{request}");
    let (result, message) = sampler.take(&get("/", &[good, bad])).await;
    assert!(result == Fail && message.contains("pod shop-1 answered 500"), "{message}");
    assert_eq!(sampler.take(&get("/", &[unused_address().await])).await.0, Fail);
    assert_eq!(sampler.take(&get("/", &[])).await.0, Unknown);
}

#[tokio::test]
async fn neither_a_redirect_nor_a_path_leads_away_from_the_pod() {
    let (other, mut strays) = server(answer("200 OK", "")).await;
    let (pod, mut requests) = server(answer(&format!("302 Found\r\nlocation: http://{other}/"), "")).await;
    for path in ["/".into(), format!("//{other}/"), format!("/@{other}/"), format!("/\\{other}/")] {
        assert_eq!(Sampler::default().take(&get(&path, &[pod])).await.0, Pass);
        requests.try_recv().unwrap();
    }
    assert!(strays.try_recv().is_err());
}

#[tokio::test]
async fn a_slow_sample_holds_up_nobody() {
    let ((slow, _), (quick, _)) = (server(String::new()).await, server(answer("200 OK", "")).await);
    let (sampler, started, ids) = (Sampler::default(), Instant::now(), ["check".to_owned()]);
    let key = |index: usize| Key::new("team", &index.to_string());
    (1..=100).for_each(|index| sampler.start(key(index), ids[0].clone(), get("/", &[slow])));
    sampler.start(key(0), ids[0].clone(), get("/", &[quick]));
    while sampler.observe(&key(0), &ids)[0].recent.is_empty() {
        assert!(started.elapsed() < TIMEOUT);
        tokio::time::sleep(Duration::from_millis(5)).await;
    }
    assert!(sampler.observe(&key(1), &ids)[0].is_under_way);
}

async fn query(status: &str, body: Value) -> Finding {
    let (address, mut requests) = server(answer(status, &body.to_string())).await;
    let sampler = Sampler::new(Some(format!("http://{address}/api/v1/query").parse().unwrap()));
    let finding = sampler
        .take(&Probe::Prometheus(Query { text: "a{b=\"c&d\"} + 1".into(), min: Some(0.0), max: Some(0.01) }))
        .await;
    assert!(requests.recv().await.unwrap().starts_with("GET /api/v1/query?query=a%7Bb%3D%22c%26d%22%7D+%2B+1 "));
    finding
}

#[tokio::test]
async fn only_a_value_is_a_verdict() {
    let data =
        |r#type: &str, result: Value| json!({"status": "success", "data": {"resultType": r#type, "result": result}});
    let vector = |values: &[&str]| data("vector", values.iter().map(|value| json!({"value": [1, value]})).collect());
    for (status, body, result, words) in [
        ("200 OK", vector(&["0.01", "NaN"]), Pass, "0.01"),
        ("200 OK", data("scalar", json!([1, "0"])), Pass, "0"),
        ("200 OK", vector(&["0", "0.5"]), Fail, "0.5 is above the maximum, 0.01"),
        ("200 OK", vector(&["-Inf"]), Fail, "below the minimum"),
        ("200 OK", vector(&[]), Unknown, "no data"),
        ("200 OK", vector(&["NaN"]), Unknown, "no data"),
        ("200 OK", vector(&["0"; 20_000]), Unknown, "too many series"),
        ("200 OK", data("matrix", json!([])), Unknown, "instant vector"),
        ("400 Bad Request", json!({"status": "error", "error": "parse error"}), Unknown, "parse error"),
        ("503 Unavailable", json!("busy"), Unknown, "answered 503"),
    ] {
        let finding = query(status, body).await;
        assert!(finding.0 == result && finding.1.contains(words), "{words}: {finding:?}");
    }
}

#[tokio::test]
async fn a_prometheus_that_is_away_is_unknown_and_its_password_stays_secret() {
    operator_core::install_tls_provider();
    let probe = Probe::Prometheus(Query { text: "up".into(), min: Some(1.0), max: None });
    let url = format!("http://user:hunter2@{}/", unused_address().await).parse().unwrap();
    let (result, message) = Sampler::new(Some(url)).take(&probe).await;
    assert!(result == Unknown && message.contains("cannot reach") && !message.contains("hunter2"), "{message}");
    assert!(Sampler::default().take(&probe).await.1.contains("prometheusUrl"));
}
