//! Nodes that are drained, or die.

use e2e::{Object, Operator, kind};
use serde_json::json;

use crate::chronosdb::{Site, member_ids, note_pause};

#[tokio::test]
async fn a_drain_keeps_the_quorum_and_a_dead_nodes_member_is_replaced() {
    let site = Site::restricted(kind::exclusive_namespace(&[Operator::ChronosDb]).await).await;
    let writer = site.start(json!({})).await;
    let status = site.ready().await;
    let on = |node: &str| {
        status["members"].items().iter().find(|it| it["node"] == node).expect("members are spread")["name"].text()
    };
    let [first, second] = &site.workers().await[..] else { panic!("two workers are needed") };

    let drained = site.drain_node(first).await;
    note_pause(&writer, "a drain").await;
    site.wait("PodDisruptionBudget", "db-members", "no room", |it| it["status"]["disruptionsAllowed"] == 0).await;
    let eviction = json!({"apiVersion": "policy/v1", "kind": "Eviction", "metadata": {"name": on(second)}});
    let path = format!("/api/v1/namespaces/{}/pods/{}/eviction?dryRun=All", site.name(), on(second));
    let request =
        http::Request::post(path).header("content-type", "application/json").body(eviction.to_string().into());
    let refusal = site.client().request_text(request.unwrap()).await.unwrap_err().to_string();
    assert!(refusal.contains("disruption budget"), "{refusal}");
    site.until("the member to be missed", |status| status["phase"] == "Degraded").await;
    drop(drained);
    assert_eq!(member_ids(&site.ready().await), member_ids(&status));

    site.change(json!({"healing": {"replaceAfter": "5s"}})).await;
    let _frozen = site.freeze_node(second).await;
    let healed = Site(site.within(300)).replaced(&status, on(second)).await;
    assert!(healed["members"].items().iter().all(|member| member["node"] != *second));
    writer.verify().await;
}
