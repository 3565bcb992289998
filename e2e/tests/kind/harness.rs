//! The fixtures that other tests rely on really work.

use e2e::kind;

#[tokio::test]
async fn fixtures_are_reached_through_their_service() {
    let ns = kind::namespace(&[]).await;
    ns.restrict().await;
    ns.minio().await;
    ns.fetch("minio", 9000, "/minio/health/ready").await;
}
