//! Decides which answers of the members to believe. Pod addresses are reused, and a restore puts another cluster behind
//! the same names, so an answer counts only if it comes from the pod, the cluster and the member that were meant.

use std::collections::BTreeMap;

use chronosdb_etcd::{
    ClusterId, MemberId,
    admin::{EndpointStatus, MemberEntry},
};
use chronosdb_protocol::{Addresses, Ordinal, agent_state::AgentState};

use super::observed::{Member, Pod, Quorum};

/// What came back from a pod's address.
pub struct Answers {
    pub agent: Option<AgentState>,
    pub etcd: Result<EndpointStatus, String>,
}

/// Adds the answers to `pod`, if they came from this pod and this cluster.
pub fn accept(pod: &mut Pod, cluster_id: ClusterId, answers: Answers) {
    pod.agent = answers.agent.filter(|agent| agent.pod_uid == pod.uid);
    // Until the new container is ready, the kubelet reports how the last one ended. If the agent answers, that report
    // is stale, unless the whole container was OOM-killed.
    pod.trouble.take_if(|_| pod.agent.is_some() && !pod.is_out_of_memory);
    (pod.engine, pod.engine_error) = match answers.etcd {
        Ok(status) if status.cluster_id == cluster_id => (Some(status), None),
        Ok(_) => (None, Some("another etcd cluster answers at its address".into())),
        Err(error) => (None, Some(error)),
    };
}

/// The members that can be asked for the member list, leader first, each with the ID of the leader that it reports.
pub fn responders(pods: &BTreeMap<Ordinal, Pod>) -> Vec<(Ordinal, Option<MemberId>)> {
    let current =
        pods.iter().filter_map(|(ordinal, pod)| Some((*ordinal, pod.engine.as_ref().filter(|it| it.current)?)));
    let mut current: Vec<_> = current.collect();
    current.sort_by_key(|(_, status)| status.leader != Some(status.id));
    current.into_iter().map(|(ordinal, status)| (ordinal, status.leader)).collect()
}

/// Builds the quorum from the member list that `responding_member` returned. Also drops from `pods` each status that is
/// not the listed member's: an address that has passed to another pod would make one member count twice.
pub fn confirm(
    addresses: Addresses<'_>,
    pods: &mut BTreeMap<Ordinal, Pod>,
    (responding_member, leader): (Ordinal, Option<MemberId>),
    list: Vec<MemberEntry>,
) -> Quorum {
    let mut quorum = Quorum { responding_member, leader: None, members: BTreeMap::new(), unknown_members: Vec::new() };
    for entry in list {
        match addresses.ordinal_of_peer(&entry.peer_url) {
            Some(ordinal) => {
                quorum.members.insert(ordinal, Member { id: entry.id, learner: entry.learner });
                quorum.leader = quorum.leader.or((Some(entry.id) == leader).then_some(ordinal));
            }
            None => quorum.unknown_members.push(entry.peer_url),
        }
    }
    for (ordinal, pod) in pods {
        pod.engine.take_if(|status| quorum.members.get(ordinal).is_none_or(|member| member.id != status.id));
    }
    quorum
}

#[cfg(test)]
mod tests {
    use super::*;

    const CLUSTER: ClusterId = ClusterId(1);

    fn status(cluster_id: ClusterId, id: u64) -> EndpointStatus {
        EndpointStatus {
            cluster_id,
            id: MemberId(id),
            version: None,
            leader: Some(MemberId(2)),
            current: true,
            revision: 1,
            size: 0,
            size_in_use: 0,
            out_of_space: false,
            corrupt: false,
        }
    }

    #[test]
    fn another_pods_agent_and_another_clusters_member_do_not_count() {
        let mut pod = Pod { uid: "ours".into(), ..Pod::default() };
        let answers = |uid, cluster| Answers { agent: Some(AgentState::new(uid, "")), etcd: Ok(status(cluster, 1)) };
        accept(&mut pod, CLUSTER, answers("ours", CLUSTER));
        assert!(pod.agent.is_some() && pod.engine.is_some());
        accept(&mut pod, CLUSTER, answers("other", ClusterId(9)));
        assert!(pod.agent.is_none() && pod.engine.is_none() && pod.engine_error.is_some());
    }

    #[test]
    fn a_member_that_answers_at_two_addresses_counts_once() {
        let addresses = Addresses { namespace: "shop", database: "orders" };
        let pod = |id| Pod { engine: Some(status(CLUSTER, id)), ..Pod::default() };
        let mut pods = Ordinal::first(3).zip([1, 2, 1].map(pod)).collect();
        let entry = |(ordinal, id)| MemberEntry {
            id: MemberId(id),
            name: String::new(),
            peer_url: addresses.peer_url(ordinal),
            learner: false,
        };
        let responder = responders(&pods)[0];
        let quorum = confirm(addresses, &mut pods, responder, Ordinal::first(3).zip(1..).map(entry).collect());
        assert_eq!((quorum.responding_member, quorum.leader), (Ordinal(1), Some(Ordinal(1))));
        assert_eq!(pods.values().map(|pod| pod.engine.is_some()).collect::<Vec<_>>(), [true, true, false]);
    }
}
