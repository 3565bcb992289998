//! `make generate`: rewrites every file that follows from the operators' types and the charts.

use clap::Parser;
use deploy_generator::{Operator, write, write_bundle};

#[derive(Parser)]
struct Options {
    /// Write only this operator's OLM bundle, to target/olm
    #[arg(long, value_parser = Operator::ALL.map(Operator::name))]
    bundle: Option<String>,
    /// Flags for `helm template`, which renders the bundle's objects
    #[arg(last = true, requires = "bundle")]
    helm_flags: Vec<String>,
}

#[tokio::main(flavor = "current_thread")]
async fn main() {
    let Options { bundle, helm_flags } = Options::parse();
    match Operator::ALL.into_iter().find(|operator| Some(operator.name()) == bundle.as_deref()) {
        Some(operator) => write_bundle(operator, &format!("target/olm/{operator}"), &helm_flags).await,
        None => write().await,
    }
}
