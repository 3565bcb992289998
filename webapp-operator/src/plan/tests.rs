use std::sync::Arc;

use operator_core::{Child, Object};
use serde_json::{Value, json};

use super::{
    metadata::{legacy_selector, selector},
    *,
};
use crate::observed::{CONFIGURATION, TEMPLATE};

fn at(seconds: i64) -> Time {
    Time::from_timestamp(1_000_000 + seconds, 0).unwrap()
}

fn app(mut spec: Value) -> WebApp {
    spec["image"] = "shop:1".into();
    serde_json::from_value(json!({"metadata": {"name": "shop", "namespace": "team"}, "spec": spec})).unwrap()
}

fn children(app: &WebApp, observed: &Observed) -> Vec<Child> {
    plan(app, observed, at(0)).children.unwrap()
}

fn manifest(app: &WebApp, observed: &Observed, kind: &str) -> Value {
    let all = children(app, observed);
    all.iter().map(Child::manifest).find(|child| child["kind"] == kind).cloned().unwrap_or_default()
}

/// The cluster once the app's Deployment has been applied, and has this status.
fn deployed(app: &WebApp, status: Value) -> Observed {
    let mut deployment = manifest(app, &Observed::default(), "Deployment");
    deployment["status"] = status;
    Observed { deployment: serde_json::from_value(deployment).unwrap(), ..Observed::default() }
}

fn counts(all: u32, updated: u32, available: u32) -> Value {
    json!({"replicas": all, "updatedReplicas": updated, "readyReplicas": available, "availableReplicas": available})
}

/// A rollout whose one new pod has this status.
fn rolling(app: &WebApp, status: Value) -> Observed {
    let mut observed = deployed(app, counts(2, 1, 1));
    let annotations = json!({TEMPLATE: observed.deployment.as_ref().unwrap().pod_annotation(TEMPLATE)});
    let metadata = json!({"name": "shop-a", "creationTimestamp": at(0), "annotations": annotations});
    let pod = json!({"metadata": metadata, "spec": {"nodeName": "node"}, "status": status});
    observed.pods.push(Arc::new(Object::parse(&pod.to_string()).unwrap()));
    observed
}

fn container(state: Value) -> Value {
    json!({"phase": "Running", "containerStatuses": [{"name": "webapp", "state": state}]})
}

#[test]
fn children_of_an_image_alone() {
    insta::assert_yaml_snapshot!(children(&app(json!({})), &Observed::default()));
}

#[test]
fn children_with_every_option() {
    let spec = serde_saphyr::from_str(
        r#"
        replicas: 3
        port: 8080
        service: {type: LoadBalancer, port: 8000, nodePort: 30080, annotations: {lb: internal}}
        ingress: {host: shop.example.com, extraHosts: [www.example.com], className: nginx, tlsSecretName: tls}
        route: {parentRefs: [{name: public, namespace: gateways}], hostnames: [shop.example.com], path: /shop}
        autoscaling: {minReplicas: 3, maxReplicas: 9}
        disruptionBudget: {minAvailable: 50%}
        command: [serve]
        args: [--verbose]
        env: [{name: MODE, value: live}]
        envFrom: [{secretRef: {name: shop}}]
        resources: {limits: {cpu: 1}}
        readinessProbe: {httpGet: {path: /ready, port: http}}
        livenessProbe: {httpGet: {path: /live, port: http}}
        startupProbe: {tcpSocket: {port: http}}
        lifecycle: {postStart: {exec: {command: [warm]}}}
        volumes: [{name: cache, emptyDir: {}}]
        volumeMounts: [{name: cache, mountPath: /cache}]
        initContainers: [{name: migrate, image: "shop:1"}]
        imagePullPolicy: Always
        imagePullSecrets: [{name: registry}]
        restricted: true
        securityContext: {capabilities: {add: [NET_BIND_SERVICE]}}
        podSecurityContext: {runAsUser: 101}
        serviceAccountName: shop
        automountServiceAccountToken: false
        nodeSelector: {pool: web}
        tolerations: [{key: web, operator: Exists}]
        affinity: {nodeAffinity: {}}
        topologySpreadConstraints: [{topologyKey: zone, maxSkew: 1, whenUnsatisfiable: DoNotSchedule}]
        priorityClassName: high
        podLabels: {team: sales}
        podAnnotations: {note: text}
        strategy: {type: Recreate}
        minReadySeconds: 10
        terminationGracePeriodSeconds: 6
        "#,
    );
    insta::assert_yaml_snapshot!(children(&app(spec.unwrap()), &Observed::default()));
}

#[test]
fn only_a_whole_rollout_of_the_present_spec_is_ready() {
    let shop = app(json!({"replicas": 2}));
    let is_ready = |app: &WebApp, observed: &Observed| plan(app, observed, at(0)).health.is_ready();
    assert!(is_ready(&shop, &deployed(&shop, counts(2, 2, 2))));
    for status in [counts(3, 2, 2), counts(2, 1, 2), counts(2, 2, 1)] {
        assert!(!is_ready(&shop, &deployed(&shop, status)));
    }
    let mut observed = deployed(&shop, counts(2, 2, 2));
    assert!(!is_ready(&app(json!({"replicas": 2, "port": 81})), &observed));
    assert!(!is_ready(&app(json!({"replicas": 3})), &observed));
    observed.deployment.as_mut().unwrap().metadata.generation = 2;
    assert!(!is_ready(&shop, &observed));
}

#[test]
fn a_failing_new_pod_stalls_and_a_failing_old_one_does_not() {
    let shop = app(json!({}));
    let mut observed = rolling(&shop, container(json!({"terminated": {"exitCode": 3}})));
    assert_eq!(plan(&shop, &observed, at(0)).health.message, "pod shop-a: container webapp exited with code 3");
    Arc::make_mut(&mut observed.pods[0]).summary.template = None;
    assert_eq!(plan(&shop, &observed, at(0)).health.reason, "RollingOut");
}

#[test]
fn a_failing_probe_is_named_soon_and_stalls_only_after_the_time_to_start() {
    let outcome = |spec: Value, seconds| {
        let shop = app(spec);
        let health =
            plan(&shop, &rolling(&shop, container(json!({"running": {"startedAt": at(0)}}))), at(seconds)).health;
        (health.message.contains("on port 81 is failing"), health.is_stalled())
    };
    assert_eq!(
        [1, 6, 31].map(|after| outcome(json!({"port": 81}), after)),
        [(false, false), (true, false), (true, true)]
    );
    let slow = json!({"startupProbe": {"tcpSocket": {"port": 81}, "failureThreshold": 30}});
    assert_eq!([300, 331].map(|after| outcome(slow.clone(), after)), [(true, false), (true, true)]);
}

#[test]
fn a_volume_that_cannot_be_mounted_is_named() {
    let shop = app(json!({}));
    let mut observed = rolling(&shop, json!({"phase": "Pending"}));
    assert!(plan(&shop, &observed, at(0)).wake.is_some());
    observed.warnings.insert("shop-a".into(), "secret \"keys\" not found".into());
    assert_eq!(plan(&shop, &observed, at(9)).health.message, "pod shop-a: secret \"keys\" not found");
}

#[test]
fn events_are_read_only_for_a_pod_that_is_slow_and_not_being_deleted() {
    let mut observed = rolling(&app(json!({})), json!({"phase": "Pending"}));
    assert_eq!([1, 9].map(|after| pod_to_explain(&observed, at(after)).is_some()), [false, true]);
    Arc::make_mut(&mut observed.pods[0]).meta.deleting = true;
    assert_eq!(pod_to_explain(&observed, at(9)), None);
}

#[test]
fn the_url_is_the_most_public_address() {
    let url = |spec: Value, address: Value| {
        let service = serde_json::from_value(json!({"status": {"loadBalancer": {"ingress": [address]}}})).unwrap();
        plan(&app(spec), &Observed { service, ..Observed::default() }, at(0)).status.url.unwrap()
    };
    assert_eq!(url(json!({}), json!({})), "http://shop.team.svc");
    assert_eq!(
        url(json!({"service": {"type": "LoadBalancer", "port": 81}}), json!({"ip": "fd00::1"})),
        "http://[fd00::1]:81"
    );
    let ingress = json!({"host": "*.a.org", "extraHosts": ["a.org"], "path": "/shop", "tlsSecretName": "tls"});
    assert_eq!(url(json!({"ingress": ingress}), json!({})), "https://a.org/shop");
    assert_eq!(url(json!({"route": {"parentRefs": [], "hostnames": ["b.org"]}}), json!({})), "http://b.org");
}

#[test]
fn a_route_without_the_gateway_api_stalls_and_the_rest_is_applied() {
    let observed = Observed { lacks_gateway_api: true, ..Observed::default() };
    let plan = plan(&app(json!({"route": {"parentRefs": [{"name": "public"}]}})), &observed, at(0));
    assert_eq!((plan.health.reason, plan.children.unwrap().len()), ("GatewayApiMissing", 2));
}

#[test]
fn a_new_autoscaler_starts_from_the_count_that_runs() {
    let mut observed = deployed(&app(json!({"replicas": 5})), counts(5, 5, 5));
    let shop = app(json!({"autoscaling": {"minReplicas": 2, "maxReplicas": 9}}));
    assert_eq!(plan(&shop, &observed, at(0)).steps, [Step::Scale(5)]);
    assert_eq!(manifest(&shop, &observed, "Deployment")["spec"]["replicas"], 5);
    assert!(manifest(&shop, &observed, "HorizontalPodAutoscaler").is_null());

    observed.has_autoscaler = true;
    assert_eq!(plan(&shop, &observed, at(0)).steps, [Step::Scale(5)]);
    assert!(manifest(&shop, &observed, "HorizontalPodAutoscaler").is_object());
}

#[test]
fn a_count_that_somebody_asked_for_is_raised_only_to_the_autoscalers_minimum() {
    let mut observed = deployed(&app(json!({"replicas": 5})), counts(5, 5, 5));
    let steps = |replicas: u32, minimum: u32, observed: &Observed| {
        let autoscaling = json!({"minReplicas": minimum, "maxReplicas": 9});
        plan(&app(json!({"replicas": replicas, "autoscaling": autoscaling})), observed, at(0)).steps
    };
    assert_eq!([steps(3, 2, &observed), steps(2, 3, &observed)], [vec![], vec![Step::Scale(3)]]);
    observed.has_autoscaler = true;
    assert_eq!(steps(1, 1, &observed), []);
}

#[test]
fn a_legacy_service_is_narrowed_only_when_all_pods_are_ours() {
    let shop = app(json!({}));
    let selectors = |status: Value| {
        let mut observed = deployed(&shop, status);
        observed.deployment.as_mut().unwrap().spec.selector.match_labels.remove(APP_LABEL);
        observed.service = Some(Default::default());
        let [deployment, service] = ["Deployment", "Service"].map(|kind| manifest(&shop, &observed, kind));
        [deployment["spec"]["selector"]["matchLabels"].clone(), service["spec"]["selector"].clone()]
    };
    assert_eq!(selectors(counts(2, 1, 1)), [legacy_selector(&shop), legacy_selector(&shop)]);
    assert_eq!(selectors(counts(1, 1, 1)), [legacy_selector(&shop), selector(&shop)]);
}

#[test]
fn switching_the_operators_watch_off_restarts_nothing() {
    let shop = app(json!({"restartOnConfigChange": true}));
    let configuration = Some(crate::configuration::ConfigHash { hash: "hash".into(), is_complete: true });
    let watched = manifest(&shop, &Observed { configuration, ..Observed::default() }, "Deployment");
    assert_eq!(watched["spec"]["template"]["metadata"]["annotations"][CONFIGURATION], "hash");
    let observed = Observed { deployment: serde_json::from_value(watched.clone()).unwrap(), ..Observed::default() };
    assert_eq!(manifest(&shop, &observed, "Deployment"), watched);
    assert_eq!(plan(&shop, &observed, at(0)).health.reason, "ConfigNotWatched");
}
