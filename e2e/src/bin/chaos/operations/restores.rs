//! The two operations that replace the cluster, each with the fault that belongs to it.

use std::{ops::RangeInclusive, time::Duration};

use e2e::Object;
use serde_json::{Value, json};
use tokio::time::sleep;

use super::copies;
use crate::{
    faults,
    history::Revision,
    run::Run,
    site::{KIND, MEMBERS, NAME, RESTORE, Site, resource},
};

pub(crate) struct Pending {
    name: String,
    source: Value,
    allowed: RangeInclusive<Revision>,
}

/// Restores a point of the archive in place. A member's node is away meanwhile, and returns when the new cluster serves.
pub(super) async fn restore(run: &mut Run<'_>, pick: usize) -> Pending {
    let site = run.site;
    let revision = copies::point_in_archive(run, pick).await;
    let pending = Pending::start(run, json!({"revision": revision}), revision..=revision).await;
    let restore =
        site.wait(RESTORE, &pending.name, "to choose a member", |it| it["status"]["member"].is_string()).await;
    let seed = site.get("Pod", restore["status"]["member"].text()).await;
    let (pods, mut nodes) = (site.list("Pod", MEMBERS).await, site.workers().await);
    nodes.retain(|node| seed["spec"]["nodeName"] != *node && pods.iter().any(|pod| pod["spec"]["nodeName"] == *node));
    if let Some(node) = nodes.first() {
        let old = site.get(KIND, NAME).await["status"]["clusterId"].take();
        // Kubernetes would send Jobs there until it has noticed.
        let _away = (site.cordon_node(node).await, site.freeze_node(node).await);
        let is_replaced = |it: &Value| {
            it.is("Available") && it["status"]["clusterId"].is_string() && it["status"]["clusterId"] != old
        };
        site.tend_until("to serve without the frozen node", is_replaced).await;
        sleep(Duration::from_secs(3)).await;
        run.count("OldMemberReturns", node);
    }
    pending
}

/// Wipes the volumes of a majority, and rebuilds the database from the rest.
pub(super) async fn rescue(run: &mut Run<'_>, pick: usize) -> Pending {
    let (site, workload) = (run.site, &run.workload);
    let all_well = async || Some(workload.members()).filter(|members| members.can_spare_one());
    let mut members: Vec<_> =
        e2e::eventually("all members to be well", 60, all_well).await.answering.into_iter().collect();
    let count = members.len();
    members.rotate_left(pick % count);
    let (survivors, lost) = members.split_at(count / 2);
    let kept = survivors.iter().map(|(_, revision)| *revision).max().expect("three members or more");
    let lost = faults::wipe(site, &lost.iter().map(|(name, _)| name.clone()).collect::<Vec<_>>()).await;
    run.count("MajorityLost", &lost.expect("the members of a healthy database have volumes"));
    site.tend_until("to ask for a rescue", |it| it.is_stalled_by("QuorumLost")).await;
    Pending::start(run, json!({"survivor": true}), kept..=Revision::MAX).await
}

impl Pending {
    async fn start(run: &Run<'_>, source: Value, allowed: RangeInclusive<Revision>) -> Self {
        let pending = Self { name: format!("restore-{}", run.round), source, allowed };
        pending.create(run.site).await;
        pending
    }

    async fn create(&self, site: &Site) {
        site.create(resource(RESTORE, &self.name, json!({"database": NAME, "source": self.source}))).await;
    }

    /// It may fail under faults, if it says so, and must then succeed without them.
    pub(super) async fn finish(mut self, site: &Site) -> RangeInclusive<Revision> {
        if site.end_of(RESTORE, &self.name).await["phase"] == "Failed" {
            self.name.push_str("-again");
            self.create(site).await;
            assert_eq!(site.end_of(RESTORE, &self.name).await["phase"], "Completed");
        }
        self.allowed
    }
}
