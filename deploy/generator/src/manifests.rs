//! Plain manifests for `kubectl apply -k`, and Argo CD's health checks.

use serde_json::{Map, Value, json};

use crate::charts::protected;
use crate::files::{Files, read, yaml};
use crate::json::{ValueExt, documents};
use crate::operator::{Crds, Operator};
use crate::programs::{command, run};

pub(crate) async fn files(crds: &Crds) -> Files {
    let mut files = Files::from([("deploy/argocd/argocd-cm.yaml".into(), yaml([&health_checks(crds)]))]);
    for (&operator, crds) in crds {
        let labels = json!({"pod-security.kubernetes.io/enforce": "restricted"});
        let namespace =
            json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": operator.name(), "labels": labels}});
        let kustomization = json!({
            "apiVersion": "kustomize.config.k8s.io/v1beta1", "kind": "Kustomization",
            "resources": ["crds.yaml", "operator.yaml"],
        });
        let mut add = |name: &str, content| files.insert(format!("deploy/{operator}/{name}"), content);
        add("crds.yaml", yaml(&crds.iter().map(protected).collect::<Vec<_>>()));
        add("operator.yaml", yaml([&namespace].into_iter().chain(&render(operator, &[]).await)));
        add("kustomization.yaml", yaml([&kustomization]));
    }
    files
}

/// The chart's objects, rendered with these Helm flags, without CRDs and without Helm's `managed-by` label.
pub(crate) async fn render(operator: Operator, helm_flags: &[String]) -> Vec<Value> {
    let mut helm = command("helm");
    helm.args([
        "template",
        operator.name(),
        "-n",
        operator.name(),
        "--set=crds.install=false",
        "--kube-version=1.34.0",
    ]);
    let rendered = run(helm.args(helm_flags).arg(operator.chart())).await;
    let lines: Vec<_> = rendered.lines().filter(|line| line.trim() != "app.kubernetes.io/managed-by: Helm").collect();
    documents(&lines.join("\n"))
}

fn health_checks(crds: &Crds) -> Value {
    let check = |crd: &Value| {
        let (group, kind) = (crd["spec"]["group"].text(), crd["spec"]["names"]["kind"].text());
        (format!("resource.customizations.health.{group}_{kind}"), json!(read("deploy/argocd/health.lua")))
    };
    let data: Map<_, _> = crds.values().flatten().map(check).collect();
    json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "argocd-cm"}, "data": data})
}
