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
    login: Mutex<Login>,
}

/// Deleting a ChronosDBUser ends its credential, and a new user of its name has none until it is Ready.
struct Login {
    /// Of the user that was last Ready.
    uid: String,
    is_replaced: bool,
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
            login: Login { uid: user.uid().into(), is_replaced: false }.into(),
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

    /// Whether the clients' user has been deleted, and its successor is not Ready yet.
    pub(super) fn awaits_login(&self) -> bool {
        self.login.lock().is_replaced
    }

    /// Never returns.
    pub(super) async fn refresh(&self) {
        tokio::join!(self.follow_login(), self.follow_secrets_and_routes());
    }

    async fn fetch(&self, group: &str, path: &str) -> Option<Value> {
        timeout(Duration::from_secs(3), self.site.fetch_json(group, path)).await.ok()?
    }

    async fn follow_login(&self) {
        loop {
            if let Some(user) = self.fetch("apis/db.novacraft.com/v1alpha1", &format!("chronosdbusers/{USER}")).await {
                let mut login = self.login.lock();
                if user.is("Ready") {
                    login.uid = user.uid().into();
                }
                login.is_replaced = login.uid != user.uid();
            }
            sleep(Duration::from_secs(1)).await;
        }
    }

    async fn follow_secrets_and_routes(&self) {
        let Self { user, root, routes, .. } = self;
        loop {
            for secret in [user, root] {
                let path = format!("secrets/{}", secret.lock().name());
                if let Some(current) = self.fetch("api/v1", &path).await.filter(|it| it["data"]["tls.key"].is_string())
                {
                    *secret.lock() = current;
                }
            }
            let path = format!("endpointslices?labelSelector=kubernetes.io/service-name={NAME}-client");
            match self.fetch("apis/discovery.k8s.io/v1", &path).await {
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
