//! Mistakes are named with their field and value.

use super::*;

#[test]
fn what_could_never_serve_is_named_and_nothing_is_written() {
    let helper = |field: &str, value: Value| json!([{"name": "helper", "image": "a", field: value}]);
    let check = |check: Value| json!({"release": {"checks": [check]}});
    let selector = json!({"matchLabels": {"app": "a"}});
    let to = |backend: Value| json!({"parentRefs": [{"name": "a"}], "rules": [{"backendRefs": [backend]}]});
    for (spec, words) in [
        (
            json!({"resources": {"requests": {"cpu": 1.5}, "limits": {"cpu": "500m"}}}),
            "spec.resources.requests.cpu, 1.5, is above its limit, 500m",
        ),
        (
            json!({"resources": {"limits": {"ephemeral-storage": "1GB"}}}),
            "spec.resources.limits.ephemeral-storage, 1GB, is no amount",
        ),
        (
            json!({"initContainers": helper("resources", json!({"limits": {"memory": "512m"}}))}),
            "spec.initContainers[0].resources.limits.memory, 512m,",
        ),
        (
            json!({"extraContainers": helper("volumeMounts", json!([{"name": "data"}]))}),
            "spec.extraContainers[0].volumeMounts: spec.volumes has no volume named data",
        ),
        (
            json!({"containerName": "helper", "extraContainers": helper("args", json!([]))}),
            "two containers are named helper",
        ),
        (
            json!({"readinessProbe": {"httpGet": {"port": "web"}}}),
            "spec.readinessProbe: the container has no port named web; write a number, or one of: http",
        ),
        (json!({"extraPorts": [{"name": "http", "port": 81}]}), "two ports are named http"),
        (
            json!({"port": 8080, "extraPorts": [{"name": "plain", "port": 80}]}),
            "Service shop would have port 80/TCP twice",
        ),
        (json!({"selector": selector, "podLabels": {"app": "b"}}), "does not match spec.podLabels"),
        (json!({"selector": {}}), "spec.selector is empty"),
        (
            check(json!({"httpGet": {"port": 10_250}})),
            "spec.release.checks[0].httpGet: the pods have no TCP port 10250",
        ),
        (
            check(json!({"prometheus": {"query": "up"}})),
            "spec.release.checks[0].prometheus needs a number as min or max",
        ),
        (check(json!({"prometheus": {"query": "up", "min": true, "max": 5}})), "needs a number as min or max"),
        (check(json!({"prometheus": {"query": "up{a=\"$(app)\"}", "min": 1}})), "$(app) is none of"),
        (json!({"service": {"selector": {"app": "admin"}}}), "the selector of Service shop"),
        (json!({"minReadySeconds": 30, "progressDeadlineSeconds": 30}), "spec.progressDeadlineSeconds, 30,"),
        (json!({"service": {"enabled": false}, "ingress": {"host": "a.org"}}), "spec.ingress needs a Service"),
        (
            json!({"ingress": {"defaultBackend": {"service": {"name": "admin"}}}}),
            "spec.ingress leads to admin, which is none",
        ),
        (
            json!({"route": to(json!({"name": "shop", "namespace": "other"}))}),
            "spec.route leads to shop, which is none",
        ),
        (json!({"route": to(json!({"port": 81}))}), "spec.route leads to port 81 of Service shop"),
    ] {
        let plan = plan(&app(spec), &Observed::default(), at(0));
        assert!(plan.health.is_stalled() && plan.health.message.contains(words), "{words}: {}", plan.health.message);
        assert!(plan.children.is_none());
    }
}

#[test]
fn what_runs_all_the_same_gets_a_condition_and_an_event() {
    for (spec, words) in [
        (
            json!({"resources": {"requests": {"memory": "512m"}}}),
            "spec.resources.requests.memory, 512m, is less than 1Mi",
        ),
        (json!({"service": {"ports": [{"port": 80, "targetPort": 8080}]}}), "leads to port 8080 of the pods"),
        (json!({"env": [{"name": "A"}, {"name": "A"}]}), "spec.env names A twice"),
        (
            json!({"livenessProbe": {"tcpSocket": {"port": "web"}}}),
            "spec.livenessProbe: the container has no port named web",
        ),
    ] {
        let shop = app(spec);
        let plan = plan(&shop, &deployed(&shop, counts(1, 1, 1)), at(0));
        assert!(plan.health.is_ready() && plan.children.is_some());
        assert!(plan.conditions[0].message.contains(words), "{:?}", plan.conditions);
        assert!(plan.events.iter().any(|event| event.warning && event.note.contains(words)));
    }
}

#[test]
fn unusual_amounts_that_are_right_are_no_mistake() {
    let resources =
        json!({"requests": {"cpu": 0.5, "memory": "1288490188800m"}, "limits": {"cpu": "500m", "memory": "1.2Gi"}});
    let mistakes = render(&app(json!({"resources": resources}))).mistakes;
    assert_eq!([mistakes.fatal, mistakes.unwise].concat(), [""; 0]);
}

#[test]
fn a_slip_in_a_routes_rule_is_named() {
    let mistakes = |rule| render(&app(json!({"route": {"parentRefs": [{"name": "a"}], "rules": [rule]}}))).mistakes;
    assert!(mistakes(json!({"match": []})).unwise[0].contains("has the field match,"));
    assert!(mistakes(json!({"backendRefs": ["shop"]})).fatal[0].contains("an entry in backendRefs"));
}
