//! A member that runs out of memory.

use super::*;

#[tokio::test]
async fn a_member_that_runs_out_of_memory_is_named_with_its_limit() {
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
}
