//! Requests to the API server. Each has a timeout and is counted in the metrics. None is retried here, since a retried
//! create could create two objects. Writes are refused unless this replica is sure that it is the leader.

use std::{error::Error, sync::Arc, time::Duration};

use http::{Method, Request, header};
use http_body_util::BodyExt;
use kube::{Config, client::Body, core::Status};
use parking_lot::Mutex;
use serde::{Serialize, de::DeserializeOwned};
use serde_json::{Value, json};
use tokio::time::{Instant, timeout};

use crate::{Key, Kind, Meta, client::build_client, kind::escape, metrics::Metrics};

const DEADLINE: Duration = Duration::from_secs(30);
const CONNECT_TIMEOUT: Duration = Duration::from_secs(5);
const JSON: &str = "application/json";
const APPLY: &str = "application/apply-patch+yaml";

/// Why a request failed.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum ApiError {
    #[error("{}", .0.message)]
    Refused(Box<Status>),
    #[error("cannot reach the API server at {server}: {cause}")]
    Unreachable { server: String, cause: String },
    #[error("cannot use the cluster's credentials: {0}")]
    Credentials(String),
    #[error("cannot decode the API server's answer: {0}")]
    Malformed(#[from] serde_json::Error),
    #[error("this replica may no longer be the leader")]
    NotLeading,
}

impl ApiError {
    /// The HTTP status, if the API server answered.
    pub fn code(&self) -> Option<u16> {
        match self {
            Self::Refused(status) => Some(status.code),
            _ => None,
        }
    }

    /// Whether a write that failed with this error may still have taken effect.
    pub fn may_have_landed(&self) -> bool {
        match self {
            Self::Refused(status) => status.code >= 500,
            Self::Unreachable { .. } | Self::Malformed(_) => true,
            Self::Credentials(_) | Self::NotLeading => false,
        }
    }
}

/// A change to an object.
#[derive(Debug)]
pub enum Patch {
    /// Server-side apply under the operator's name, taking over fields that others have changed.
    Apply(Value),
    Merge(Value),
    Strategic(Value),
    Json(Value),
}

#[derive(Clone, Copy, Debug)]
pub(crate) enum WriteGate {
    Open,
    /// A write may start until `start_by`, and must end by `end_by`, when another replica may take over.
    Until {
        start_by: Instant,
        end_by: Instant,
    },
    Closed,
}

/// The operator's connection to the API server.
#[derive(Clone)]
pub struct Api {
    shared: Arc<Shared>,
    gate: Arc<Mutex<WriteGate>>,
    /// The field manager of its writes.
    manager: Arc<str>,
}

struct Shared {
    operator: &'static str,
    host: String,
    namespace: String,
    client: Mutex<Option<kube::Client>>,
    metrics: Arc<Metrics>,
}

impl Api {
    pub(crate) async fn connect(operator: &'static str, metrics: Arc<Metrics>) -> Result<Self, ApiError> {
        let config = load_config().await?;
        let host = config.cluster_url.authority().map(ToString::to_string).unwrap_or_default();
        let shared = Shared { operator, host, namespace: config.default_namespace, client: Mutex::new(None), metrics };
        Ok(Self { shared: Arc::new(shared), gate: Arc::new(Mutex::new(WriteGate::Open)), manager: operator.into() })
    }

    /// For tests that send no request.
    #[cfg(test)]
    pub(crate) fn unconnected(metrics: Arc<Metrics>) -> Self {
        let (host, namespace, client) = Default::default();
        let shared = Arc::new(Shared { operator: "test", host, namespace, client, metrics });
        Self { shared, gate: Arc::new(Mutex::new(WriteGate::Closed)), manager: "test".into() }
    }

    /// The operator's name, which is the value of its [`crate::MANAGED_BY`] label.
    pub fn operator(&self) -> &'static str {
        self.shared.operator
    }

    /// The namespace of the kubeconfig's context, or of the pod.
    pub(crate) fn namespace(&self) -> &str {
        &self.shared.namespace
    }

    pub(crate) fn set_gate(&self, gate: WriteGate) {
        *self.gate.lock() = gate;
    }

    /// The same connection, allowed to write without being the leader. For the election itself.
    pub(crate) fn ungated(&self) -> Self {
        Self { gate: Arc::new(Mutex::new(WriteGate::Open)), ..self.clone() }
    }

    /// The same connection under another field manager's name.
    pub(crate) fn writing_as(&self, manager: &str) -> Self {
        Self { manager: manager.into(), ..self.clone() }
    }

    /// Reads an object from the API server, not from a cache.
    pub async fn get<T: DeserializeOwned>(&self, kind: &Kind, key: &Key) -> Result<Option<T>, ApiError> {
        Ok(self.get_text(kind, key).await?.map(|text| serde_json::from_str(&text)).transpose()?)
    }

    /// Lists from the API server the few objects of a namespace that match a field selector.
    pub async fn find<T: DeserializeOwned>(
        &self,
        kind: &Kind,
        namespace: &str,
        fields: &str,
    ) -> Result<Vec<T>, ApiError> {
        self.list(&format!("{}?fieldSelector={}", kind.collection_path(namespace), escape(fields))).await
    }

    /// Like [`Api::find`], with a label selector.
    pub async fn find_labelled<T: DeserializeOwned>(
        &self,
        kind: &Kind,
        namespace: &str,
        labels: &str,
    ) -> Result<Vec<T>, ApiError> {
        self.list(&format!("{}?labelSelector={}", kind.collection_path(namespace), escape(labels))).await
    }

    async fn list<T: DeserializeOwned>(&self, path: &str) -> Result<Vec<T>, ApiError> {
        #[derive(serde::Deserialize)]
        struct List<T> {
            items: Option<Vec<T>>,
        }
        Ok(serde_json::from_str::<List<T>>(&self.read(path).await?)?.items.unwrap_or_default())
    }

    /// Whether admission assigns this namespace's pods a user ID, as OpenShift does. False if the operator may not read
    /// namespaces.
    pub async fn namespace_assigns_user(&self, namespace: &str) -> Result<bool, ApiError> {
        match self.get::<Value>(&Kind::new("v1", "Namespace", "namespaces"), &Key::new("", namespace)).await {
            Err(error) if error.code() == Some(403) => Ok(false),
            found => {
                Ok(found?.is_some_and(|it| it["metadata"]["annotations"]["openshift.io/sa.scc.uid-range"].is_string()))
            }
        }
    }

    pub(crate) async fn get_text(&self, kind: &Kind, key: &Key) -> Result<Option<String>, ApiError> {
        ignore_not_found(self.read(&kind.object_path(key)).await)
    }

    pub(crate) async fn create(&self, kind: &Kind, namespace: &str, body: &impl Serialize) -> Result<String, ApiError> {
        let path = format!("{}?fieldManager={}", kind.collection_path(namespace), self.manager);
        self.write(Method::POST, path, JSON, serde_json::to_vec(body)?).await
    }

    /// Creates an object in a dry run: validation, admission and quotas answer, and nothing is stored.
    pub async fn try_create(&self, kind: &Kind, namespace: &str, body: &impl Serialize) -> Result<(), ApiError> {
        let path = format!("{}?dryRun=All", kind.collection_path(namespace));
        self.write(Method::POST, path, JSON, serde_json::to_vec(body)?).await.map(drop)
    }

    /// Whether validation would reject this object if it were created.
    pub(crate) async fn is_invalid(&self, kind: &Kind, namespace: &str, body: &Value) -> Result<bool, ApiError> {
        match self.try_create(kind, namespace, body).await {
            Err(error) if !matches!(error.code(), Some(403 | 409 | 422)) => Err(error),
            result => Ok(result.is_err_and(|error| error.code() == Some(422))),
        }
    }

    pub(crate) async fn replace(&self, kind: &Kind, key: &Key, body: &impl Serialize) -> Result<String, ApiError> {
        let path = format!("{}?fieldManager={}", kind.object_path(key), self.manager);
        self.write(Method::PUT, path, JSON, serde_json::to_vec(body)?).await
    }

    /// Patches an object, or with a `subresource` such as `/status` that part of it.
    pub(crate) async fn patch(
        &self,
        kind: &Kind,
        key: &Key,
        subresource: &str,
        patch: &Patch,
    ) -> Result<String, ApiError> {
        let (content_type, force, body) = match patch {
            Patch::Apply(body) => (APPLY, "&force=true", body),
            Patch::Merge(body) => ("application/merge-patch+json", "", body),
            Patch::Strategic(body) => ("application/strategic-merge-patch+json", "", body),
            Patch::Json(body) => ("application/json-patch+json", "", body),
        };
        let path = format!("{}{subresource}?fieldManager={}{force}", kind.object_path(key), self.manager);
        self.write(Method::PATCH, path, content_type, serde_json::to_vec(body)?).await
    }

    /// A server-side apply that fails with 409 if it would change a field that somebody else has written.
    pub(crate) async fn apply_unforced(&self, kind: &Kind, key: &Key, body: &Value) -> Result<String, ApiError> {
        let path = format!("{}?fieldManager={}", kind.object_path(key), self.manager);
        self.write(Method::PATCH, path, APPLY, serde_json::to_vec(body)?).await
    }

    /// The object that a server-side apply would leave. Nothing is stored.
    pub(crate) async fn try_apply(&self, kind: &Kind, key: &Key, body: &Value, force: bool) -> Result<Value, ApiError> {
        let path = format!("{}?fieldManager={}&force={force}&dryRun=All", kind.object_path(key), self.manager);
        Ok(serde_json::from_str(&self.write(Method::PATCH, path, APPLY, serde_json::to_vec(body)?).await?)?)
    }

    /// Deletes the object with this UID, never a newer one of the same name. Succeeds if it is already gone.
    pub(crate) async fn delete(&self, kind: &Kind, meta: &Meta, mut options: Value) -> Result<(), ApiError> {
        options["preconditions"] = json!({"uid": meta.uid});
        let path = format!("{}?", kind.object_path(&meta.key));
        match self.write(Method::DELETE, path, JSON, serde_json::to_vec(&options)?).await {
            Err(error) if !matches!(error.code(), Some(404 | 409)) => Err(error),
            _ => Ok(()),
        }
    }

    pub(crate) async fn read(&self, path: &str) -> Result<String, ApiError> {
        self.within(DEADLINE, async { self.text(self.send(Method::GET, path, JSON, Vec::new()).await?).await }).await
    }

    /// Opens a watch. The timeout covers only the response headers.
    pub(crate) async fn stream(&self, path: &str) -> Result<Body, ApiError> {
        self.within(DEADLINE, self.send(Method::GET, path, JSON, Vec::new())).await
    }

    /// How long a write that starts now may take. Fails if this replica may not write.
    pub(crate) fn write_deadline(&self) -> Result<Duration, ApiError> {
        let now = Instant::now();
        match *self.gate.lock() {
            WriteGate::Open => Ok(DEADLINE),
            WriteGate::Until { start_by, end_by } if now < start_by => Ok(end_by - now),
            WriteGate::Until { .. } | WriteGate::Closed => Err(ApiError::NotLeading),
        }
    }

    async fn write(&self, method: Method, path: String, content_type: &str, body: Vec<u8>) -> Result<String, ApiError> {
        let deadline = self.write_deadline()?;
        // The server gets the same timeout, so that a write cannot take effect long after we gave up on it.
        let path = format!("{path}&timeout={}ms", deadline.as_millis());
        self.within(deadline, async { self.text(self.send(method, &path, content_type, body).await?).await }).await
    }

    async fn send(&self, method: Method, path: &str, content_type: &str, body: Vec<u8>) -> Result<Body, ApiError> {
        let request = Request::builder()
            .method(method.clone())
            .uri(path)
            .header(header::ACCEPT, JSON)
            .header(header::CONTENT_TYPE, content_type)
            .header(header::USER_AGENT, format!("{}/{}", self.operator(), env!("CARGO_PKG_VERSION")))
            .body(Body::from(body))
            .map_err(|error| self.unreachable(&error))?;
        let response = self.client().await?.send(request).await;
        let code = response.as_ref().ok().map(|response| response.status());
        let label = code.as_ref().map_or("<error>", |code| code.as_str());
        self.shared.metrics.requests.with_label_values(&[label, &self.shared.host, method.as_str()]).inc();

        let (head, body) = response.map_err(|error| self.unreachable(&error))?.into_parts();
        if head.status.is_success() {
            return Ok(body);
        }
        if head.status == http::StatusCode::UNAUTHORIZED {
            // The credentials may have been renewed on disk.
            self.shared.client.lock().take();
        }
        let text = self.text(body).await?;
        let mut status: Status = serde_json::from_str(&text).unwrap_or_else(|_| Status::failure(text.trim(), ""));
        // API Priority and Fairness sends the delay only in this header.
        let seconds = head.headers.get(header::RETRY_AFTER).and_then(|it| it.to_str().ok()?.parse::<u32>().ok());
        status.details = status.details.or_else(|| serde_json::from_value(json!({"retryAfterSeconds": seconds?})).ok());
        Err(ApiError::Refused(status.with_code(head.status.as_u16()).boxed()))
    }

    /// The client. It is rebuilt when an exec plugin's certificate has expired.
    async fn client(&self) -> Result<kube::Client, ApiError> {
        let now = chrono::Utc::now().timestamp();
        let current = self.shared.client.lock().clone();
        if let Some(client) = current.filter(|client| client.valid_until().is_none_or(|end| now < end.as_second())) {
            return Ok(client);
        }
        let client = build_client(load_config().await?).map_err(|error| ApiError::Credentials(root_cause(&error)))?;
        Ok(self.shared.client.lock().insert(client).clone())
    }

    async fn text(&self, body: Body) -> Result<String, ApiError> {
        let bytes = body.collect().await.map_err(|error| self.unreachable(&error))?.to_bytes();
        String::from_utf8(bytes.into()).map_err(|error| self.unreachable(&error))
    }

    pub(crate) async fn within<T>(
        &self,
        deadline: Duration,
        request: impl Future<Output = Result<T, ApiError>>,
    ) -> Result<T, ApiError> {
        timeout(deadline, request).await.unwrap_or_else(|_| Err(self.timed_out()))
    }

    fn timed_out(&self) -> ApiError {
        ApiError::Unreachable { server: self.shared.host.clone(), cause: "the request timed out".into() }
    }

    fn unreachable(&self, error: &dyn Error) -> ApiError {
        ApiError::Unreachable { server: self.shared.host.clone(), cause: root_cause(error) }
    }
}

async fn load_config() -> Result<Config, ApiError> {
    let mut config = Config::infer().await.map_err(|error| ApiError::Credentials(error.to_string()))?;
    config.connect_timeout = Some(CONNECT_TIMEOUT);
    Ok(config)
}

fn ignore_not_found<T>(result: Result<T, ApiError>) -> Result<Option<T>, ApiError> {
    match result {
        Err(error) if error.code() == Some(404) => Ok(None),
        other => other.map(Some),
    }
}

/// The innermost cause, which is the one that says what happened.
fn root_cause(mut error: &dyn Error) -> String {
    while let Some(source) = error.source() {
        error = source;
    }
    error.to_string()
}
