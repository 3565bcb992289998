//! A member that runs out of memory.

use super::*;

#[tokio::test]
async fn a_member_that_runs_out_of_memory_is_named_with_its_limit_also_in_a_report() {
    let site = Site::new().await;
    let spec = json!({"replicas": 1, "resources": {"requests": {"cpu": "10m"}, "limits": {"memory": "200Mi"}}});
    let metadata = json!({"name": NAME});
    site.create(json!({"apiVersion": "db.novacraft.com/v1alpha1", "kind": KIND, "metadata": metadata, "spec": spec}))
        .await;
    let before = site.ready().await;

    // etcd builds the whole answer in memory: 100 copies of 10 MB.
    let mut client = site.database(NAME).await.client().await;
    for key in 0..10 {
        client.put(format!("large/{key}"), vec![1; 1 << 20], None).await.unwrap();
    }
    let read = etcd_client::TxnOp::get("large/", Some(etcd_client::GetOptions::new().with_prefix()));
    client.txn(etcd_client::Txn::new().and_then(vec![read; 100])).await.unwrap_err();

    let says_so = |status: &Value| {
        status["members"][0]["message"].as_str().is_some_and(|it| it.contains("out of memory, with a limit of 200Mi"))
    };
    site.until("the member's message", says_so).await;
    assert_eq!(member_ids(&site.ready().await), member_ids(&before));

    let report = site.report(NAME, site.cluster().kubeconfig()).await;
    let has = |path: &str, words: &str| report.get(path).is_some_and(|text| text.contains(words));
    let is_agents_word = has("state/db-0/state.json", r#""limitBytes":209715200"#);
    assert!(is_agents_word || has("resources/pods/db-0.json", "OOMKilled"), "{}", report["missing.txt"]);
    assert!(has("state/db-0/status.json", "dbSize") && has("state/db-0/members.json", "db-0"));
    assert!(has("state/db-0/metrics.txt", "etcd_server_has_leader") && has("logs/db-0/etcd.log", "ready to serve"));
    assert!(report.keys().any(|path| path.starts_with("operator/") && path.ends_with(".log")));

    site.kill_containers("db-0").await;
    let is_restarted = |pod: &Value| pod["status"]["containerStatuses"][0]["lastState"]["terminated"].is_object();
    site.wait("Pod", "db-0", "its restart", is_restarted).await;
    let report = site.report(NAME, site.cluster().kubeconfig()).await;
    assert!(report["logs/db-0/etcd.previous.log"].contains("ready to serve"));
}
