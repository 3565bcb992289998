//! Generates files from the operators' CRDs, the charts and `deploy/monitoring`. `make generate` runs it.
//!
//! It gets the CRDs by running the built operators, and renders the charts with Helm. The test harness uses its
//! [`Operator`] and [`programs`] to find the same binaries and tools.

mod charts;
mod files;
mod json;
mod manifests;
pub mod monitoring;
mod olm;
mod operator;
pub mod programs;
mod reference;

use files::{Files, is_current, remove, save};
pub use files::{files_under, read};
pub use json::{document, documents};
use operator::Crds;
pub use operator::Operator;
use programs::checkout;

pub async fn write() {
    let crds = crds().await;
    // The rest is rendered from the charts on disk.
    let mut files = charts::files(&crds);
    save(&files);
    // Remove the copies of deleted templates first, or Helm would still render them.
    remove(leftovers(&files).iter().filter(|path| path.starts_with("charts/")));
    files.extend(from_charts(&crds).await);
    save(&files);
    remove(leftovers(&files).iter());
}

/// Writes an operator's OLM bundle into `folder`, from its chart under these flags of Helm.
pub async fn write_bundle(operator: Operator, folder: &str, helm_flags: &[String]) {
    let bundle = olm::bundle(operator, &operator.crds().await, helm_flags).await;
    save(&bundle.into_iter().map(|(name, content)| (format!("{folder}/{name}"), content)).collect());
}

/// The paths that [`write()`] would change.
pub async fn stale() -> Vec<String> {
    let crds = crds().await;
    let mut files = charts::files(&crds);
    files.extend(from_charts(&crds).await);
    let changed = files.iter().filter(|(path, content)| !is_current(path, content)).map(|(path, _)| path.clone());
    changed.chain(leftovers(&files)).collect()
}

async fn crds() -> Crds {
    let mut crds = Crds::new();
    for operator in Operator::ALL {
        crds.insert(operator, operator.crds().await);
    }
    crds
}

async fn from_charts(crds: &Crds) -> Files {
    let mut files = reference::files(crds);
    files.extend(manifests::files(crds).await);
    files.extend(olm::files(crds).await);
    files
}

/// The files in the fully generated folders that are no longer generated.
fn leftovers(files: &Files) -> Vec<String> {
    let folders = Operator::ALL.map(|it| {
        [
            format!("charts/{it}/generated"),
            format!("charts/{it}/templates/common"),
            format!("deploy/{it}"),
            format!("deploy/olm/{it}"),
        ]
    });
    let found = folders.iter().flatten().flat_map(|folder| files_under(&checkout().join(folder)));
    let names = found.filter_map(|path| Some(path.strip_prefix(checkout()).ok()?.to_str()?.to_owned()));
    names.filter(|name| !files.contains_key(name)).collect()
}
