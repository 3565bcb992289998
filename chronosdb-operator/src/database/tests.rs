use operator_core::{Meta, Time};
use serde_json::{Value, json};

use super::{Observed, observe::StoredSecret, plan::plan};
use crate::{
    api::database::ChronosDB,
    config::Config,
    lifecycle::{Step, World},
    pki::Files,
    record::{ClusterId, MemberId, Record, Seeded, Slot, StartCause},
};

fn database(spec: Value) -> ChronosDB {
    serde_json::from_value(json!({"metadata": {"namespace": "shop", "name": "orders", "uid": "u"}, "spec": spec}))
        .unwrap()
}

/// The children once the first volume has been seeded.
fn children(config: &Config, spec: Value) -> Vec<Value> {
    let (database, now) = (database(spec), Time::default());
    let first = plan(config, &database, &Observed::default(), now)
        .steps
        .pop()
        .and_then(|chains| chains.0.into_iter().flatten().next());
    let Some(super::plan::Action::Lifecycle(Step::Begin(mut record))) = first else { panic!("{first:?}") };
    let seeded = Seeded {
        incarnation: "1-abcdef".parse().unwrap(),
        cluster_id: ClusterId(10),
        member_id: MemberId(11),
        revision: 1,
    };
    record.commit(Slot::FIRST, &seeded, StartCause::Bootstrap, now);

    let data = json!({"data": {"server-ca.crt": "", "client.crt": "", "client.key": ""}});
    let files = Files::of(&serde_json::from_value(data).unwrap());
    let observed = Observed {
        world: World { record: Some(Record { stopped: false, ..*record }), ..World::default() },
        leaves: Some(StoredSecret { meta: Meta::default(), files, rotation: None }),
        ..Observed::default()
    };
    plan(config, &database, &observed, now).children.unwrap().iter().map(|child| child.manifest().clone()).collect()
}

fn stateful_set(spec: Value) -> Value {
    children(&Config::default(), spec).into_iter().find(|child| child["kind"] == "StatefulSet").unwrap()["spec"].take()
}

#[test]
fn children_of_a_default_database() {
    let config = Config { network_policy: true, pod_namespace: Some("operators".into()), ..Config::default() };
    insta::assert_yaml_snapshot!(children(&config, json!({})));
}

#[test]
fn users_labels_reach_neither_the_selector_nor_our_own() {
    let set = stateful_set(json!({"podLabels": {"team": "a", "db.novacraft.com/serving": "false"}}));
    assert_eq!(set["selector"], stateful_set(json!({}))["selector"]);
    let labels = &set["template"]["metadata"]["labels"];
    assert_eq!((&labels["team"], &labels["db.novacraft.com/serving"]), (&json!("a"), &json!("true")));
}

#[test]
fn extra_flags_stay_text() {
    let set = stateful_set(json!({"engine": {"extraFlags": ["--a=$(CHRONOSDB_POD_UID)"]}}));
    assert_eq!(set["template"]["spec"]["containers"][0]["args"], json!(["--a=$$(CHRONOSDB_POD_UID)"]));
}

#[test]
fn a_node_affinity_leaves_the_default_spread() {
    let affinity = stateful_set(json!({"affinity": {"nodeAffinity": {}}}))["template"]["spec"]["affinity"].take();
    assert!(affinity["nodeAffinity"].is_object() && affinity["podAntiAffinity"].is_object());
}

/// What this release stores, later ones must read. Add to this test, and never change what is in it.
#[test]
fn a_record_of_format_1_is_read_whole() {
    let engine = |version: &str| json!({"name": version, "version": version, "image": "etcd", "repository": null});
    let at = "2030-01-01T00:00:00Z";
    let stored = json!({
        "format": 1, "serial": 7, "owner": "u", "slots": 3, "stopped": false, "agentImage": "agent", "revision": "r",
        "cluster": {"incarnation": "1-abcdef", "clusterId": "a", "memberId": "b", "revision": 1},
        "members": {"0": {"id": "b", "learner": false, "claim": "c"}},
        "starting": {"cause": "Resume", "since": at},
        "engine": engine("3.5.16"),
        "settings": {
            "resources": null, "placement": {}, "podLabels": {}, "podAnnotations": {}, "imagePullSecrets": null,
            "quotaBytes": 1, "compactAfterSeconds": 2, "extraFlags": [], "restartedAt": null,
        },
        "upgrade": {
            "from": engine("3.5.16"), "to": engine("3.5.30"), "phase": "RolledBack", "since": at, "backup": "b",
            "cause": "c", "failedGeneration": 2,
        },
        "replacingSince": at,
        "spaceRepair": {"since": at, "revision": 5, "defragmented": [1]},
        "restore": {"name": "n", "uid": "u"},
        "restored": ["x"],
    });
    let parse = |stored: &Value| crate::record::store::parse(&stored.to_string());
    assert_eq!(json!(parse(&stored).unwrap()), stored);
    assert!(parse(&json!({"format": 2})).unwrap_err().to_string().contains("upgrade the operator"));
}

#[test]
fn an_image_that_never_started_is_not_taken_for_a_crash() {
    let status = json!({"name": "etcd", "state": {"waiting": {"reason": "CrashLoopBackOff"}}, "lastState": {"terminated": {"exitCode": 0}}});
    let annotations = json!({"db.novacraft.com/engine-image": "etcd:new", "db.novacraft.com/moved-at": ""});
    let metadata = json!({"labels": {"db.novacraft.com/component": "member"}, "annotations": annotations});
    let object = operator_core::Object::parse(
        &json!({"metadata": metadata, "status": {"containerStatuses": [status]}}).to_string(),
    );
    let (pod, _) = super::objects::pod(&object.unwrap()).unwrap().unwrap();
    assert!(pod.trouble.unwrap().message.starts_with("image etcd:new has not started"));
}
