//! Decides at every start whether etcd may run on what the image and the volume hold.

use std::time::Duration;

use anyhow::{Context, Result, ensure};
use chronosdb_etcd::{MemberId, Version, admin::MemberEntry, program};
use chronosdb_protocol::{agent_state::Activity, pod::TLS_DIRECTORY, tls_files::TlsFiles};
use tokio::time::sleep;

use super::{etcd_client::EtcdClient, member::Member};

const ASK_EVERY: Duration = Duration::from_millis(500);

/// The names and peer URLs of all members.
pub(super) type Cluster = Vec<(String, String)>;

/// Waits until etcd may start.
pub(super) async fn wait(member: &Member) -> Result<(Version, Cluster)> {
    let (version, expected) = (program::version().await?, member.settings.engine_version);
    // Another minor version would convert the data, or refuse it.
    ensure!(version.series() == expected.series(), "the image holds etcd {version}, not {expected}");
    let are_complete = |files: TlsFiles| {
        files.are_complete(Some(&member.settings.incarnation))
            && member.settings.access().files().all(|name| files.0.contains_key(&name))
    };
    while !are_complete(TlsFiles::read(TLS_DIRECTORY)) {
        sleep(ASK_EVERY).await;
    }

    let own_entry = (member.settings.pod_name.clone(), member.settings.addresses().peer_url(member.ordinal));
    let others = EtcdClient::to(&member.settings.addresses().client_host(), member.settings.addresses());
    loop {
        let has_data = member.volume.has_data().context("cannot read the volume")?;
        member.state.lock().has_data = has_data;
        // A removed member's claim is normally deleted. If it also holds other data, only the member's directory is
        // discarded.
        if has_data && !member.volume.is_discarded(&member.settings.incarnation) {
            return Ok((version, vec![own_entry]));
        }
        let members = others.ask(|mut other| async move { other.members(member.settings.cluster_id).await }).await;
        if has_data {
            if !members.is_ok_and(|members| admission(&own_entry, members) == JoinState::Unknown) {
                return Ok((version, vec![own_entry]));
            }
            tracing::info!("discarding the data of a member that the cluster has removed");
            member.volume.clear().context("cannot clear the data directory")?;
            continue;
        }
        match admission(&own_entry, members.inspect_err(|error| tracing::debug!("{error:#}")).unwrap_or_default()) {
            JoinState::Announced(cluster) => {
                tracing::info!("joining as a learner");
                member.volume.clear().context("cannot clear the data directory")?;
                return Ok((version, cluster));
            }
            JoinState::Unknown => member.set(Activity::Empty),
            JoinState::CountedOn(id) => member.set(Activity::Lost { member: id }),
        }
        sleep(ASK_EVERY).await;
    }
}

#[derive(Debug, PartialEq)]
enum JoinState {
    Unknown,
    Announced(Cluster),
    CountedOn(MemberId),
}

/// An empty directory may start only as a learner that has never run.
fn admission((name, url): &(String, String), members: Vec<MemberEntry>) -> JoinState {
    match members.iter().find(|listed| listed.peer_url == *url) {
        None => JoinState::Unknown,
        Some(listed) if !listed.learner || !listed.name.is_empty() => JoinState::CountedOn(listed.id),
        Some(_) => {
            let entry = |listed: MemberEntry| {
                (if listed.peer_url == *url { name.clone() } else { listed.name }, listed.peer_url)
            };
            JoinState::Announced(members.into_iter().map(entry).collect())
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn admit(name: &str, learner: bool, url: &str) -> JoinState {
        let first = MemberEntry { id: MemberId(1), name: "db-0".into(), peer_url: "zero".into(), learner: false };
        let second = MemberEntry { id: MemberId(2), name: name.into(), peer_url: url.into(), learner };
        admission(&("db-1".into(), "one".into()), vec![first, second])
    }

    #[test]
    fn an_empty_volume_starts_only_as_an_announced_learner() {
        let cluster = vec![("db-0".into(), "zero".into()), ("db-1".into(), "one".into())];
        assert_eq!(admit("", true, "one"), JoinState::Announced(cluster));
        assert_eq!(admit("", true, "other"), JoinState::Unknown);
        assert_eq!(admit("db-1", true, "one"), JoinState::CountedOn(MemberId(2)));
        assert_eq!(admit("db-1", false, "one"), JoinState::CountedOn(MemberId(2)));
        assert_eq!(admission(&("db-0".into(), "zero".into()), Vec::new()), JoinState::Unknown);
    }
}
