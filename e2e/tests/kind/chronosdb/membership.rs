//! Scaling, and what outlives the resource.

use super::*;

#[tokio::test]
async fn any_size_is_reached_with_every_write_and_no_volume_left_over() {
    let site = Site::new().await;
    let alarms = site.watch_alarms(NAME).await;
    let writer = site.start(json!({"auth": {"enabled": true}})).await;
    let first = member_ids(&site.ready().await);

    for replicas in [5, 3, 1, 3] {
        site.scale(KIND, NAME, replicas).await;
        let status = site.ready().await;
        note_pause(&writer, &format!("scaling to {replicas}")).await;
        if replicas == 5 {
            site.change(json!({"restartedAt": "with five"})).await;
            site.ready().await;
            note_pause(&writer, "a restart of five").await;
        }
        assert_eq!((&status["replicas"], &status["readyReplicas"]), (&json!(replicas), &json!(replicas)));
        let listed = site.database(NAME).await.client().await.member_list().await.unwrap();
        assert_eq!(listed.members().iter().filter(|member| !member.is_learner()).count(), replicas as usize);
        for kind in ["Pod", "PersistentVolumeClaim"] {
            site.wait_list(kind, MEMBERS, "one for each member", |found| found.len() == replicas as usize).await;
        }
        assert_eq!(site.find("PodDisruptionBudget", "db-members").await.is_some(), replicas >= 3);
    }
    let last = member_ids(&site.ready().await);
    assert_eq!(first["db-0"], last["db-0"]);
    assert_ne!(first["db-1"], last["db-1"]);

    // Changed again midway, to an even size.
    site.scale(KIND, NAME, 6).await;
    site.until("a fourth member", |status| status["replicas"].as_u64() > Some(3)).await;
    site.scale(KIND, NAME, 2).await;
    assert_eq!(site.ready().await["readyReplicas"], 2);
    assert!(site.get(KIND, NAME).await.is("EvenSize"));
    writer.verify().await;
    alarms.assert_none().await;
}

#[tokio::test]
async fn data_outlives_the_pods_the_children_and_the_resource() {
    let site = Site::new().await;
    let writer = site.start(json!({})).await;
    let (before, pods) = (site.ready().await, site.pods().await);

    for (kind, name) in [
        ("ConfigMap", "db-record"),
        ("Service", "db-client"),
        ("Service", "db-peers"),
        ("Secret", "db-client-tls"),
        ("Secret", "db-member-tls"),
    ] {
        let old = site.get(kind, name).await;
        site.delete(kind, name).await;
        site.wait(kind, name, "to come back", |new| new.uid() != old.uid()).await;
    }
    writer.wait_for_write().await;
    assert_eq!(site.pods().await, pods);

    let renewed = async |old: &BTreeMap<String, String>| {
        let are_new = |found: &[Value]| {
            found.len() == 3 && found.iter().all(|pod| pod.is("Ready") && old[pod.name()] != pod.uid())
        };
        site.wait_list("Pod", MEMBERS, "three new pods", are_new).await;
        writer.wait_for_write().await;
        site.pods().await
    };
    site.kubectl(&["delete", "pods", "--wait=false", "--selector", MEMBERS]).await;
    let pods = renewed(&pods).await;
    site.delete("StatefulSet", NAME).await;
    renewed(&pods).await;

    // It comes back under a spec that asks for fewer members than it had.
    site.delete(KIND, NAME).await;
    site.wait_list("Pod", MEMBERS, "no pods", <[_]>::is_empty).await;
    site.declare(json!({"replicas": 1, "storage": {"whenDeleted": "Delete"}})).await;
    let after = site.ready().await;
    assert_eq!(after["clusterId"], before["clusterId"]);
    assert_eq!(member_ids(&after).into_values().collect::<Vec<_>>(), [member_ids(&before)["db-0"].clone()]);
    writer.verify().await;

    site.delete(KIND, NAME).await;
    for (kind, name) in [("PersistentVolumeClaim", "data-db-0"), ("ConfigMap", "db-record"), ("Secret", "db-ca")] {
        site.wait_gone(kind, name).await;
    }
}
