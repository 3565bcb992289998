//! Where backups are kept.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::values::{Size, endpoint_rules, path_rules};

/// Where backups are kept: `s3`, `azure` or `volume`.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[schemars(extend("x-kubernetes-validations" = [
    {"rule": "!(has(self.s3) && has(self.volume))", "message": "choose one of s3 and volume"},
    {"rule": "!(has(self.azure) && (has(self.s3) || has(self.volume)))", "message": "choose one of s3, azure and volume"},
]))]
pub struct Destination {
    /// A bucket in S3-compatible storage.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub s3: Option<S3>,
    /// A container in Azure Blob Storage.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub azure: Option<Azure>,
    /// A volume in the database's namespace. It is lost when the namespace is deleted.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub volume: Option<Volume>,
}

/// A bucket in S3-compatible storage.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[schemars(extend("x-kubernetes-validations" = [{
    "rule": "has(self.credentialsSecret) != (has(self.podIdentity) && self.podIdentity)",
    "message": "set either credentialsSecret or podIdentity: true",
}]))]
pub struct S3 {
    /// The name of an existing bucket.
    #[schemars(length(max = 255), extend("x-kubernetes-validations" = [{
        "rule": "self.matches('^[A-Za-z0-9][A-Za-z0-9._-]*$')",
        "message": "must be the bucket's name alone, without s3:// or a path; a path goes in prefix",
    }]))]
    pub bucket: String,
    /// A path in the bucket. Everything is stored under `<prefix>/<namespace>/<database>/`.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(max = 512), extend("x-kubernetes-validations" = path_rules()))]
    pub prefix: Option<String>,
    /// The server's URL, for storage other than Amazon's.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(max = 512), extend("x-kubernetes-validations" = endpoint_rules("https://s3.example.com")))]
    pub endpoint: Option<String>,
    /// The bucket's region. Default: us-east-1.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(max = 64), extend("x-kubernetes-validations" = [
        {"rule": "self.matches('^[A-Za-z0-9_-]+$')", "message": "must be a region's name such as eu-central-1"},
    ]))]
    pub region: Option<String>,
    /// A Secret with the keys AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, and optionally AWS_SESSION_TOKEN.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(min = 1, max = 253))]
    pub credentials_secret: Option<String>,
    /// Use the cloud identity of the pod or its node, instead of credentialsSecret.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub pod_identity: Option<bool>,
    /// A Secret whose key ca.crt holds the CA that signed the server's certificate, or that certificate itself.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(min = 1, max = 253))]
    pub ca_secret: Option<String>,
    /// Requests server-side encryption with each upload. Use it if the bucket's policy requires that header.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub server_side_encryption: Option<ServerSideEncryption>,
}

/// The server-side encryption to request with each upload.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[schemars(extend("x-kubernetes-validations" = [
    {"rule": "!has(self.kmsKeyId) || self.algorithm != 'AES256'", "message": "kmsKeyId goes with the algorithm aws:kms"},
]))]
pub struct ServerSideEncryption {
    /// AES256 for SSE-S3, aws:kms for SSE-KMS, or aws:kms:dsse.
    pub algorithm: Algorithm,
    /// The KMS key's ID, alias or ARN, in the same form as in the bucket's policy. Default: the storage's own key.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(max = 2048), extend("x-kubernetes-validations" = [
        {"rule": "self.matches('^[!-~]+$')", "message": "must be a key's ID, alias or ARN, without spaces"},
    ]))]
    pub kms_key_id: Option<String>,
}

/// An S3 server-side encryption algorithm.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum Algorithm {
    #[serde(rename = "AES256")]
    Aes256,
    #[serde(rename = "aws:kms")]
    Kms,
    #[serde(rename = "aws:kms:dsse")]
    DualLayerKms,
}

impl Algorithm {
    /// The value of `x-amz-server-side-encryption`.
    pub fn header(self) -> &'static str {
        match self {
            Self::Aes256 => "AES256",
            Self::Kms => "aws:kms",
            Self::DualLayerKms => "aws:kms:dsse",
        }
    }
}

/// A container in Azure Blob Storage.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[schemars(extend("x-kubernetes-validations" = [{
    "rule": "has(self.credentialsSecret) != (has(self.podIdentity) && self.podIdentity)",
    "message": "set either credentialsSecret or podIdentity: true",
}]))]
pub struct Azure {
    /// The name of the storage account.
    #[schemars(length(max = 253), extend("x-kubernetes-validations" = [{
        "rule": "self.matches('^[a-z0-9]{3,24}$')",
        "message": "must be the storage account's name alone: 3 to 24 small letters and digits",
    }]))]
    pub account: String,
    /// The name of an existing container.
    #[schemars(length(max = 63), extend("x-kubernetes-validations" = [{
        "rule": "self.matches('^[a-z0-9][-a-z0-9]+[a-z0-9]$')",
        "message": "must be the container's name alone, in small letters, digits and dashes; a path goes in prefix",
    }]))]
    pub container: String,
    /// A path in the container. Everything is stored under `<prefix>/<namespace>/<database>/`.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(max = 512), extend("x-kubernetes-validations" = path_rules()))]
    pub prefix: Option<String>,
    /// The account's URL, without the container. Default: `https://<account>.blob.core.windows.net`.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(max = 512), extend("x-kubernetes-validations" = endpoint_rules("https://account.blob.core.windows.net")))]
    pub endpoint: Option<String>,
    /// A Secret with the key AZURE_STORAGE_ACCOUNT_KEY or AZURE_STORAGE_SAS_TOKEN.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(min = 1, max = 253))]
    pub credentials_secret: Option<String>,
    /// Use the workload identity of `spec.backup.serviceAccountName`, instead of credentialsSecret.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub pod_identity: Option<bool>,
    /// A Secret whose key ca.crt holds the CA that signed the server's certificate, or that certificate itself.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(min = 1, max = 253))]
    pub ca_secret: Option<String>,
}

/// A PersistentVolumeClaim that holds backups.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[schemars(extend("x-kubernetes-validations" = [{
    "rule": "!has(self.claimName) || !(has(self.size) || has(self.storageClassName))",
    "message": "size and storageClassName are for the claim that the operator creates: leave them out with claimName",
}]))]
pub struct Volume {
    /// The name of your own PersistentVolumeClaim. Default: `<database>-backups`, which the operator creates and never
    /// deletes.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(min = 1, max = 253))]
    pub claim_name: Option<String>,
    /// The size of the claim that the operator creates. Raising it expands the claim, if its storage class allows it.
    /// Default: the size of a member's volume.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub size: Option<Size>,
    /// The storage class of the claim that the operator creates. It cannot change once the claim is bound. Default: the
    /// members' storage class.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(max = 253))]
    pub storage_class_name: Option<String>,
}

impl Destination {
    /// The name of the claim that holds the backups of `database`. It has no meaning for a bucket.
    pub fn claim(&self, database: &str) -> String {
        self.named_claim().map_or_else(|| format!("{database}-backups"), Into::into)
    }

    /// The user's own claim, if the destination is one.
    pub fn named_claim(&self) -> Option<&str> {
        self.volume.as_ref()?.claim_name.as_deref()
    }

    /// Whether it is a claim in the database's namespace, and not object storage.
    pub fn is_volume(&self) -> bool {
        matches!(self, Self { s3: None, azure: None, volume: _ })
    }

    /// Its object storage settings, for comparison: two destinations with equal settings are accessed in the same way.
    pub fn object_storage(&self) -> Option<impl PartialEq + Serialize> {
        (!self.is_volume()).then_some((&self.s3, &self.azure))
    }

    /// Whether each upload must ask the storage to encrypt it.
    pub fn asks_for_encryption(&self) -> bool {
        self.s3.as_ref().is_some_and(|s3| s3.server_side_encryption.is_some())
    }

    /// Whether it is the claim that the operator creates.
    pub fn is_default_volume(&self) -> bool {
        self.is_volume() && self.named_claim().is_none()
    }

    /// How to reach an earlier backup of `database` in this destination, with the settings in `present`. None if
    /// `present` is a different location.
    ///
    /// A bucket of the same name is the same location if its endpoint or its prefix is unchanged, whatever its Secrets.
    /// If the backup `chose` its own destination, both must be unchanged, since its credentials may be valid only
    /// there.
    pub fn reached_as(&self, present: &Self, database: &str, chose: bool) -> Option<Self> {
        let (same_server, same_prefix) = (self.has_server_of(present), self.url("", "") == present.url("", ""));
        let is_near = if chose { same_server && same_prefix } else { same_server || same_prefix };
        // Credentials are often valid for only one prefix.
        match (self, present) {
            (Self { s3: Some(then), .. }, Self { s3: Some(now), .. }) => {
                let S3 { credentials_secret, pod_identity, .. } = if same_prefix { now } else { then }.clone();
                let s3 = S3 { prefix: then.prefix.clone(), credentials_secret, pod_identity, ..now.clone() };
                (is_near && then.bucket == now.bucket).then(|| Self { s3: Some(s3), ..Self::default() })
            }
            (Self { azure: Some(then), .. }, Self { azure: Some(now), .. }) => {
                let Azure { credentials_secret, pod_identity, .. } = if same_prefix { now } else { then }.clone();
                let azure = Azure { prefix: then.prefix.clone(), credentials_secret, pod_identity, ..now.clone() };
                let is_same = is_near && (&then.account, &then.container) == (&now.account, &now.container);
                is_same.then(|| Self { azure: Some(azure), ..Self::default() })
            }
            _ => {
                let is_same =
                    self.is_volume() && present.is_volume() && self.claim(database) == present.claim(database);
                is_same.then(|| present.clone())
            }
        }
    }

    /// Whether both have the same `endpoint`, or none.
    pub fn has_server_of(&self, other: &Self) -> bool {
        let server = |it: &Self| {
            let endpoint = it.s3.as_ref().map(|s3| &s3.endpoint).or(it.azure.as_ref().map(|azure| &azure.endpoint));
            Some(endpoint?.as_ref()?.trim_end_matches('/').to_lowercase())
        };
        server(self) == server(other)
    }

    /// The same destination with the claim's name filled in, so that it means the same location for any database.
    pub fn pinned(self, database: &str) -> Self {
        let volume = Volume { claim_name: Some(self.claim(database)), ..Volume::default() };
        Self { volume: self.is_volume().then_some(volume), ..self }
    }

    /// The URL of `path` in this destination, for display.
    pub fn url(&self, database: &str, path: &str) -> String {
        let (root, prefix) = match self {
            Self { s3: Some(s3), .. } => (format!("s3://{}", s3.bucket), &s3.prefix),
            Self { azure: Some(it), .. } => (format!("azure://{}/{}", it.account, it.container), &it.prefix),
            _ => return format!("volume://{}/{path}", self.claim(database)),
        };
        let prefix = prefix.iter().flat_map(|prefix| prefix.split('/')).filter(|part| !part.is_empty());
        format!("{root}/{}", prefix.chain([path]).collect::<Vec<_>>().join("/"))
    }
}
