//! Asks a revision's pods.

use std::{error::Error, io, net::SocketAddr};

use futures::future::join_all;
use reqwest::Client;

use super::finding::{Finding, cause};
use crate::api::CheckResult;

#[derive(Debug, PartialEq)]
pub(crate) struct HttpProbe {
    /// By their names.
    pub(crate) pods: Vec<(String, SocketAddr)>,
    pub(crate) is_tls: bool,
    /// It starts with `/`, so it cannot change the host.
    pub(crate) path: String,
    pub(crate) headers: Vec<(String, String)>,
}

impl HttpProbe {
    /// The worst of what the pods answer.
    pub(super) async fn ask(&self, client: &Client) -> Finding {
        let findings = join_all(self.pods.iter().map(|(pod, address)| self.ask_pod(client, pod, address))).await;
        let worst =
            findings.into_iter().min_by_key(|(result, _)| (*result != CheckResult::Fail, *result == CheckResult::Pass));
        worst.unwrap_or((CheckResult::Unknown, "no ready pod has an address and that port".into()))
    }

    async fn ask_pod(&self, client: &Client, pod: &str, address: &SocketAddr) -> Finding {
        let (scheme, path) = (if self.is_tls { "https" } else { "http" }, self.path.trim_start_matches('/'));
        let request = client.get(format!("{scheme}://{address}/{path}"));
        let answer =
            self.headers.iter().fold(request, |request, (name, value)| request.header(name, value)).send().await;
        let asked = format!("GET {} on port {} of pod {pod}", self.path, address.port());
        match answer {
            Ok(answer) => {
                let is_good = (200..400).contains(&answer.status().as_u16());
                (
                    if is_good { CheckResult::Pass } else { CheckResult::Fail },
                    format!("{asked} answered {}", answer.status()),
                )
            }
            Err(error) if error.is_builder() => {
                (CheckResult::Unknown, format!("{asked} cannot be sent: {}", cause(&error)))
            }
            // That says nothing about the app.
            Err(error) if error.is_connect() && is_unreachable(&error) => {
                (CheckResult::Unknown, format!("{asked} does not connect; a NetworkPolicy may keep the operator out"))
            }
            Err(error) => (CheckResult::Fail, format!("{asked} failed: {}", cause(&error))),
        }
    }
}

fn is_unreachable(error: &reqwest::Error) -> bool {
    let mut kinds = std::iter::successors(error.source(), |error| (*error).source())
        .filter_map(|it| Some(it.downcast_ref::<io::Error>()?.kind()));
    error.is_timeout()
        || kinds.any(|kind| matches!(kind, io::ErrorKind::HostUnreachable | io::ErrorKind::NetworkUnreachable))
}
