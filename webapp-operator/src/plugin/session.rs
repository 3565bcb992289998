//! The plugin's connection to the cluster, and the app that a command is about.

use anyhow::{Context, Result, bail};
use k8s_openapi::api::apps::v1::ControllerRevision;
use kube::{Api, ResourceExt, api::ListParams};
use operator_core::{
    INSTANCE, MANAGED_BY,
    plugin::{Connection, resource_name},
};
use serde_json::json;

use crate::{api::WebApp, names::OPERATOR, revision::Revision};

#[derive(clap::Args)]
pub(super) struct Which {
    /// The WebApp. It may be left out if the namespace has only one
    #[arg(value_parser = app_name)]
    app: Option<String>,
}

fn app_name(text: &str) -> Result<String, &'static str> {
    resource_name(text, &["webapp", "webapps"])
        .map(Into::into)
        .ok_or("give the name of a WebApp, and its namespace with -n")
}

pub(super) struct Session {
    pub(super) apps: Api<WebApp>,
    revisions: Api<ControllerRevision>,
    namespace: String,
}

impl Session {
    pub(super) async fn open(connection: &Connection) -> Result<Self> {
        let (client, namespace) = connection.open().await.map_err(anyhow::Error::from_boxed)?;
        Ok(Self {
            apps: Api::namespaced(client.clone(), &namespace),
            revisions: Api::namespaced(client, &namespace),
            namespace,
        })
    }

    pub(super) async fn names(&self) -> Result<Vec<String>> {
        Ok(self.apps.list_metadata(&ListParams::default()).await?.iter().map(ResourceExt::name_any).collect())
    }

    pub(super) async fn app(&self, which: &Which) -> Result<WebApp> {
        let namespace = &self.namespace;
        let name = match &which.app {
            Some(name) => name.clone(),
            None => match <[String; 1]>::try_from(self.names().await?) {
                Ok([only]) => only,
                Err(all) if all.is_empty() => bail!("there is no WebApp in {namespace}"),
                Err(all) => bail!("name one of {}", all.join(", ")),
            },
        };
        self.apps.get_opt(&name).await?.with_context(|| format!("there is no WebApp {name} in {namespace}"))
    }

    /// By number.
    pub(super) async fn revisions(&self, app: &WebApp) -> Result<Vec<Revision>> {
        let name = app.name_any();
        if app.spec.release.is_none() {
            bail!("{name} has no spec.release, so no revisions are kept");
        }
        let objects = self
            .revisions
            .list(&ListParams::default().labels(&format!("{MANAGED_BY}={OPERATOR},{INSTANCE}={name}")))
            .await?;
        let read = |object: &ControllerRevision| {
            Revision::read(&json!(object))
                .with_context(|| format!("cannot read ControllerRevision {}", object.name_any()))
        };
        let mut revisions = objects.iter().map(read).collect::<Result<Vec<_>>>()?;
        revisions.sort_by_key(|revision| revision.entry.number);
        Ok(revisions)
    }
}
