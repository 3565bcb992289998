//! The HTTP layer under the storage clients: the proxy, TLS, and the checksum of each upload to S3.

use std::{error::Error, net::IpAddr, time::Duration};

use base64::{Engine, prelude::BASE64_STANDARD};
use futures::TryStreamExt;
use http::{HeaderValue, Method, Uri};
use http_body_util::BodyExt;
use md5::{Digest, Md5};
use object_store::{
    ClientConfigKey, ClientOptions,
    aws::{AwsAuthorizer, AwsCredentialProvider},
    client::{HttpClient, HttpConnector, HttpError, HttpErrorKind, HttpRequest, HttpResponse, HttpService},
};
use rustls::ClientConfig;

use super::{listing, trust};

/// One page has up to 5,000 entries, with names of up to 1 KiB.
const LONGEST_LISTING: usize = 32 << 20;

/// A failure that a retry would not fix, worded for the user.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub(crate) struct Unreachable(String);

#[derive(Clone, Debug)]
pub(crate) struct Connector {
    pub tls: ClientConfig,
    /// Set for requests to an S3 bucket, and not for those that fetch credentials.
    pub signer: Option<Signer>,
    /// The destination's name in the spec.
    pub field: &'static str,
}

#[derive(Clone, Debug)]
pub(crate) struct Signer {
    pub credentials: AwsCredentialProvider,
    pub region: String,
}

impl HttpConnector for Connector {
    fn connect(&self, options: &ClientOptions) -> object_store::Result<HttpClient> {
        // A download's duration grows with the database, so there is only an idle timeout and no total one.
        let builder = || {
            reqwest::Client::builder()
                .tls_backend_preconfigured(self.tls.clone())
                .user_agent(concat!("chronosdb-operator/", env!("CARGO_PKG_VERSION")))
                .https_only(options.get_config_value(&ClientConfigKey::AllowHttp).as_deref() != Some("true"))
                .connect_timeout(Duration::from_secs(5))
                .read_timeout(Duration::from_secs(120))
        };
        let failed = |error: reqwest::Error| object_store::Error::Generic { store: self.field, source: error.into() };
        Ok(HttpClient::new(Transport {
            proxied: builder().build().map_err(failed)?,
            direct: builder().no_proxy().build().map_err(failed)?,
            signer: self.signer.clone(),
            field: self.field,
        }))
    }
}

#[derive(Debug)]
struct Transport {
    /// Honours HTTPS_PROXY, HTTP_PROXY, ALL_PROXY and NO_PROXY.
    proxied: reqwest::Client,
    direct: reqwest::Client,
    signer: Option<Signer>,
    field: &'static str,
}

#[async_trait::async_trait]
impl HttpService for Transport {
    async fn call(&self, request: HttpRequest) -> Result<HttpResponse, HttpError> {
        let request = match &self.signer {
            Some(signer) if request.method() == Method::PUT => signer.add_checksum(request).await?,
            _ => request,
        };
        let client = if is_link_local(request.uri()) { &self.direct } else { &self.proxied };
        let is_listing = listing::is_listing(&request);
        let response = client.call(request).await.map_err(|error| match explain(&error, self.field) {
            Some(cause) => HttpError::new(HttpErrorKind::Unknown, Unreachable(cause)),
            None => error,
        })?;
        if !is_listing {
            return Ok(response);
        }
        let (head, body) = response.into_parts();
        let (mut pieces, mut bytes) = (body.bytes_stream(), Vec::new());
        while let Some(piece) = pieces.try_next().await? {
            if bytes.len() + piece.len() > LONGEST_LISTING {
                let (most, field) = (LONGEST_LISTING >> 20, self.field);
                let cause = format!("the answer to a listing is longer than {most} MiB: check {field}.endpoint");
                return Err(HttpError::new(HttpErrorKind::Unknown, Unreachable(cause)));
            }
            bytes.extend_from_slice(&piece);
        }
        let xml = listing::without_odd_names(&String::from_utf8_lossy(&bytes));
        Ok(HttpResponse::from_parts(head, xml.into()))
    }
}

impl Signer {
    /// Object Lock requires a checksum on every upload. The S3 client offers only Amazon's newer algorithms, which many
    /// compatible servers refuse; all accept Content-MD5.
    async fn add_checksum(&self, request: HttpRequest) -> Result<HttpRequest, HttpError> {
        fn failed(error: impl Error + Send + Sync + 'static) -> HttpError {
            HttpError::new(HttpErrorKind::Unknown, error)
        }
        let (mut head, body) = request.into_parts();
        let body = body.collect().await?.to_bytes();
        let checksum = HeaderValue::try_from(BASE64_STANDARD.encode(Md5::digest(&body))).map_err(failed)?;
        head.headers.insert("content-md5", checksum);
        head.headers.remove(http::header::AUTHORIZATION);
        let mut request = HttpRequest::from_parts(head, body.into());
        let credential = self.credentials.get_credential().await.map_err(failed)?;
        AwsAuthorizer::new(&credential, "s3", &self.region).try_authorize(&mut request, None).map_err(failed)?;
        Ok(request)
    }
}

/// Clouds serve the pod's credentials at such addresses. Through a proxy, the request would get the proxy's identity
/// instead, and the proxy would see the token.
fn is_link_local(uri: &Uri) -> bool {
    match uri.host().and_then(|host| host.trim_matches(['[', ']']).parse().ok()) {
        Some(IpAddr::V4(address)) => address.is_link_local(),
        Some(IpAddr::V6(address)) => {
            address.is_unicast_link_local() || address.segments().starts_with(&[0xfd00, 0xec2])
        }
        None => false,
    }
}

fn explain(error: &HttpError, field: &str) -> Option<String> {
    // `source()` of an I/O error skips the error that it wraps, so that one is taken with `get_ref`.
    let mut causes = std::iter::successors(Some(error as &(dyn Error + 'static)), |&cause| {
        match cause.downcast_ref().and_then(std::io::Error::get_ref) {
            Some(wrapped) => Some(wrapped as &(dyn Error + 'static)),
            None => cause.source(),
        }
    });
    causes.find_map(|cause| match cause.downcast_ref() {
        Some(tls) if error.kind() == HttpErrorKind::Connect => Some(trust::explain(tls, field)),
        // The type of this error is not public.
        _ if cause.to_string().ends_with("proxy authorization required") => {
            Some("the proxy wants credentials: write them into its URL in spec.backup.env".into())
        }
        _ => None,
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_nodes_own_link_is_kept_from_the_proxy() {
        let is_direct = |uri: &str| is_link_local(&uri.parse().unwrap());
        assert!(["http://169.254.1.1/v1", "http://[fd00:ec2::1]:80/", "http://[fe80::1]/"].map(is_direct) == [true; 3]);
        assert!(["https://s3.example.com/b", "http://10.0.0.1/", "http://[fd00::1]/"].map(is_direct) == [false; 3]);
    }
}
