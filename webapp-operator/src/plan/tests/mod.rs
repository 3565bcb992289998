mod adoption;
mod fuzz;
mod mistakes;
mod pods;
mod release;
mod serving;

use std::sync::Arc;

use operator_core::Object;
use serde_json::{Value, json};

use super::*;
use crate::names::{CONFIGURATION, TEMPLATE};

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

/// The cluster once the app's children have been applied, and its Deployment has this status.
fn deployed(app: &WebApp, status: Value) -> Observed {
    let mut observed = Observed::default();
    render(app).children.iter().for_each(|child| store(&mut observed, child.manifest()));
    observed.autoscaler = None;
    observed.deployment.as_mut().unwrap().status = serde_json::from_value(status).unwrap();
    observed
}

/// Observes a child.
fn store(observed: &mut Observed, child: &Value) {
    fn decode<T: serde::de::DeserializeOwned>(child: &Value) -> Option<T> {
        serde_json::from_value(child.clone()).unwrap()
    }
    match child["kind"].as_str().unwrap() {
        "Deployment" => observed.deployment = decode(child),
        "Ingress" => observed.ingress = decode(child),
        "HTTPRoute" => observed.route = decode(child),
        "HorizontalPodAutoscaler" => observed.autoscaler = decode(child),
        "Service" => {
            observed.services.retain(|service| service.metadata.name != child["metadata"]["name"]);
            observed.services.extend(decode(child));
        }
        _ => {}
    }
}

/// Observes the app's child of a kind, with this status.
fn report(observed: &mut Observed, app: &WebApp, kind: &str, status: Value) {
    let mut child = render(app).children.iter().map(Child::manifest).find(|it| it["kind"] == kind).unwrap().clone();
    child["status"] = status;
    store(observed, &child);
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
    insta::assert_yaml_snapshot!(render(&app(spec.unwrap())).children);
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
fn a_new_autoscaler_starts_from_the_count_that_runs() {
    let mut observed = deployed(&app(json!({"replicas": 5})), counts(5, 5, 5));
    let shop = app(json!({"autoscaling": {"minReplicas": 2, "maxReplicas": 9}}));
    assert_eq!(plan(&shop, &observed, at(0)).steps, [Step::Scale(5)]);
    assert_eq!(manifest(&shop, &observed, "Deployment")["spec"]["replicas"], 5);
    assert!(manifest(&shop, &observed, "HorizontalPodAutoscaler").is_null());

    report(&mut observed, &shop, "HorizontalPodAutoscaler", json!({}));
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
    report(&mut observed, &app(json!({"autoscaling": {"maxReplicas": 9}})), "HorizontalPodAutoscaler", json!({}));
    assert_eq!(steps(1, 1, &observed), []);
}

#[test]
fn a_legacy_service_is_narrowed_only_when_all_pods_are_ours() {
    let (shop, legacy) = (app(json!({})), json!({"app": "shop"}));
    let selectors = |status: Value| {
        let mut observed = deployed(&shop, status);
        observed.deployment.as_mut().unwrap().spec.selector = json!({"matchLabels": legacy});
        observed.services[0].spec.selector = legacy.clone();
        let [deployment, service] = ["Deployment", "Service"].map(|kind| manifest(&shop, &observed, kind));
        [deployment["spec"]["selector"]["matchLabels"].clone(), service["spec"]["selector"].clone()]
    };
    assert_eq!(selectors(counts(2, 1, 1)), [legacy.clone(), legacy.clone()]);
    assert_eq!(selectors(counts(1, 1, 1)), [legacy.clone(), json!({"app": "shop", APP_LABEL: "shop"})]);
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

#[test]
fn init_containers_quote_their_log_from_the_next_rollout_on() {
    let spec = |port| app(json!({"port": port, "initContainers": [{"name": "migrate", "image": "shop:1"}]}));
    let policy = |deployment: Value| {
        deployment["spec"]["template"]["spec"]["initContainers"][0].get("terminationMessagePolicy").cloned()
    };
    // As the first release wrote it.
    let mut running = manifest(&spec(80), &Observed::default(), "Deployment");
    let template = &mut running["spec"]["template"];
    template["spec"]["initContainers"][0].as_object_mut().unwrap().remove("terminationMessagePolicy").unwrap();
    template["metadata"]["annotations"] = json!({});
    template["metadata"]["annotations"][TEMPLATE] = operator_core::digest(template).into();
    let mut observed = Observed::default();
    store(&mut observed, &running);

    assert_eq!(manifest(&spec(80), &observed, "Deployment"), running);
    assert_eq!(policy(manifest(&spec(81), &observed, "Deployment")), Some(json!("FallbackToLogsOnError")));
}

#[test]
fn one_limit_of_the_strategy_leaves_the_other_at_our_default() {
    let limits = |given: Value| {
        let shop = app(json!({"strategy": {"rollingUpdate": given}}));
        manifest(&shop, &Observed::default(), "Deployment")["spec"]["strategy"]["rollingUpdate"].clone()
    };
    assert_eq!(limits(json!({"maxSurge": 2})), json!({"maxSurge": 2, "maxUnavailable": 0}));
    assert_eq!(limits(json!({"maxUnavailable": 1})), json!({"maxSurge": "25%", "maxUnavailable": 1}));
    assert_eq!(limits(json!({"maxSurge": 0})), json!({"maxSurge": 0, "maxUnavailable": "25%"}));
}

#[test]
fn a_renamed_port_is_reached_by_its_number_until_the_old_pods_are_gone() {
    let renamed = app(json!({"port": 8080, "portName": "grpc"}));
    let target =
        |observed: &Observed| manifest(&renamed, observed, "Service")["spec"]["ports"][0]["targetPort"].clone();
    let mut observed = deployed(&app(json!({"port": 8080})), counts(1, 1, 1));
    assert_eq!(target(&observed), 8080);
    report(&mut observed, &renamed, "Deployment", counts(2, 1, 1));
    assert_eq!(target(&observed), 8080);
    report(&mut observed, &renamed, "Deployment", counts(1, 1, 1));
    assert_eq!(target(&observed), "grpc");
}

#[test]
fn a_suspended_app_has_no_pods_and_keeps_all_else() {
    let (running, suspended) = (app(json!({"replicas": 3})), app(json!({"replicas": 3, "suspended": true})));
    let mut expected: Vec<_> = render(&running).children.iter().map(|child| child.manifest().clone()).collect();
    expected[0]["spec"]["replicas"] = 0.into();
    assert_eq!(json!(render(&suspended).children), json!(expected));
    let plan = plan(&suspended, &deployed(&suspended, counts(0, 0, 0)), at(0));
    assert_eq!((plan.health.reason, plan.status.url.as_deref()), ("Suspended", Some("http://shop.team.svc")));
}
