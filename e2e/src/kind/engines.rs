//! The three etcd releases that the kind suite runs, which `E2E_ENGINES` may name.

use std::path::Path;

use serde_json::{Value, json};
use tokio::sync::OnceCell;

use super::environment::{foreign_kubeconfig, is_offline};
use crate::programs::{self, checkout, command, run};

const VARIABLE: &str = "E2E_ENGINES";
const OFFICIAL: &str = "3.4.23 3.5.16 3.5.30";

#[derive(Debug, PartialEq)]
pub struct Engine {
    pub version: String,
    /// An image, or a folder with the release's programs. Without one, the image is the official one.
    pub source: Option<String>,
}

/// The releases of the suite, oldest first. Each can be upgraded to the next, and the last is the default.
pub fn etcd_versions() -> [String; 3] {
    engines().map(|engine| engine.version)
}

/// The minor version of a release such as `3.5.30`.
pub fn minor(version: &str) -> u32 {
    numbers(version).expect("an etcd version")[1]
}

/// Whether `E2E_ENGINES` names the releases.
pub fn has_named_engines() -> bool {
    named().is_some()
}

/// Whether the chart's own default would be the wrong engine, or one that the cluster cannot pull.
pub(super) fn replaces_default() -> bool {
    has_named_engines() || is_offline()
}

/// The chart's `catalog`: the default, and each release that has an image of its own.
pub(super) async fn catalog() -> Value {
    static CATALOG: OnceCell<Value> = OnceCell::const_new();
    let build = async || {
        let mut catalog = json!({});
        for Engine { version, source } in engines() {
            let mut release = json!({"version": version});
            if let Some(source) = source {
                release["image"] = json!(image(&version, source).await);
                catalog[&version] = release.clone();
            }
            catalog["1.2.3"] = release;
        }
        catalog
    };
    CATALOG.get_or_init(build).await.clone()
}

/// Likewise, with two patches of the middle release that never start.
pub(super) async fn catalog_with_broken_releases() -> Value {
    let (mut catalog, minor) = (catalog().await, minor(&etcd_versions()[1]));
    catalog["missing"] = json!({"version": format!("3.{minor}.99")});
    catalog["crashing"] = json!({"version": format!("3.{minor}.98"), "image": "ghcr.io/novacraft/crashing-etcd:1"});
    catalog
}

/// The images of the three releases.
pub(super) async fn images() -> [String; 3] {
    let catalog = catalog().await;
    let official = |version| format!("gcr.io/etcd-development/etcd:v{version}");
    etcd_versions().map(|version| catalog[&version]["image"].as_str().map_or_else(|| official(version), Into::into))
}

async fn image(version: &str, source: String) -> String {
    if !Path::new(&source).is_absolute() {
        return source;
    }
    assert!(foreign_kubeconfig().is_none(), "{source} can only be loaded into the cluster of `make cluster`");
    run(command(checkout().join("e2e/scripts/load-engine")).args([version, &source])).await.trim().into()
}

fn named() -> Option<String> {
    std::env::var(VARIABLE).ok().filter(|list| !list.trim().is_empty())
}

fn engines() -> [Engine; 3] {
    let at_hand = || if is_offline() { programs::etcd_versions().join(" ") } else { OFFICIAL.into() };
    parse_engines(&named().unwrap_or_else(at_hand)).unwrap_or_else(|cause| panic!("{VARIABLE} {cause}"))
}

/// Reads a value of `E2E_ENGINES`.
pub fn parse_engines(list: &str) -> Result<[Engine; 3], String> {
    let (mut engines, mut order) = (Vec::new(), Vec::new());
    for entry in list.split(|letter: char| letter == ',' || letter.is_whitespace()).filter(|entry| !entry.is_empty()) {
        let (version, source) = entry.split_once('=').unwrap_or((entry, ""));
        let version = version.trim_start_matches('v');
        order.push(numbers(version).ok_or(format!("has '{entry}', which is not VERSION or VERSION=IMAGE"))?);
        engines.push(Engine { version: version.into(), source: (!source.is_empty()).then(|| source.into()) });
    }
    let engines = engines.try_into().map_err(|_| "must name three releases, as in 3.5.33,3.6.14,3.7.1")?;
    if !order.is_sorted_by(|older, newer| older < newer) || order[0][1] == order[2][1] {
        return Err("must go from the oldest release to the newest, and span two minor versions or three".into());
    }
    Ok(engines)
}

fn numbers(version: &str) -> Option<[u32; 3]> {
    version.split('.').map(|number| number.parse().ok()).collect::<Option<Vec<_>>>()?.try_into().ok()
}
