//! Makes valid manifests of one app from a list of random numbers. A smaller number gives a plainer manifest.

use serde_json::{Value, json};

use crate::manifest::{items, overlay};

pub(super) struct Generator(pub(super) std::vec::IntoIter<usize>);

impl Generator {
    pub(super) fn app(mut self) -> Vec<Value> {
        let deployment = self.deployment();
        let mut all = vec![deployment.clone()];
        for name in [self.pick(["shop", "web"]), "peers"].into_iter().take(self.pick([1, 0, 1, 2])) {
            all.push(self.service(name, &deployment));
        }
        let services = all[1..].to_vec();
        if !services.is_empty() {
            all.extend([self.ingress(&services), self.route(&services)].into_iter().filter(|_| self.flip()));
        }
        all.extend([self.autoscaler(), self.budget(&deployment)].into_iter().filter(|_| self.flip()));
        all.iter_mut().for_each(operator_core::drop_nulls);
        all
    }

    fn below(&mut self, count: usize) -> usize {
        self.0.next().unwrap_or(0) % count
    }

    fn flip(&mut self) -> bool {
        self.below(2) == 1
    }

    fn pick<T: Clone, const N: usize>(&mut self, choices: [T; N]) -> T {
        choices[self.below(N)].clone()
    }

    fn one_of(&mut self, choices: &Value) -> Value {
        choices[self.below(items(choices).len())].clone()
    }

    /// Some of these fields, or null.
    fn some_of(&mut self, mut fields: Value) -> Value {
        fields.as_object_mut().unwrap().retain(|_, _| self.below(3) == 2);
        Some(fields).filter(|fields| *fields != json!({})).into()
    }

    fn object(&mut self, (api_version, kind): (&str, &str), name: &str, spec: Value) -> Value {
        let labels = self.some_of(json!({"app": "shop", "team": "blue", "app.kubernetes.io/instance": "release"}));
        let metadata = json!({"name": name, "labels": labels, "annotations": self.some_of(json!({"note": "yes"}))});
        json!({"apiVersion": api_version, "kind": kind, "metadata": metadata, "spec": spec})
    }

    fn container(&mut self, name: &str, first_port: usize) -> Value {
        let port = |(index, name): (usize, &str)| {
            let options = self.some_of(json!({"protocol": "UDP", "hostPort": 7000 + first_port + index}));
            overlay(json!({"name": self.flip().then_some(name), "containerPort": first_port + index}), &options)
        };
        let names = if first_port == 80 { ["metrics", "http", "grpc"] } else { ["proxy", "admin", "stats"] };
        let mut ports: Vec<_> = names.into_iter().enumerate().map(port).collect();
        ports.truncate(self.below(4));
        let options = self.some_of(json!({
            "command": ["sh"], "args": ["", "on"], "env": [{"name": "A", "value": "1"}, {"name": "A", "value": ""}],
            "envFrom": [{"secretRef": {"name": "a"}}], "resources": {"limits": {"cpu": 0.5}}, "workingDir": "/a",
            "readinessProbe": {"httpGet": {"port": 80}}, "livenessProbe": {"exec": {"command": ["true"]}}, "tty": true,
            "lifecycle": {"postStart": {"exec": {"command": ["a"]}}}, "securityContext": {"runAsUser": 0},
            "terminationMessagePolicy": "FallbackToLogsOnError", "imagePullPolicy": "Never",
        }));
        overlay(json!({"name": name, "image": "shop:1", "ports": (!ports.is_empty()).then_some(ports)}), &options)
    }

    fn deployment(&mut self) -> Value {
        let mut selector =
            json!({"matchLabels": self.one_of(&json!([{"app": "shop"}, {"app": "other", "tier": "web"}]))});
        let labels =
            overlay(overlay(json!({"track": "a"}), &selector["matchLabels"]), &self.some_of(json!({"version": "1"})));
        selector =
            overlay(selector, &self.some_of(json!({"matchExpressions": [{"key": "track", "operator": "Exists"}]})));
        let main = self.pick(["webapp", "server"]);
        let containers = json!([self.container(main, 80), self.flip().then(|| self.container("proxy", 8080))]);
        let options = json!({
            "initContainers": [{"name": "init", "image": "a"}], "volumes": [{"name": "a", "emptyDir": {}}],
            "enableServiceLinks": false, "dnsConfig": {"options": [{"name": "ndots", "value": "2"}]}, "hostUsers": false,
            "securityContext": {"fsGroup": 1}, "serviceAccountName": "a", "terminationGracePeriodSeconds": self.below(9),
            "tolerations": [{"operator": "Exists"}], "resources": {"limits": {"cpu": 2}}, "nodeSelector": {"a": "b"},
            "topologySpreadConstraints": [{"topologyKey": "a", "maxSkew": 1, "whenUnsatisfiable": "DoNotSchedule", "labelSelector": selector}],
        });
        let pod = overlay(json!({"containers": containers}), &self.some_of(options));
        let template =
            json!({"metadata": {"labels": labels, "annotations": self.some_of(json!({"a": "b"}))}, "spec": pod});
        let strategies =
            json!([{"type": "Recreate"}, {"rollingUpdate": {"maxSurge": 1}}, {"rollingUpdate": {"maxSurge": 0}}]);
        let options = json!({
            "replicas": self.below(4), "revisionHistoryLimit": 0, "minReadySeconds": 5, "progressDeadlineSeconds": 60,
            "strategy": self.one_of(&strategies),
        });
        let spec = overlay(json!({"selector": selector, "template": template}), &self.some_of(options));
        let mut deployment = self.object(("apps/v1", "Deployment"), "shop", spec);
        operator_core::drop_nulls(&mut deployment);
        deployment
    }

    fn service(&mut self, name: &str, deployment: &Value) -> Value {
        let containers = items(&deployment["spec"]["template"]["spec"]["containers"]);
        let undeclared = json!({"containerPort": 9000});
        let targets: Value =
            containers.iter().flat_map(|it| items(&it["ports"])).chain([&undeclared]).cloned().collect();
        let (count, has_node_ports) = (1 + self.below(3), self.flip());
        let mut ports: Vec<Value> = Vec::new();
        for index in 0..count {
            let target = self.one_of(&targets);
            let (number, own_name) = (&target["containerPort"], json!(format!("p{index}")));
            let port = self.one_of(&json!([number, 80, 443]));
            let name = self.one_of(&json!([target["name"], own_name, "http"]));
            let is_free = |field: &str, value: &Value| ports.iter().all(|port| port[field] != *value);
            let name = if (name.is_null() && count > 1) || !is_free("name", &name) { own_name } else { name };
            let port = if is_free("port", &port) { port } else { json!(5000 + index) };
            let reference = self.one_of(&json!([target.get("name").unwrap_or(number), number]));
            let options =
                self.some_of(json!({"appProtocol": "h2c", "nodePort": has_node_ports.then_some(30_000 + index)}));
            let reference = Some(reference).filter(|it| *it != port);
            ports.push(overlay(
                json!({"name": name, "port": port, "protocol": target["protocol"], "targetPort": reference}),
                &options,
            ));
        }
        let selector = self.one_of(&json!([deployment["spec"]["selector"]["matchLabels"], {"track": "a"}]));
        let options = json!({"sessionAffinity": "ClientIP", "publishNotReadyAddresses": true, "clusterIP": (!has_node_ports).then_some("None")});
        let spec = json!({"type": has_node_ports.then_some("NodePort"), "selector": selector, "ports": ports});
        let spec = overlay(spec, &self.some_of(options));
        self.object(("v1", "Service"), name, spec)
    }

    /// A Service's name and one of its ports.
    fn backend(&mut self, services: &[Value]) -> (Value, Value) {
        let service = self.one_of(&json!(services));
        (service["metadata"]["name"].clone(), self.one_of(&service["spec"]["ports"]))
    }

    fn ingress(&mut self, services: &[Value]) -> Value {
        let backend = |it: &mut Self| {
            let (name, port) = it.backend(services);
            let port = if port["name"].is_string() && it.flip() {
                json!({"name": port["name"]})
            } else {
                json!({"number": port["port"]})
            };
            json!({"service": {"name": name, "port": port}})
        };
        let paths = |it: &mut Self| {
            let kinds = json!([
                {"path": "/", "pathType": "Prefix"}, {"path": "/a", "pathType": "Exact"}, {"pathType": "ImplementationSpecific"},
            ]);
            (0..=it.below(2)).map(|_| overlay(it.one_of(&kinds), &json!({"backend": backend(it)}))).collect::<Value>()
        };
        let (hosts, shared) =
            (self.one_of(&json!([["a.org"], ["a.org", "*.b.org"], [null], ["a.org", null]])), paths(self));
        let rule =
            |host| json!({"host": host, "http": {"paths": if self.flip() { paths(self) } else { shared.clone() }}});
        let rules: Value = items(&hosts).iter().map(rule).collect();
        let tls = self.one_of(&json!([null, [{"hosts": ["a.org"], "secretName": "a"}], [{"secretName": "a"}]]));
        let options = json!({"ingressClassName": "nginx", "defaultBackend": backend(self)});
        let (name, spec) =
            (self.pick(["shop", "public"]), overlay(json!({"rules": rules, "tls": tls}), &self.some_of(options)));
        self.object(("networking.k8s.io/v1", "Ingress"), name, spec)
    }

    fn route(&mut self, services: &[Value]) -> Value {
        let rule = |it: &mut Self| {
            let backend = |it: &mut Self| {
                let (name, port) = it.backend(services);
                overlay(json!({"name": name, "port": port["port"]}), &it.some_of(json!({"weight": 3})))
            };
            let backends: Value = (0..=it.below(2)).map(|_| backend(it)).collect();
            let matches = json!([[{"path": {"type": "PathPrefix", "value": "/a"}}], null, [{"method": "GET"}]]);
            let rule = json!({"matches": it.one_of(&matches), "backendRefs": backends});
            overlay(rule, &it.some_of(json!({"timeouts": {"request": "1s"}})))
        };
        let more =
            self.one_of(&json!([null, {"filters": [{"type": "RequestRedirect"}]}, {"matches": [{"method": "PUT"}]}]));
        let parent =
            overlay(json!({"name": "public"}), &self.some_of(json!({"kind": "Service", "group": "", "port": 80})));
        let spec =
            json!({"parentRefs": [parent], "hostnames": self.flip().then_some(["a.org"]), "rules": [rule(self), more]});
        let name = self.pick(["shop", "public"]);
        self.object(("gateway.networking.k8s.io/v1", "HTTPRoute"), name, spec)
    }

    fn autoscaler(&mut self) -> Value {
        let metric = |name| json!({"type": "Resource", "resource": {"name": name, "target": {"type": "Utilization", "averageUtilization": 60}}});
        let metrics = self.one_of(&json!([
            [metric("cpu")],
            [metric("memory")],
            [metric("cpu"), metric("memory")],
            [metric("memory"), metric("cpu")]
        ]));
        let spec = json!({"scaleTargetRef": {"kind": "Deployment", "name": "shop"}, "minReplicas": 2, "maxReplicas": 5, "metrics": metrics});
        let name = self.pick(["shop", "scaler"]);
        self.object(("autoscaling/v2", "HorizontalPodAutoscaler"), name, spec)
    }

    fn budget(&mut self, deployment: &Value) -> Value {
        let limit = self.one_of(&json!([{"minAvailable": 0}, {"maxUnavailable": "50%"}]));
        self.object(
            ("policy/v1", "PodDisruptionBudget"),
            "shop",
            overlay(json!({"selector": deployment["spec"]["selector"]}), &limit),
        )
    }
}
