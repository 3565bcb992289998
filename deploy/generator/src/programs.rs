//! Where the checkout and the installed tools are, and how programs are run.

use std::env;
use std::ffi::OsStr;
use std::path::{Path, PathBuf};
use std::process::Stdio;

use tokio::io::AsyncWriteExt;
use tokio::process::Command;

/// The root of the repository.
pub fn checkout() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR")).ancestors().nth(2).expect("this crate is in deploy/generator")
}

/// Where `e2e/scripts/install-tools` keeps what it installs.
pub fn cache() -> PathBuf {
    env::var_os("NOVACRAFT_CACHE").map(PathBuf::from).unwrap_or_else(|| {
        let home = || env::home_dir().expect("a home directory").join(".cache");
        env::var_os("XDG_CACHE_HOME").map_or_else(home, PathBuf::from).join("novacraft")
    })
}

/// A file that `make build` made, such as `webapp-operator`.
pub fn built(name: &str) -> PathBuf {
    let target = checkout().join(env::var_os("CARGO_TARGET_DIR").unwrap_or("target".into()));
    let triple = env::var_os("CARGO_BUILD_TARGET").unwrap_or_default();
    target.join(triple).join(profile()).join(name)
}

/// Which build is meant: `debug`, or with `E2E_PROFILE=release` that one.
pub fn profile() -> String {
    env::var("E2E_PROFILE").unwrap_or("debug".into())
}

/// A command that runs in the checkout, finds the installed tools, and cannot see the user's kubeconfig.
pub fn command(program: impl AsRef<OsStr>) -> Command {
    let inherited = env::var_os("PATH").unwrap_or_default();
    let path = env::join_paths([cache().join("bin")].into_iter().chain(env::split_paths(&inherited)));
    let mut command = Command::new(program);
    command.env("PATH", path.expect("a usable PATH")).env("KUBECONFIG", "/dev/null");
    command.current_dir(checkout()).stdin(Stdio::null()).kill_on_drop(true);
    command
}

/// Runs a command on `input`, and returns what it printed, or why it failed.
pub async fn try_run(command: &mut Command, input: &str) -> Result<String, String> {
    let program = command.as_std().get_program().to_string_lossy().into_owned();
    let arguments = command.as_std().get_args().map(OsStr::to_string_lossy).collect::<Vec<_>>().join(" ");
    let child = command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn();
    let mut child = child.map_err(|error| format!("cannot start {program}: {error}; make builds or installs it"))?;
    let mut stdin = child.stdin.take().expect("stdin is piped");
    // A program may exit without reading its input; its status tells.
    let feed = async move { stdin.write_all(input.as_bytes()).await.ok() };
    let (_, output) = tokio::join!(feed, child.wait_with_output());
    let output = output.map_err(|error| format!("{program}: {error}"))?;
    let stdout = String::from_utf8_lossy(&output.stdout).into_owned();
    if output.status.success() {
        return Ok(stdout);
    }
    Err(format!(
        "`{program} {arguments}` failed ({}):\n{stdout}{}",
        output.status,
        String::from_utf8_lossy(&output.stderr)
    ))
}

/// Runs a command that must succeed, and returns what it printed.
pub async fn run(command: &mut Command) -> String {
    try_run(command, "").await.unwrap_or_else(|error| panic!("{error}"))
}
