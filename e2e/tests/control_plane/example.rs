//! The operator of `docs/writing-an-operator.md`.

use e2e::generate::read;
use e2e::programs::{built, command, run};
use e2e::{Object, control_plane, documents};
use serde_json::json;

use crate::docs::{assert_page_quotes, code_blocks};

const PAGE: &str = "docs/writing-an-operator.md";

#[tokio::test]
async fn example_names_its_missing_crd_and_works_once_that_is_installed() {
    let ns = control_plane::namespace().await;
    let binary = built("examples/flagset-operator");
    let mut operator = ns.program(binary.clone()).spawn();
    let line = operator.wait_log("the CRD flagsets.example.novacraft.com is not installed").await;
    assert!(line.contains("kubectl apply"), "{line}");
    crate::recovery::assert_one_error_despite_retries(&operator, |request| request.status == 404).await;

    ns.cluster().install_crds(&documents(&run(command(&binary).arg("crd")).await)).await;
    operator.wait_ready().await;
    ns.apply(&code_blocks(&read(PAGE), "yaml")[0]).await;
    assert_eq!(ns.wait_ready("FlagSet", "shop").await["status"]["enabled"], 1);
    assert_eq!(ns.get("ConfigMap", "shop").await["data"], json!({"dark-mode": "true", "new-checkout": "false"}));
    assert_eq!(operator.metrics().await.get("flagset_enabled_flags", &[("name", "shop")]), Some(1.0));

    ns.patch("ConfigMap", "shop", "data: {dark-mode: 'false'}").await;
    ns.wait("ConfigMap", "shop", "drift undone", |config| config["data"]["dark-mode"] == "true").await;

    ns.patch("FlagSet", "shop", "spec: {flags: {'no spaces': true}}").await;
    let stalled = ns.wait_condition("FlagSet", "shop", "Stalled", "True").await;
    assert!(stalled["message"].text().contains("no spaces"), "{stalled}");
}

#[test]
fn page_quotes_the_example_as_it_is() {
    assert_page_quotes(PAGE, &["operator-core/examples/flagset-operator.rs"]);
}
