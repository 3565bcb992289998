use chronosdb_api::{
    ChronosDB,
    database_status::{DatabaseStatus, UpgradePhase},
};
use chronosdb_etcd::{ClusterId, MemberId, admin::EndpointStatus};
use chronosdb_protocol::{
    Ordinal,
    agent_state::{Activity, AgentState},
    jobs::seed::SeededCluster,
};
use operator_core::{Meta, Plan, Time};
use serde_json::{Value, json};

use super::{
    desired,
    observe::{Observed, StoredSecret, objects},
    plan::{Action, Chains, plan},
    report::headline,
};
use crate::{
    config::Config,
    controllers::shared::fixtures,
    lifecycle::{Claim, LiveClaims, ObservedState, Pod, Step, WindowState},
    pki::secret,
    state::record::{StartCause, Upgrade},
};

fn database(spec: Value) -> ChronosDB {
    serde_json::from_value(json!({"metadata": {"namespace": "shop", "name": "orders", "uid": "u"}, "spec": spec}))
        .unwrap()
}

/// The children once the first volume has been seeded.
fn children(config: &Config, spec: Value) -> Vec<Value> {
    children_with(config, spec, |_| {})
}

fn children_with(config: &Config, spec: Value, change: impl FnOnce(&mut ObservedState)) -> Vec<Value> {
    plan_with(config, spec, change).children.unwrap().iter().map(|child| child.manifest().clone()).collect()
}

fn plan_with(config: &Config, spec: Value, change: impl FnOnce(&mut ObservedState)) -> Plan<Chains, DatabaseStatus> {
    let (database, now) = (database(spec), Time::default());
    let state = ObservedState { live_claims: LiveClaims::None, ..ObservedState::default() };
    let first = plan(config, &database, &Observed { state, ..Observed::default() }, now)
        .steps
        .pop()
        .and_then(|chains| chains.0.into_iter().flatten().next());
    let Some(Action::Lifecycle(Step::Begin(mut record))) = first else { panic!("{first:?}") };
    let seeded = SeededCluster {
        incarnation: "1-abcdef".parse().unwrap(),
        cluster_id: ClusterId(10),
        member_id: MemberId(11),
        revision: 1,
    };
    record.commit(Ordinal::FIRST, &seeded, StartCause::Bootstrap, now);

    let data = json!({"data": {"server-ca.crt": "", "client.crt": "", "client.key": ""}});
    let files = secret::files_of(&serde_json::from_value(data).unwrap());
    let mut observed = Observed {
        state: ObservedState { record: Some(record.with(|record| record.stopped = false)), ..ObservedState::default() },
        leaves: Some(StoredSecret { meta: Meta::default(), files, rotation: None }),
        ..Observed::default()
    };
    change(&mut observed.state);
    plan(config, &database, &observed, now)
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
fn without_a_quorum_no_drain_evicts_a_member_that_may_hold_the_last_copy() {
    let policy = |agent: Option<AgentState>| {
        let children = children_with(&Config::default(), json!({}), |state| {
            state.record.as_mut().unwrap().starting = None;
            state.pods.insert(Ordinal::FIRST, Pod { has_process: true, agent, ..Pod::default() });
        });
        children.iter().find_map(|child| child["spec"].get("unhealthyPodEvictionPolicy").cloned()).unwrap()
    };
    let without_files = AgentState { activity: Activity::Damaged { cause: String::new() }, ..AgentState::default() };
    assert_eq!([policy(None), policy(Some(without_files))], ["IfHealthyBudget"; 2]);
    assert_eq!(policy(Some(AgentState { has_data: true, ..AgentState::default() })), "AlwaysAllow");
}

#[test]
fn the_network_policy_admits_tenants_only_while_authentication_is_on_and_stays_on() {
    let config = Config { network_policy: true, ..Config::default() };
    let admits = |(is_managed, is_on): (bool, bool)| {
        let spec = json!({"auth": {"tenants": [{"namespace": "team-a", "prefix": "/a/"}]}});
        let children = children_with(&config, spec, |state| {
            let record = state.record.as_mut().unwrap();
            (record.settings.auth, record.auth_since) = (is_managed, is_on.then(Time::default));
        });
        json!(children).to_string().contains("team-a")
    };
    assert_eq!([(true, true), (true, false), (false, true)].map(admits), [true, false, false]);
}

#[test]
fn extra_flags_stay_text() {
    let set = stateful_set(json!({"engine": {"extraFlags": ["--a=$(CHRONOSDB_POD_UID)"]}}));
    assert_eq!(set["template"]["spec"]["containers"][0]["args"][0], "--a=$$(CHRONOSDB_POD_UID)");
}

#[test]
fn the_corruption_check_is_on_unless_the_user_has_set_it() {
    let args = |spec| stateful_set(spec)["template"]["spec"]["containers"][0]["args"].take();
    assert_eq!(args(json!({})), json!(["--experimental-corrupt-check-time=10m"]));
    assert_eq!(args(json!({"version": "3.6.1"})), json!(["--corrupt-check-time=10m"]));
    let own = json!(["--experimental-corrupt-check-time=0s"]);
    assert_eq!(args(json!({"engine": {"extraFlags": own}})), own);
}

#[test]
fn a_node_affinity_leaves_the_default_spread() {
    let affinity = stateful_set(json!({"affinity": {"nodeAffinity": {}}}))["template"]["spec"]["affinity"].take();
    assert!(affinity["nodeAffinity"].is_object() && affinity["podAntiAffinity"].is_object());
}

#[test]
fn an_image_that_never_started_is_not_taken_for_a_crash() {
    let status = json!({"name": "etcd", "state": {"waiting": {"reason": "CrashLoopBackOff"}}, "lastState": {"terminated": {"exitCode": 0}}});
    let annotations = json!({"db.novacraft.com/engine-image": "etcd:new", "db.novacraft.com/moved-at": ""});
    let metadata = json!({"labels": {"db.novacraft.com/component": "member"}, "annotations": annotations});
    let object = operator_core::Object::parse(
        &json!({"metadata": metadata, "status": {"containerStatuses": [status]}}).to_string(),
    );
    let (pod, _) = objects::pod(&object.unwrap()).unwrap().unwrap();
    assert!(pod.trouble.unwrap().message.starts_with("image etcd:new has not started"));
}

#[test]
fn members_have_no_empty_dir_unless_the_first_release_made_them() {
    let has_empty_dir = |renewed| {
        let children =
            children_with(&Config::default(), json!({}), |it| it.record.as_mut().unwrap().template.renewed = renewed);
        json!(children).to_string().contains("emptyDir")
    };
    assert_eq!([has_empty_dir(true), has_empty_dir(false)], [false, true]);
}

#[test]
fn a_window_is_open_from_each_time_of_its_schedule_in_its_zone() {
    let window = |zone: &str, now: &str| {
        let spec = json!({"maintenanceWindow": {"schedule": "0 2 * * 6", "duration": "3h", "timeZone": zone}});
        desired::desired_state(&Config::default(), &database(spec), &ObservedState::default(), now.parse().unwrap())
            .window
    };
    let until = |time: &str| WindowState::ClosedUntil(time.parse().unwrap());
    assert_eq!(window("Europe/Berlin", "2030-01-05T00:59:59Z"), until("2030-01-05T01:00:00Z"));
    assert_eq!(window("Europe/Berlin", "2030-01-05T01:00:00Z"), WindowState::Open);
    assert_eq!(window("Europe/Berlin", "2030-01-05T03:59:59Z"), WindowState::Open);
    assert_eq!(window("Europe/Berlin", "2030-01-05T04:00:00Z"), until("2030-01-12T01:00:00Z"));
    assert!(matches!(window("Berlin", "2030-01-05T01:00:00Z"), WindowState::Invalid(_)));
}

#[test]
fn a_smaller_size_lowers_the_quota_only_once_a_volume_is_smaller_and_the_data_fits() {
    let quota = |volumes: u64, data: Option<u64>| {
        let database = database(json!({"storage": {"size": "1Gi"}}));
        let mut record = fixtures::database_info(json!({})).record;
        record.settings.quota_bytes = 2 << 30;
        let claim = Claim { bound: true, requested: volumes << 30, capacity: volumes << 30, ..Claim::default() };
        let engine = data.map(|size| EndpointStatus {
            cluster_id: ClusterId(1),
            id: MemberId(1),
            version: None,
            leader: None,
            current: true,
            revision: 1,
            size: size << 20,
            size_in_use: 0,
            out_of_space: false,
            corrupt: false,
        });
        let (claims, pods) =
            ([(Ordinal::FIRST, claim)].into(), [(Ordinal::FIRST, Pod { engine, ..Pod::default() })].into());
        let state = ObservedState { record: Some(record), claims, pods, ..ObservedState::default() };
        desired::desired_state(&Config::default(), &database, &state, Time::default()).settings.quota_bytes >> 20
    };
    assert_eq!([quota(8, Some(1)), quota(1, Some(1)), quota(1, Some(400)), quota(1, None)], [2048, 256, 2048, 2048]);
}

#[test]
fn the_message_begins_with_the_worst_that_is_true() {
    use operator_core::{Condition, Health};

    let message = |mut health: Health, condition: Condition| {
        headline::complete(&mut health, &Default::default(), &[condition], None);
        health.message
    };
    let (well, down) = (Health::ready("Healthy", "all well"), Health::stalled("QuorumLost", "no quorum"));
    let failing = Condition::new("BackupFailing", true, "LastBackupFailed", "wrong key");
    assert_eq!(message(well.clone(), failing.clone()), "backups fail: wrong key; all well");
    assert_eq!(message(down, failing), "no quorum; backups fail: wrong key");
    let archive = |reason| Condition::new("Archiving", false, reason, "why");
    assert_eq!(message(well.clone(), archive("Failing")), "changes are not archived: why; all well");
    assert_eq!(message(well, archive("Starting")), "all well");
}

#[test]
fn a_full_database_is_not_also_called_nearly_full() {
    use operator_core::Health;

    let status = serde_json::from_value(json!({"sizeBytes": 99, "quotaBytes": 100, "usage": "99%"})).unwrap();
    let message = |mut health: Health| {
        headline::complete(&mut health, &status, &[], None);
        health.message
    };
    assert_eq!(message(Health::ready("Healthy", "all well")), "the data is near its quota, at 99%; all well");
    assert_eq!(message(Health::stalled("OutOfSpace", "it is full")), "it is full");
}

#[test]
fn a_rollback_stops_alerting_once_the_spec_asks_for_the_running_version() {
    let config = Config::default();
    let engine = |name| config.catalog.resolve(name, None, &config.engine_repository, []).unwrap();
    let alerts = |version| {
        let plan = plan_with(&config, json!({"version": version}), |state| {
            let (record, from, to) = (state.record.as_mut().unwrap(), engine("3.5.33"), engine("3.5.34"));
            record.engine = from.clone();
            record.upgrade = Some(Upgrade {
                from,
                to,
                phase: UpgradePhase::RolledBack,
                since: Time::default(),
                backup: None,
                cause: None,
                failed_generation: Some(0),
            });
        });
        assert_eq!(plan.status.upgrade.unwrap().phase, UpgradePhase::RolledBack);
        format!("{:?}", plan.gauges).contains("upgrade_phase")
    };
    assert_eq!(["3.5.34", "3.5.33"].map(alerts), [true, false]);
}

#[test]
fn databases_that_are_reconciled_together_are_next_polled_apart_and_then_every_ten_seconds() {
    let mut in_each_second = [0; 10];
    for uid in 0..1000 {
        let mut database = database(json!({"version": "0.0.1"}));
        database.metadata.uid = Some(uid.to_string());
        let wake = |now| plan(&Config::default(), &database, &Observed::default(), now).wake.unwrap();
        let first = wake(Time::default());
        in_each_second[(first.as_millis() as usize - 1) / 1000] += 1;
        assert_eq!(wake(Time::default() + first).as_millis(), 10_000);
    }
    assert!(in_each_second.iter().all(|count| (50..150).contains(count)), "{in_each_second:?}");
}
