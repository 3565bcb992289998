//! The limits on the report's requests.

use std::time::Duration;

use anyhow::{Result, anyhow};

const ANSWER_WITHIN: Duration = Duration::from_secs(15);
/// Requests that are under way at once.
pub const AT_ONCE: usize = 8;

/// Awaits a request with a deadline. If the API server refuses it, the error is the server's own message.
pub async fn answer<T, E: Into<anyhow::Error>>(request: impl Future<Output = Result<T, E>>) -> Result<T> {
    let answer = tokio::time::timeout(ANSWER_WITHIN, request).await;
    answer.map_err(|_| anyhow!("no answer within {ANSWER_WITHIN:?}"))?.map_err(|error| {
        let error = error.into();
        if let Some(kube::Error::Api(status)) = error.downcast_ref() { anyhow!(status.message.clone()) } else { error }
    })
}
