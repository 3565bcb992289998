//! Tests with S3 responses that a real server gives only when something goes wrong.

use serde_json::json;
use tempfile::TempDir;
use tokio::{
    io::{AsyncBufReadExt, AsyncWriteExt, BufReader},
    net::TcpListener,
};

use super::{
    backend::StoreConfig,
    fixtures::{TestStore, from},
    store::Store,
    transfer::{self, StoredFile, Upload},
};

/// A bucket on loopback that builds each response from the request's headers, and then closes the connection.
async fn bucket(answer: impl Fn(&str) -> Vec<u8> + Send + 'static) -> Store {
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let endpoint = format!("http://{}", listener.local_addr().unwrap());
    tokio::spawn(async move {
        while let Ok((connection, _)) = listener.accept().await {
            let (mut connection, mut head) = (BufReader::new(connection), String::new());
            while !head.ends_with("\r\n\r\n") && connection.read_line(&mut head).await.unwrap() > 0 {}
            connection.write_all(&answer(&head)).await.unwrap();
        }
    });
    let secrets = TempDir::new().unwrap();
    std::fs::create_dir(secrets.path().join("credentials")).unwrap();
    for key in ["AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY"] {
        std::fs::write(secrets.path().join("credentials").join(key), "tester").unwrap();
    }
    #[expect(deprecated, reason = "the binary installs the same one")]
    rustls::crypto::ring::default_provider().install_default().ok();
    let bucket = json!({"bucket": "b", "endpoint": endpoint, "credentialsSecret": "keys", "secrets": secrets.path()});
    Store::open(&StoreConfig::S3(from(bucket))).unwrap()
}

/// A bucket that holds `content` as a snapshot. Every download breaks after 100 bytes, or at the offset `end`. It sends
/// no ETag, so the S3 client gives up at once, as it would after its last retry.
async fn breaking_bucket(content: &[u8], end: usize) -> (Store, StoredFile) {
    let (test_store, backup) = (TestStore::with(&[], &[]).await, TestStore::backup(1));
    let mut upload = Upload::begin(&test_store.store(), &backup).await.unwrap();
    upload.write(content).await.unwrap();
    let stored = upload.finish().await.unwrap();
    let file = test_store.store().read(&backup.snapshot(false)).await.unwrap().unwrap();
    let store = bucket(move |head| {
        let asked = head.lines().find_map(|line| line.strip_prefix("range: bytes=")?.strip_suffix('-')?.parse().ok());
        let (offset, size): (usize, _) = (asked.unwrap_or(0), file.len());
        let status = if asked.is_some() { "206 Partial Content" } else { "200 OK" };
        let (length, range) = (size - offset, format!("bytes {offset}-{}/{size}", size - 1));
        let head = format!("HTTP/1.1 {status}\r\ncontent-length: {length}\r\ncontent-range: {range}\r\n\r\n");
        [head.as_bytes(), &file[offset..size.min(offset + 100).min(end)]].concat()
    });
    (store.await, stored)
}

async fn download((store, stored): (Store, StoredFile)) -> anyhow::Result<Vec<u8>> {
    let file = tempfile::NamedTempFile::new()?;
    transfer::download(&store, &TestStore::backup(1), &stored, file.path()).await?;
    Ok(std::fs::read(file)?)
}

#[tokio::test]
async fn a_broken_download_is_resumed_for_as_long_as_it_gets_further() {
    let content: [u8; 2000] = rand::random();
    assert_eq!(download(breaking_bucket(&content, usize::MAX).await).await.unwrap(), content);
    download(breaking_bucket(&content, 250).await).await.unwrap_err();
}

#[tokio::test]
async fn a_bucket_in_another_region_is_named_as_such() {
    let store = bucket(|_| b"HTTP/1.1 301 Moved Permanently\r\ncontent-length: 0\r\n\r\n".into()).await;
    let error = store.read(&TestStore::backup(1).manifest()).await.unwrap_err();
    assert_eq!(error.to_string(), "the bucket is in another region: set s3.region");
}

#[tokio::test]
async fn a_listing_that_is_too_long_to_be_one_is_refused() {
    let length = (32 << 20) + 1;
    let head = format!("HTTP/1.1 200 OK\r\ncontent-length: {length}\r\n\r\n");
    let store = bucket(move |_| [head.as_bytes(), &vec![b' '; length]].concat()).await;
    let error = store.list(&TestStore::database().backups()).await.unwrap_err();
    assert_eq!(error.to_string(), "the answer to a listing is longer than 32 MiB: check s3.endpoint");
}
