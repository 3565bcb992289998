//! An operator's real binary, run against the control plane through a [`Proxy`] of its own.

use std::fs::{self, File};
use std::net::{IpAddr, Ipv4Addr};
use std::path::{Path, PathBuf};
use std::process::ExitStatus;
use std::sync::Arc;
use std::time::Duration;

use kube::config::Kubeconfig;
use rustix::process::{Pid, Signal, kill_process};
use serde_json::json;
use tempfile::TempDir;
use tokio::process::{Child, Command};

use super::kubeconfig::write_kubeconfig;
use super::ports::free_port;
use super::proxy::{Proxy, Request};
use crate::programs::command;
use crate::{Metrics, Namespace, Operator, diagnostics, eventually};

/// How an operator is to be started.
#[must_use]
pub struct Launch {
    command: Command,
    namespace: String,
    upstream: kube::Client,
    kubeconfig: Option<PathBuf>,
    proxy_host: IpAddr,
}

pub struct Process {
    command: Command,
    child: Option<Child>,
    folder: TempDir,
    proxy: Arc<Proxy>,
    metrics_port: u16,
    health_port: u16,
}

impl Namespace {
    /// An operator that watches this namespace alone.
    pub fn operator(&self, operator: Operator) -> Launch {
        let launch = self.program(operator.binary());
        match operator {
            Operator::ChronosDb => launch.env("OPERATOR_AGENT_IMAGE", "ghcr.io/novacraft/chronosdb-operator:test"),
            Operator::WebApp | Operator::PodSet => launch,
        }
    }

    /// An operator that watches all namespaces, for a control plane of the test's own.
    pub fn operator_for_cluster(&self, operator: Operator) -> Launch {
        self.operator(operator).env("OPERATOR_NAMESPACE", "")
    }

    /// A client with the identity of one of this namespace's service accounts.
    pub async fn client_of(&self, account: &str) -> kube::Client {
        let file = Kubeconfig::read_from(self.cluster().kubeconfig()).expect("a kubeconfig");
        let mut config = kube::Config::from_custom_kubeconfig(file, &Default::default()).await.expect("a kubeconfig");
        config.auth_info.token = Some(self.kubectl(&["create", "token", account]).await.trim().to_owned().into());
        config.try_into().expect("a client")
    }

    /// Any program that is built on operator-core, watching this namespace alone.
    pub fn program(&self, binary: PathBuf) -> Launch {
        assert!(binary.exists(), "{} is not built: run the tests through make", binary.display());
        let launch = Launch {
            command: command(binary),
            namespace: self.name().into(),
            upstream: self.client(),
            kubeconfig: None,
            proxy_host: Ipv4Addr::LOCALHOST.into(),
        };
        launch.env("OPERATOR_NAMESPACE", self.name()).env("POD_NAMESPACE", self.name())
    }
}

impl Launch {
    pub fn arg(mut self, argument: &str) -> Self {
        self.command.arg(argument);
        self
    }

    pub fn env(mut self, name: &str, value: &str) -> Self {
        self.command.env(name, value);
        self
    }

    /// Lets the proxy pass requests on with this client's identity, and not as the administrator.
    pub fn acting_as(mut self, client: kube::Client) -> Self {
        self.upstream = client;
        self
    }

    /// Goes around the proxy.
    pub fn kubeconfig(mut self, path: &Path) -> Self {
        self.kubeconfig = Some(path.into());
        self
    }

    /// Lets the proxy listen on another of this machine's addresses.
    pub(crate) fn proxy_at(mut self, host: IpAddr) -> Self {
        self.proxy_host = host;
        self
    }

    /// Starts it, and waits until it is ready.
    pub async fn start(self) -> Process {
        let mut process = self.spawn();
        process.wait_ready().await;
        process
    }

    /// Starts it without waiting.
    pub fn spawn(self) -> Process {
        let Self { mut command, namespace, upstream, kubeconfig, proxy_host } = self;
        let folder = tempfile::tempdir().expect("a temporary folder");
        let proxy = Arc::new(Proxy::start_at(proxy_host, upstream));
        let proxied = folder.path().join("kubeconfig");
        write_kubeconfig(&proxied, &json!({"server": proxy.url()}), &json!({}), &namespace);
        let (metrics_port, health_port) = (free_port(), free_port());
        command.env("KUBECONFIG", kubeconfig.unwrap_or(proxied));
        command.env("OPERATOR_METRICS_BIND_ADDRESS", format!("127.0.0.1:{metrics_port}"));
        command.env("OPERATOR_HEALTH_PROBE_BIND_ADDRESS", format!("127.0.0.1:{health_port}"));
        for variable in ["HTTP_PROXY", "HTTPS_PROXY", "http_proxy", "https_proxy"] {
            command.env_remove(variable);
        }
        let mut process = Process { command, child: None, folder, proxy, metrics_port, health_port };
        process.respawn();
        process
    }
}

impl Process {
    pub fn proxy(&self) -> &Arc<Proxy> {
        &self.proxy
    }

    /// Its write requests so far, over all restarts. Leases are left out.
    pub fn writes(&self) -> Vec<Request> {
        let mut requests = self.proxy.requests();
        requests.retain(|request| request.is_write() && !request.path.contains("/leases"));
        requests
    }

    /// All that it has printed, over all restarts.
    pub fn log(&self) -> String {
        fs::read_to_string(self.folder.path().join("log")).unwrap_or_default()
    }

    /// Waits for a line of its log that holds `text`, and returns the line.
    pub async fn wait_log(&self, text: &str) -> String {
        let line = async || self.log().lines().find(|line| line.contains(text)).map(String::from);
        eventually(&format!("the operator to log '{text}'"), 60, line).await
    }

    pub fn id(&self) -> u32 {
        self.child.as_ref().and_then(Child::id).expect("the operator runs")
    }

    pub async fn metrics(&self) -> Metrics {
        Metrics(fetch(self.metrics_port, "/metrics").await.expect("the operator serves metrics").1)
    }

    /// The status code of `/healthz` or `/readyz`, if it answers.
    pub async fn probe(&self, path: &str) -> Option<u16> {
        fetch(self.health_port, path).await.ok().map(|(status, _)| status)
    }

    pub async fn wait_ready(&mut self) {
        let ready = eventually("the operator to be ready", 60, {
            let port = self.health_port;
            move || async move { fetch(port, "/readyz").await.ok().filter(|(status, _)| *status == 200) }
        });
        tokio::select! {
            _ = ready => {}
            status = self.wait_exit() => panic!("the operator ended before it was ready: {status}"),
        }
    }

    /// Waits until no reconcile is running and it has written nothing for half a second.
    pub async fn settle(&self) {
        eventually("the operator to settle", 60, async || {
            let before = self.writes().len();
            tokio::time::sleep(Duration::from_millis(500)).await;
            let idle = self.metrics().await.sum("controller_runtime_active_workers", &[]) == 0.0;
            (idle && self.writes().len() == before).then_some(())
        })
        .await;
    }

    pub fn signal(&self, signal: Signal) {
        let pid = i32::try_from(self.id()).ok().and_then(Pid::from_raw).expect("a process ID");
        kill_process(pid, signal).expect("the operator takes a signal");
    }

    /// Ends it with SIGKILL.
    pub async fn kill(&mut self) {
        if let Some(mut child) = self.child.take() {
            child.kill().await.ok();
        }
    }

    /// Ends it with SIGTERM.
    pub async fn terminate(&mut self) -> ExitStatus {
        self.signal(Signal::TERM);
        self.wait_exit().await
    }

    pub async fn wait_exit(&mut self) -> ExitStatus {
        let exit =
            tokio::time::timeout(Duration::from_secs(90), self.child.as_mut().expect("the operator runs").wait());
        exit.await.expect("the operator ends in time").expect("an exit status")
    }

    /// Kills it if it runs, starts it again, and waits until it is ready.
    pub async fn restart(&mut self) {
        self.kill().await;
        self.respawn();
        self.wait_ready().await;
    }

    /// Kills it whenever its proxy withholds an answer, and starts it again. This never returns.
    pub async fn kill_at_withheld_answers(&mut self) {
        loop {
            self.proxy.wait_withheld().await;
            self.kill().await;
            self.proxy.resume();
            self.respawn();
        }
    }

    fn respawn(&mut self) {
        let log =
            || File::options().create(true).append(true).open(self.folder.path().join("log")).expect("a log file");
        self.child = Some(self.command.stdout(log()).stderr(log()).spawn().expect("the operator starts"));
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        if std::thread::panicking() {
            diagnostics::section("the operator's log", &self.log(), 40);
            let writes = self
                .writes()
                .into_iter()
                .map(|Request { method, path, status, .. }| format!("{method} {path} {status}\n"));
            diagnostics::section("the operator's last writes", &writes.collect::<String>(), 20);
        }
    }
}

async fn fetch(port: u16, path: &str) -> reqwest::Result<(u16, String)> {
    let response = crate::http_client().get(format!("http://127.0.0.1:{port}{path}")).send().await?;
    Ok((response.status().as_u16(), response.text().await?))
}
