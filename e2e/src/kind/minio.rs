//! A real S3 server in the test's namespace.

use serde_json::json;

use super::environment::fixture_pod;
use crate::Namespace;

/// The pod and the Service are named `minio`. The server's files are in `/scratch` of the pod.
pub struct Minio {
    /// As pods reach it.
    pub endpoint: String,
    pub bucket: String,
    /// A Secret with `AWS_ACCESS_KEY_ID` and `AWS_SECRET_ACCESS_KEY`.
    pub credentials_secret: String,
    pub access_key: String,
    pub secret_key: String,
}

impl Namespace {
    pub async fn minio(&self) -> Minio {
        let minio = Minio {
            endpoint: format!("http://minio.{}.svc:9000", self.name()),
            bucket: "backups".into(),
            credentials_secret: "minio".into(),
            access_key: "tester".into(),
            secret_key: format!("{:032x}", rand::random::<u128>()),
        };
        let metadata = json!({"name": "minio"});
        let keys = json!({"AWS_ACCESS_KEY_ID": minio.access_key, "AWS_SECRET_ACCESS_KEY": minio.secret_key});
        self.apply(json!({"apiVersion": "v1", "kind": "Secret", "metadata": metadata, "stringData": keys})).await;
        let spec = json!({"selector": {"fixture": "minio"}, "ports": [{"port": 9000}]});
        self.apply(json!({"apiVersion": "v1", "kind": "Service", "metadata": metadata, "spec": spec})).await;

        let env = [
            ("MINIO_ROOT_USER", minio.access_key.as_str()),
            ("MINIO_ROOT_PASSWORD", &minio.secret_key),
            ("MINIO_UPDATE", "off"),
            ("MINIO_BROWSER", "off"),
            ("HOME", "/tmp"),
        ];
        let mut pod = fixture_pod(
            "minio",
            json!({
                "image": "ghcr.io/novacraft/minio:1",
                "args": ["server", "/scratch"],
                "env": env.map(|(name, value)| json!({"name": name, "value": value})),
                "readinessProbe": {"httpGet": {"path": "/minio/health/cluster", "port": 9000}, "periodSeconds": 1},
            }),
        );
        // A folder in the server's directory is a bucket.
        let mkdir = json!({"image": "busybox", "command": ["mkdir", "-p", format!("/scratch/{}", minio.bucket)]});
        pod["spec"]["initContainers"] = fixture_pod("", mkdir)["spec"]["containers"].take();
        pod["spec"]["initContainers"][0]["name"] = json!("bucket");
        self.apply(pod).await;
        self.wait_ready("Pod", "minio").await;
        minio
    }
}
