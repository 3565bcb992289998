//! Credentials and addresses. As in a pod with a mounted Secret, the last credentials stay while the API server is away.

use std::{
    collections::{BTreeMap, BTreeSet},
    time::Duration,
};

use e2e::{Object, kind::Database};
use etcd_client::Client;
use futures::future::join_all;
use parking_lot::Mutex;
use serde_json::Value;
use tokio::time::{sleep, timeout};

use crate::site::{MOST_MEMBERS, NAME, Site, USER};

pub(super) struct Access {
    site: Site,
    service: Database,
    members: BTreeMap<String, Database>,
    user: Mutex<Value>,
    root: Mutex<Value>,
    routes: Mutex<Routes>,
}

#[derive(Default)]
struct Routes {
    /// The pods that the client Service leads to.
    ready: BTreeSet<String>,
    is_frozen: bool,
}

impl Access {
    pub(super) async fn new(site: &Site) -> Self {
        let service = site.database(NAME).await;
        let member = async |name: String| {
            let address = site.tunnel(&format!("{name}.{NAME}-peers"), 2379).await;
            (name, service.via(address))
        };
        let members = join_all((0..MOST_MEMBERS).map(|ordinal| member(format!("{NAME}-{ordinal}")))).await;
        let user = site.wait_ready("ChronosDBUser", USER).await;
        Self {
            user: site.get("Secret", user["status"]["secret"].text()).await.into(),
            root: site.get("Secret", &format!("{NAME}-client-tls")).await.into(),
            members: members.into_iter().collect(),
            site: site.clone(),
            service,
            routes: Mutex::default(),
        }
    }

    pub(super) fn member_names(&self) -> impl Iterator<Item = &String> {
        self.members.keys()
    }

    /// A client of the client Service, which connects at its first call.
    pub(super) async fn as_user(&self) -> Client {
        client(&self.service, &self.user).await
    }

    pub(super) async fn as_root(&self, member: &str) -> Client {
        client(&self.members[member], &self.root).await
    }

    /// Whether the client Service leads to one of these pods, or can be made to: without the API server it cannot.
    pub(super) fn can_lead_to(&self, pods: &BTreeSet<String>) -> bool {
        let routes = self.routes.lock();
        !routes.is_frozen || !routes.ready.is_disjoint(pods)
    }

    /// Never returns.
    pub(super) async fn refresh(&self) {
        let Self { site, user, root, routes, .. } = self;
        let fetch =
            async |group: &str, path: &str| timeout(Duration::from_secs(3), site.fetch_json(group, path)).await.ok()?;
        loop {
            for secret in [user, root] {
                let path = format!("secrets/{}", secret.lock().name());
                if let Some(current) = fetch("api/v1", &path).await.filter(|it| it["data"]["tls.key"].is_string()) {
                    *secret.lock() = current;
                }
            }
            let path = format!("endpointslices?labelSelector=kubernetes.io/service-name={NAME}-client");
            match fetch("apis/discovery.k8s.io/v1", &path).await {
                Some(slices) => {
                    let endpoints = slices["items"].items().iter().flat_map(|slice| slice["endpoints"].items());
                    let ready = endpoints.filter(|it| it["conditions"]["ready"] == true);
                    *routes.lock() = Routes {
                        ready: ready.map(|it| it["targetRef"]["name"].text().into()).collect(),
                        is_frozen: false,
                    };
                }
                None => routes.lock().is_frozen = true,
            }
            sleep(Duration::from_secs(1)).await;
        }
    }
}

async fn client(database: &Database, secret: &Mutex<Value>) -> Client {
    let database = database.with_login(secret.lock().clone(), "");
    database.connect(database.tls().await).await.expect("valid credentials")
}
