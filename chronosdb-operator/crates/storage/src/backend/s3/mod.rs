//! S3-compatible storage: credentials from a mounted Secret, and its errors in plain words.

pub(crate) mod transport;
mod trust;

use std::{path::PathBuf, sync::Arc, time::Duration};

use anyhow::{Context, Result, ensure};
use chrono::{DateTime, Utc};
use http::{Method, Request, StatusCode};
use object_store::{
    ClientOptions, ObjectStore, RetryConfig,
    aws::{AmazonS3, AmazonS3Builder, AmazonS3ConfigKey},
    client::{HttpClient, HttpConnector, HttpRequestBody},
    path::Path,
    prefix::PrefixStore,
    signer::Signer as _,
};
use rustls::pki_types::{CertificateDer, pem::PemObject};
use serde::{Deserialize, Serialize};

use self::transport::{Connector, Signer};
use crate::{
    layout,
    store::{self, Locked},
};

const OTHER_REGION: &str = "the bucket is in another region: set s3.region";

/// A destination's `s3`, as a Job is told of it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct S3Config {
    pub bucket: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub prefix: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub endpoint: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub region: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub credentials_secret: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub pod_identity: Option<bool>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub ca_secret: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub server_side_encryption: Option<S3Encryption>,
    /// Holds the Secrets that are named above, as the directories `credentials` and `ca`.
    pub secrets: PathBuf,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct S3Encryption {
    /// The value of `x-amz-server-side-encryption`.
    pub algorithm: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub kms_key_id: Option<String>,
}

/// An opened bucket.
pub struct S3Client {
    bucket: AmazonS3,
    prefix: Path,
    http: HttpClient,
}

impl S3Client {
    pub fn objects(&self) -> Arc<dyn ObjectStore> {
        Arc::new(PrefixStore::new(self.bucket.clone(), self.prefix.clone()))
    }

    /// Deleting a locked object succeeds, and hides it behind a marker. Only these headers tell of the lock.
    pub async fn lock(&self, path: &Path) -> Result<Option<Locked>> {
        let key = self.prefix.parts().chain(path.parts()).collect();
        let url = self.bucket.signed_url(Method::HEAD, &key, Duration::from_mins(15)).await.map_err(store::explain)?;
        let answer = self.http.execute(Request::head(url.as_str()).body(HttpRequestBody::empty())?).await?;
        let status = answer.status();
        ensure!(
            status.is_success() || status == StatusCode::NOT_FOUND,
            "cannot ask whether {path} is locked: {status}"
        );
        let header = |name| answer.headers().get(name).and_then(|value| value.to_str().ok());
        if header("x-amz-object-lock-legal-hold") == Some("ON") {
            return Ok(Some(Locked { until: None }));
        }
        let until = header("x-amz-object-lock-retain-until-date").map(DateTime::parse_from_rfc3339).transpose()?;
        Ok(until.map(|until| until.to_utc()).filter(|until| *until > Utc::now()).map(|it| Locked { until: Some(it) }))
    }
}

impl S3Config {
    pub fn open(&self) -> Result<S3Client> {
        let options = ClientOptions::new().with_allow_http(self.endpoint.iter().any(|it| it.starts_with("http://")));
        let mut builder = self
            .identified()?
            .with_bucket_name(&self.bucket)
            .with_client_options(options.clone())
            .with_retry(RetryConfig { max_retries: 8, ..RetryConfig::default() })
            // Not every compatible server has the bulk call.
            .with_disable_bulk_delete(true);
        if let Some(endpoint) = &self.endpoint {
            builder = builder.with_endpoint(endpoint.trim_end_matches('/'));
        }
        if let Some(region) = &self.region {
            builder = builder.with_region(region);
        }
        if let Some(encryption) = &self.server_side_encryption {
            builder = builder.with_config("aws_server_side_encryption".parse()?, &encryption.algorithm);
            if let Some(key) = &encryption.kms_key_id {
                builder = builder.with_config("aws_sse_kms_key_id".parse()?, key);
            }
        }
        let plain = Connector { tls: trust::client_config(self.brought_certificates()?)?, signer: None };
        let credentials = builder.clone().with_http_connector(plain.clone()).build()?.credentials().clone();
        let region = builder.get_config_value(&AmazonS3ConfigKey::Region).unwrap_or_else(|| "us-east-1".into());
        let signing = Connector { signer: Some(Signer { credentials: credentials.clone(), region }), ..plain };
        Ok(S3Client {
            http: signing.connect(&options)?,
            bucket: builder.with_credentials(credentials).with_http_connector(signing).build()?,
            prefix: layout::parse(self.prefix.as_deref().unwrap_or_default())?,
        })
    }

    fn identified(&self) -> Result<AmazonS3Builder> {
        let Some(secret) = &self.credentials_secret else {
            // Without credentials the client asks the cloud's metadata service, which only the user may allow.
            ensure!(self.pod_identity == Some(true), "set either credentialsSecret or podIdentity: true");
            return Ok(AmazonS3Builder::from_env());
        };
        let key = |key| self.secret("credentials", secret, key);
        let builder = AmazonS3Builder::new()
            .with_access_key_id(key("AWS_ACCESS_KEY_ID")?)
            .with_secret_access_key(key("AWS_SECRET_ACCESS_KEY")?);
        Ok(key("AWS_SESSION_TOKEN").into_iter().fold(builder, AmazonS3Builder::with_token))
    }

    fn brought_certificates(&self) -> Result<Vec<CertificateDer<'static>>> {
        let Some(secret) = &self.ca_secret else { return Ok(Vec::new()) };
        let bundle: Result<Vec<_>, _> =
            CertificateDer::pem_slice_iter(self.secret("ca", secret, "ca.crt")?.as_bytes()).collect();
        let bundle = bundle.ok().filter(|bundle| !bundle.is_empty());
        bundle.with_context(|| format!("ca.crt in the Secret {secret} is no PEM certificate"))
    }

    /// Trimmed, since `echo key | base64` leaves a newline.
    fn secret(&self, directory: &str, secret: &str, key: &str) -> Result<String> {
        let text = std::fs::read_to_string(self.secrets.join(directory).join(key)).unwrap_or_default();
        let text = text.trim();
        ensure!(!text.is_empty(), "the Secret {secret} does not exist, or has no key {key}");
        let fits_a_header = directory == "ca" || text.bytes().all(|byte| byte == b' ' || byte.is_ascii_graphic());
        ensure!(fits_a_header, "{key} in the Secret {secret} must be one line of ASCII text");
        Ok(text.into())
    }
}

pub fn is_missing_bucket(error: &object_store::Error) -> bool {
    element(&error.to_string(), "Code") == Some("NoSuchBucket")
}

/// Some servers refuse to delete a locked object at all, each in its own words.
pub fn is_locked(error: &object_store::Error) -> bool {
    let text = error.to_string();
    let answer = ["Code", "Message"].map(|name| element(&text, name).unwrap_or_default()).join(" ").to_lowercase();
    ["object lock", "objectlock", "worm protected", "retentionpolicynotmet"].iter().any(|words| answer.contains(words))
}

/// Takes only the code and message of the server's answer: the rest can quote the request with its token.
pub fn explain(error: &object_store::Error) -> Option<String> {
    let text = error.to_string();
    // This is Amazon's PermanentRedirect, whose body the client drops.
    if text.contains("redirect without LOCATION") {
        return Some(OTHER_REGION.into());
    }
    if text.contains("HTTP request to an HTTPS server") {
        return Some("the storage speaks TLS: begin s3.endpoint with https://".into());
    }
    let code = element(&text, "Code")?;
    let cause = match code {
        "NoSuchBucket" => "the bucket does not exist: create it, or correct s3.bucket",
        "InvalidAccessKeyId" | "SignatureDoesNotMatch" | "ExpiredToken" | "InvalidToken" => {
            "the storage refused the credentials"
        }
        "AccessDenied" if text.contains(" PUT ") || text.contains(" POST ") => {
            "the credentials lack a permission on the bucket, or its policy demands s3.serverSideEncryption"
        }
        "AccessDenied" => "the credentials lack a permission on the bucket",
        "AuthorizationHeaderMalformed" => OTHER_REGION,
        _ => "the storage refused the request",
    };
    Some(format!("{cause} ({code}: {})", element(&text, "Message").unwrap_or_default()))
}

fn element<'a>(xml: &'a str, name: &str) -> Option<&'a str> {
    Some(xml.split_once(&format!("<{name}>"))?.1.split_once(&format!("</{name}>"))?.0)
}
