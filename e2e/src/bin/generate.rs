//! `make generate`: rewrites every file that follows from the operators' types and the charts.

#[tokio::main(flavor = "current_thread")]
async fn main() {
    e2e::generate::write().await;
}
