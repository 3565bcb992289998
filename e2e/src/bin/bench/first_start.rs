//! How soon a new database is ready with the checkout, and with the first release.

use e2e::kind::{self, Image};
use e2e::{Operator, Release};
use serde_json::json;

use crate::databases::start;
use crate::report::Report;
use crate::target::Target;

pub(crate) async fn run(rounds: u32, report: &mut Report) {
    let ours = kind::exclusive_namespace(&[Operator::ChronosDb]).await;
    let theirs = ours.sibling().await;
    let image = Image::of_release(Release::First, Operator::ChronosDb).await;
    theirs.install_chart(Operator::ChronosDb, Release::First, &[json!({"image": image.values()})]).await;
    for round in 0..=rounds {
        for (target, ns) in [(Target::ChronosDb, &ours), (Target::FirstChronosDb, &theirs)] {
            eprintln!("First start, round {round} of {rounds}: {target}");
            let name = format!("db-{round}");
            let time = start(ns, &name).await;
            // Round 0 pages in the operator's code.
            if round > 0 {
                report.add("A database of three, until Ready", &target, time);
            }
            ns.delete("ChronosDB", &name).await;
            for kind in ["Pod", "PersistentVolumeClaim"] {
                let selector = format!("app.kubernetes.io/instance={name}");
                ns.wait_list(kind, &selector, "its parts to go", <[_]>::is_empty).await;
            }
            let is_released = |volume: &serde_json::Value| volume["status"]["phase"] == "Released";
            ns.wait_list("PersistentVolume", "", "its volumes to go", |all| !all.iter().any(is_released)).await;
        }
    }
}
