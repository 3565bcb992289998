//! S3-compatible storage: credentials from a mounted Secret, and its errors in plain words.

use std::{path::PathBuf, sync::Arc, time::Duration};

use anyhow::{Context, Result, ensure};
use object_store::{Certificate, ClientOptions, ObjectStore, RetryConfig, aws::AmazonS3Builder, prefix::PrefixStore};
use serde::{Deserialize, Serialize};

use super::layout;
use crate::api::destination::S3;

const OTHER_REGION: &str = "the bucket is in another region: set s3.region";

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Bucket {
    #[serde(flatten)]
    pub spec: S3,
    /// Holds the Secrets that the spec names, as the directories `credentials` and `ca`.
    pub secrets: PathBuf,
}

impl Bucket {
    pub(super) fn open(&self) -> Result<Arc<dyn ObjectStore>> {
        let spec = &self.spec;
        let mut builder = match &spec.credentials_secret {
            Some(secret) => {
                let key = |key| self.secret("credentials", secret, key);
                let builder = AmazonS3Builder::new()
                    .with_access_key_id(key("AWS_ACCESS_KEY_ID")?)
                    .with_secret_access_key(key("AWS_SECRET_ACCESS_KEY")?);
                key("AWS_SESSION_TOKEN").into_iter().fold(builder, AmazonS3Builder::with_token)
            }
            // Without credentials the client asks the cloud's metadata service, which only the user may allow.
            None => {
                ensure!(spec.pod_identity == Some(true), "set either credentialsSecret or podIdentity: true");
                AmazonS3Builder::from_env()
            }
        };
        if let Some(endpoint) = &spec.endpoint {
            builder = builder.with_endpoint(endpoint.trim_end_matches('/'));
        }
        if let Some(region) = &spec.region {
            builder = builder.with_region(region);
        }
        let bucket = builder
            .with_bucket_name(&spec.bucket)
            .with_client_options(self.client_options()?)
            .with_retry(RetryConfig { max_retries: 8, ..RetryConfig::default() })
            // Not every compatible server has the bulk call.
            .with_disable_bulk_delete(true)
            .build()?;
        Ok(Arc::new(PrefixStore::new(bucket, layout::parse(spec.prefix.as_deref().unwrap_or_default())?)))
    }

    fn client_options(&self) -> Result<ClientOptions> {
        let unencrypted = self.spec.endpoint.as_ref().is_some_and(|endpoint| endpoint.starts_with("http://"));
        // A download takes as long as the database is large, so only silence is limited.
        let mut options = ClientOptions::new()
            .with_timeout_disabled()
            .with_read_timeout(Duration::from_secs(120))
            .with_allow_http(unencrypted)
            .with_no_system_certificates(unencrypted && self.spec.credentials_secret.is_some());
        if let Some(secret) = &self.spec.ca_secret {
            let bundle = Certificate::from_pem_bundle(self.secret("ca", secret, "ca.crt")?.as_bytes());
            let bundle = bundle.ok().filter(|bundle| !bundle.is_empty());
            let bundle = bundle.with_context(|| format!("ca.crt in the Secret {secret} is no PEM certificate"))?;
            options = bundle.into_iter().fold(options, ClientOptions::with_root_certificate);
        }
        Ok(options)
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

pub(super) fn is_missing_bucket(error: &object_store::Error) -> bool {
    element(&error.to_string(), "Code") == Some("NoSuchBucket")
}

/// Takes only the code and message of the server's answer: the rest can quote the request with its token.
pub(super) fn explain(error: &object_store::Error) -> Option<String> {
    let text = error.to_string();
    // This is Amazon's PermanentRedirect, whose body the client drops.
    if text.contains("redirect without LOCATION") {
        return Some(OTHER_REGION.into());
    }
    let code = element(&text, "Code")?;
    let cause = match code {
        "NoSuchBucket" => "the bucket does not exist: create it, or correct s3.bucket",
        "InvalidAccessKeyId" | "SignatureDoesNotMatch" | "ExpiredToken" | "InvalidToken" => {
            "the storage refused the credentials"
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
