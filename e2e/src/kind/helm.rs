//! Installing operators from their charts, with images of the binaries just built.

use std::path::Path;

use serde_json::{Value, json};
use tokio::sync::{Mutex, OnceCell};

use super::environment::{foreign_kubeconfig, undisturbed_node};
use super::{Disturbance, engines};
use crate::programs::{checkout, command, run, try_run};
use crate::{Namespace, Object, Operator, Release, demo};

#[derive(Clone, Debug)]
pub struct Image {
    pub repository: String,
    pub tag: String,
}

/// The operator's image, which the first call loads into the cluster. On the user's own cluster, it is the one that
/// `make push` sent to `REGISTRY` as `TAG`.
pub async fn image(operator: Operator) -> &'static Image {
    static IMAGES: [OnceCell<Image>; 3] = [const { OnceCell::const_new() }; 3];
    let load = async || {
        if foreign_kubeconfig().is_none() {
            return Image::load(operator, "").await;
        }
        let setting = |name| std::env::var(name).unwrap_or_else(|_| panic!("E2E_KUBECONFIG needs {name} too"));
        Image { repository: format!("{}/{operator}", setting("REGISTRY")), tag: setting("TAG") }
    };
    IMAGES[operator as usize].get_or_init(load).await
}

impl Image {
    /// Loads the operator's binary into our own cluster, as an image whose tag ends in `suffix`.
    pub async fn load(operator: Operator, suffix: &str) -> Self {
        Self::of_binary(&operator.binary(), suffix).await
    }

    /// Likewise for a release, whose name ends the tag.
    pub async fn of_release(release: Release, operator: Operator) -> Self {
        assert!(foreign_kubeconfig().is_none(), "this test loads images, so it needs the cluster of `make cluster`");
        Self::of_binary(&release.binary(operator), &format!("-{}", release.name())).await
    }

    async fn of_binary(binary: &Path, suffix: &str) -> Self {
        let loaded = run(command(checkout().join("e2e/scripts/load-image")).arg(binary).arg(suffix)).await;
        let (repository, tag) = loaded.trim().rsplit_once(':').expect("an image with a tag");
        Self { repository: repository.into(), tag: tag.into() }
    }

    /// The chart values that name this image.
    pub fn values(&self) -> Value {
        json!({"repository": self.repository, "tag": self.tag})
    }
}

impl Namespace {
    /// Installs or upgrades an operator that watches this namespace alone, with `values` over the suite's own.
    pub async fn install(&self, operator: Operator, values: Value) {
        self.install_chart(operator, Release::Checkout, &[values]).await;
    }

    /// Likewise with a release's chart. The CRDs and, unless `values` name another, the image are the checkout's.
    pub async fn install_chart(&self, operator: Operator, release: Release, values: &[Value]) {
        static CRDS: [OnceCell<()>; 3] = [const { OnceCell::const_new() }; 3];
        CRDS[operator as usize].get_or_init(async || self.cluster().install_crds(&operator.crds().await).await).await;

        let mut base = json!({
            "image": image(operator).await.values(),
            "watchNamespaces": [self.name()],
            "crds": {"install": false},
            "replicas": 1,
            "leaderElection": false,
            "nodeSelector": undisturbed_node(),
        });
        if operator == Operator::ChronosDb {
            base["catalog"] = engines::catalog_with_broken_releases().await;
        }
        self.helm_install(operator.name(), &release.chart(operator), &[&[base], values].concat()).await;
    }

    /// Installs or upgrades a chart as users do: for all namespaces, with its CRDs and its defaults. It would compete
    /// with the operators of other tests, so this needs the cluster to itself.
    pub async fn install_for_cluster(&self, operator: Operator, chart: &Path, values: Value) {
        self.helm_install(operator.name(), chart, &[user_values(operator, image(operator).await).await, values]).await;
    }

    /// Likewise with a release's chart, CRDs and image. Returns once no pod of another release is left.
    pub async fn install_release(&self, release: Release, operator: Operator) {
        let image = Image::of_release(release, operator).await;
        self.helm_install(operator.name(), &release.chart(operator), &[user_values(operator, &image).await]).await;
        let is_current = |pod: &Value| pod["spec"]["containers"][0]["image"].text().ends_with(&image.tag);
        let (selector, what) = (format!("app.kubernetes.io/name={operator}"), format!("only {}", image.tag));
        self.wait_list("Pod", &selector, &what, |pods| pods.iter().all(is_current)).await;
    }

    /// Uninstalls those charts when it is dropped: their ClusterRoles would outlive the namespace.
    pub fn cluster_wide_leftovers(&self) -> Disturbance {
        let mut helm = self.cluster().command("helm");
        helm.args(["uninstall", "--ignore-not-found", "-n", self.name()]).args(Operator::ALL.map(Operator::name));
        Disturbance(helm)
    }

    /// `helm upgrade --install --wait` into this namespace. Later values win.
    pub async fn helm_install(&self, release: &str, chart: &Path, values: &[Value]) {
        let folder = tempfile::tempdir().expect("a temporary folder");
        let mut helm = self.cluster().command("helm");
        helm.args(["upgrade", "--install", "--wait", "--timeout=240s", "-n", self.name(), release]).arg(chart);
        // The CRDs may be there from another test.
        helm.args(["--take-ownership", "--force-conflicts"]);
        // Helm keeps the release in a Secret, which rules about labels apply to as well.
        let labels = values.iter().filter_map(|values| values["commonLabels"].as_object()).flatten();
        helm.args(labels.map(|(name, value)| format!("--labels={name}={}", value.text())));
        for (index, values) in values.iter().enumerate() {
            let file = folder.path().join(format!("{index}.json"));
            std::fs::write(&file, values.to_string()).expect("a writable temporary folder");
            helm.arg("--values").arg(file);
        }
        run(&mut helm).await;
    }

    pub async fn helm(&self, arguments: &[&str]) -> Result<String, String> {
        try_run(self.cluster().command("helm").args(["-n", self.name()]).args(arguments), "").await
    }

    pub async fn operator_pods(&self, operator: Operator) -> Vec<Value> {
        let mut pods = self.list("Pod", &format!("app.kubernetes.io/name={operator}")).await;
        pods.retain(|pod| !pod.is_terminating());
        pods
    }

    /// Ends the operator with SIGKILL, and deletes its pod so that a new one starts without a back-off.
    pub async fn kill_operator(&self, operator: Operator) {
        for pod in self.operator_pods(operator).await {
            self.kill_pod(pod.name()).await;
        }
    }
}

/// The demo's operators watch every namespace, so they would compete with those of the tests. Its samples stay.
pub(super) async fn retire_demo(any: &Namespace) {
    static ONE_AT_A_TIME: Mutex<()> = Mutex::const_new(());
    let _turn = ONE_AT_A_TIME.lock().await;
    if foreign_kubeconfig().is_none() && any.find("Namespace", demo::NAMESPACE).await.is_some() {
        eprintln!("Uninstalling the demo's operators; `make demo` brings them back");
        let uninstall = ["uninstall", "--ignore-not-found", "--wait", "-n", demo::NAMESPACE];
        run(any.cluster().command("helm").args(uninstall).args(Operator::ALL.map(Operator::name))).await;
        any.delete("Namespace", demo::NAMESPACE).await;
        any.wait_gone("Namespace", demo::NAMESPACE).await;
    }
}

/// The least that a chart needs in order to run on the test cluster.
async fn user_values(operator: Operator, image: &Image) -> Value {
    let mut values = json!({"image": image.values()});
    if operator == Operator::ChronosDb && engines::replaces_default() {
        values["catalog"] = engines::catalog().await;
    }
    values
}
