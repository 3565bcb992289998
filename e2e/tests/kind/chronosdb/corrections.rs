//! Specs that were wrong, and are corrected.

use super::*;

#[tokio::test]
async fn a_lone_member_that_lacks_memory_or_hangs_gets_the_corrected_spec() {
    let site = Site::new().await;
    let writer = site.start(json!({"replicas": 1})).await;
    let limit = async |memory: &str| site.change(json!({"resources": {"limits": {"memory": memory}}})).await;

    limit("12Mi").await;
    let names_limit = |status: &Value| status["members"][0]["message"].text().contains("limit of 12Mi");
    site.until("the limit to be named", names_limit).await;
    limit("512Mi").await;
    site.ready().await;

    // Neither etcd nor the agent answers, so that nobody in the pod can say whether the data is on the volume.
    let hung = site.pods().await;
    site.signal_engine("db-0", "STOP").await;
    site.signal_containers("db-0", "STOP").await;
    limit("600Mi").await;
    site.wait("Pod", "db-0", "to be deleted", |pod| pod.is_terminating() || pod.uid() != hung["db-0"]).await;
    site.kill_containers("db-0").await;
    site.ready().await;
    assert_eq!(site.get("Pod", "db-0").await["spec"]["containers"][0]["resources"]["limits"]["memory"], "600Mi");
    writer.verify().await;
}
