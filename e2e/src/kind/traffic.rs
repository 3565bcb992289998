//! Steady HTTP requests, each on a new connection.

use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use tokio::task::JoinHandle;

const INTERVAL: Duration = Duration::from_millis(40);
/// No test takes this long.
const LONGEST: Duration = Duration::from_secs(900);

/// It ends when it is dropped.
pub struct Traffic {
    answers: Arc<Mutex<Vec<Answer>>>,
    sender: JoinHandle<()>,
}

#[derive(Clone, Debug)]
pub struct Answer {
    pub sent: Instant,
    /// The body of a 2xx answer, or what went wrong.
    pub result: Result<String, String>,
}

impl Traffic {
    /// Returns once the URL has answered for this host name, and counts from then on.
    pub async fn start(url: &str, host: &str) -> Self {
        let (client, url, host) = (crate::http_client(), url.to_owned(), host.to_owned());
        let get = move || {
            let request = client.get(&url).header("host", &host).header("connection", "close");
            async { request.send().await?.error_for_status()?.text().await }
        };
        crate::eventually("the first answer", 120, async || get().await.ok()).await;
        let answers = Arc::<Mutex<Vec<Answer>>>::default();
        let (all, started) = (answers.clone(), Instant::now());
        let sender = tokio::spawn(async move {
            let mut pace = tokio::time::interval(INTERVAL);
            while started.elapsed() < LONGEST {
                pace.tick().await;
                let (sent, result) = (Instant::now(), get().await.map_err(|error| format!("{error:?}")));
                all.lock().push(Answer { sent, result });
            }
        });
        Self { answers, sender }
    }

    /// The answers since the start or the last call, once there are 25 more.
    pub async fn take(&self) -> Vec<Answer> {
        let enough = self.answers.lock().len() + 25;
        crate::eventually("more answers", 120, async || (self.answers.lock().len() >= enough).then_some(())).await;
        std::mem::take(&mut self.answers.lock())
    }

    /// The bodies of those answers. Panics if a request failed.
    pub async fn take_unbroken(&self) -> Vec<String> {
        let answers = self.take().await;
        let failures: Vec<_> = answers.iter().filter(|answer| answer.result.is_err()).collect();
        assert!(failures.is_empty(), "{} of {} requests failed: {failures:#?}", failures.len(), answers.len());
        println!("{} requests, none failed", answers.len());
        answers.into_iter().filter_map(|answer| answer.result.ok()).collect()
    }
}

impl Drop for Traffic {
    fn drop(&mut self) {
        self.sender.abort();
    }
}
