//! A measured process, and its CPU time and memory as the kernel reports them.

use std::fs;
use std::time::Duration;

use tokio::process::Child;

pub(crate) const TIMEOUT: Duration = Duration::from_secs(900);
/// `/proc` counts CPU time in ticks of this length on every Linux.
const TICKS_PER_SECOND: f64 = 100.0;

/// It is killed when dropped.
pub(crate) struct Process {
    pub(crate) child: Child,
    pub(crate) port: u16,
}

impl Process {
    /// Waits until one of our operators has filled its caches.
    pub(crate) async fn wait_ready(&self) {
        let (client, url) = (e2e::http_client(), format!("http://127.0.0.1:{}/readyz", self.port));
        let ready = async {
            while !client.get(&url).send().await.is_ok_and(|answer| answer.status().is_success()) {
                tokio::time::sleep(std::time::Duration::from_millis(10)).await;
            }
        };
        tokio::time::timeout(TIMEOUT, ready).await.expect("the operator gets ready");
    }

    pub(crate) fn cpu_seconds(&self) -> f64 {
        let stat = self.proc("stat");
        let after_name = stat.rsplit(')').next().unwrap_or_default();
        let user_and_system = after_name.split_whitespace().skip(11).take(2);
        user_and_system.map(|ticks| ticks.parse::<f64>().expect("a number of ticks")).sum::<f64>() / TICKS_PER_SECOND
    }

    /// Resident memory in MiB.
    pub(crate) fn memory(&self) -> f64 {
        self.mebibytes("VmRSS:")
    }

    /// The most resident memory since its start, in MiB.
    pub(crate) fn peak_memory(&self) -> f64 {
        self.mebibytes("VmHWM:")
    }

    fn mebibytes(&self, field: &str) -> f64 {
        let status = self.proc("status");
        let value =
            status.lines().find_map(|line| line.strip_prefix(field)?.split_whitespace().next()?.parse::<f64>().ok());
        value.expect("the target runs") / 1024.0
    }

    fn proc(&self, file: &str) -> String {
        let id = self.child.id().expect("the target runs");
        fs::read_to_string(format!("/proc/{id}/{file}")).expect("the benchmark needs Linux's /proc")
    }
}
