//! Where the checkout and the installed tools are, and how programs are run.

pub use deploy_generator::programs::{built, cache, checkout, command, profile, run, try_run};
use tokio::process::Command;

/// The etcd releases in the cache, oldest first: one of 3.4 and two of 3.5.
pub fn etcd_versions() -> Vec<String> {
    let versions = std::fs::read_to_string(cache().join("etcd/versions"));
    versions.expect("etcd is not installed: run the tests through make").lines().map(String::from).collect()
}

/// Runs a command to its end without a runtime, as a destructor must, and returns all that it printed.
pub(crate) fn run_blocking(command: &mut Command) -> String {
    match command.as_std_mut().output() {
        Ok(output) => String::from_utf8_lossy(&[output.stdout, output.stderr].concat()).into_owned(),
        Err(error) => error.to_string(),
    }
}

/// A new identity as the stock tool writes it, and its public key.
pub async fn age_key() -> (String, String) {
    let identity = run(&mut command("age-keygen")).await;
    let public = identity.lines().find_map(|line| line.strip_prefix("# public key: ")).expect("a public key").into();
    (identity, public)
}
