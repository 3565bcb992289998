//! Gives a pod what it needs to reach each kind of destination.

use chronosdb_api::destination::{Destination, S3, ServerSideEncryption};
use chronosdb_storage::{
    StoreConfig,
    backend::s3::{S3Config, S3Encryption},
};

use super::worker::WorkerPod;

impl WorkerPod<'_> {
    pub fn mount_destination(&mut self, destination: &Destination) -> StoreConfig {
        // Every field is named, so that a new kind of destination does not compile until it is mounted here.
        let Destination { s3: Some(s3), volume: _ } = destination else {
            return StoreConfig::Directory(self.mount_backup_volume(&destination.claim(&self.pod_config.database)));
        };
        // Optional, so that a missing Secret is an error with its name rather than a pod that never starts.
        if let Some(secret) = &s3.credentials_secret {
            let keys = ["AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY", "AWS_SESSION_TOKEN"];
            self.mount_secret("s3-credentials", "/s3/credentials", secret, &keys, true);
        }
        if let Some(secret) = &s3.ca_secret {
            self.mount_secret("s3-ca", "/s3/ca", secret, &["ca.crt"], true);
        }
        let S3 {
            bucket,
            prefix,
            endpoint,
            region,
            credentials_secret,
            pod_identity,
            ca_secret,
            server_side_encryption,
        } = s3.clone();
        let encryption = |it: ServerSideEncryption| S3Encryption {
            algorithm: it.algorithm.header().into(),
            kms_key_id: it.kms_key_id,
        };
        StoreConfig::S3(Box::new(S3Config {
            bucket,
            prefix,
            endpoint,
            region,
            credentials_secret,
            pod_identity,
            ca_secret,
            server_side_encryption: server_side_encryption.map(encryption),
            secrets: "/s3".into(),
        }))
    }
}
