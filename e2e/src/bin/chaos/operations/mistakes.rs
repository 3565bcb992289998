//! Requests that cannot succeed, and an external database. Their phases are reached in no other way.

use e2e::{Object, kind};
use serde_json::{Value, json};

use crate::site::{BACKUP, KIND, NAME, RESTORE, Site, resource};

pub(crate) struct Pending {
    name: String,
    version: Value,
}

pub(super) async fn make(site: &Site, round: usize) -> Pending {
    let (name, version) = (format!("mistake-{round}"), site.get(KIND, NAME).await["spec"]["version"].take());
    site.change(json!({"version": "3.3.27"})).await;
    let mut nowhere = site.get(KIND, NAME).await["spec"]["backup"]["destination"].take();
    nowhere["s3"]["bucket"] = json!("no-such-bucket");
    site.create(resource(BACKUP, &name, json!({"database": NAME, "destination": nowhere}))).await;
    site.create(resource(RESTORE, &name, json!({"database": NAME, "source": {"backupName": "no-such-backup"}}))).await;
    site.create(resource(KIND, "unknown", json!({"version": "no-such-version"}))).await;
    let endpoint = format!("https://{NAME}-client.{}.svc:2379", site.name());
    let external = json!({"endpoints": [endpoint], "tlsSecret": format!("{NAME}-client-tls")});
    site.create(resource(KIND, "external", json!({"version": kind::etcd_versions()[2], "external": external}))).await;
    Pending { name, version }
}

impl Pending {
    pub(super) async fn correct(self, site: &Site) {
        site.tend_until("to refuse the version", |it| it["status"]["upgrade"]["phase"] == "Refused").await;
        site.change(json!({"version": self.version})).await;
        for kind in [BACKUP, RESTORE] {
            assert_eq!(site.end_of(kind, &self.name).await["phase"], "Failed");
            site.delete(kind, &self.name).await;
        }
        site.wait(KIND, "unknown", "to fail", |it| it["status"]["phase"] == "Failed" && it.is("Stalled")).await;
        site.wait_ready(KIND, "external").await;
        for name in ["unknown", "external"] {
            site.delete(KIND, name).await;
        }
    }
}
