//! What happens to a member's volume. The agent's own binary, in a hidden folder there, is left alone.

use std::time::Duration;

use futures::future::join_all;
use tokio::time::sleep;

use super::processes::{Member, Scope};
use crate::{site::Site, volumes, workload::Workload};

/// How far a volume is put back in time.
const REVERTED_BY: Duration = Duration::from_secs(5);

/// The members lose their data in the same moment.
pub(crate) async fn wipe(site: &Site, names: &[String]) -> Option<String> {
    let members: Vec<_> =
        join_all(names.iter().map(|name| Member::find(site, name))).await.into_iter().collect::<Option<_>>()?;
    join_all(members.iter().map(|member| member.signal(Scope::Containers, "STOP"))).await;
    let wiped = join_all(members.iter().map(|member| member.on_volume("rm -rf ./*"))).await;
    join_all(members.iter().map(|member| member.signal(Scope::Containers, "KILL"))).await;
    (!wiped.contains(&false)).then(|| names.join(", "))
}

/// The member forgets writes that it has confirmed to the leader, as after a restore of its volume's snapshot.
pub(super) async fn revert(member: &Member<'_>, workload: &Workload) -> Option<String> {
    member.signal(Scope::Containers, "STOP").await;
    let is_saved = member.on_volume("mkdir .snapshot; cp -a --sparse=always ./* .snapshot").await;
    member.signal(Scope::Containers, "CONT").await;
    sleep(REVERTED_BY).await;
    let is_reverted = is_saved && workload.members().can_spare_one();
    if is_reverted {
        member.signal(Scope::Containers, "STOP").await;
        assert!(member.on_volume("rm -rf ./*; mv .snapshot/* .").await, "{} could not be reverted", member.name);
        member.signal(Scope::Containers, "KILL").await;
    }
    member.on_volume("rm -rf .snapshot").await;
    is_reverted.then(|| member.name.clone())
}

pub(super) async fn fill(member: &Member<'_>, time: Duration) -> Option<String> {
    // A tmpfs cannot be made smaller than its contents, which keep growing.
    let shrink = r#"mount -o remount,size=$(($(df -k --output=used . | tail -1) + 1024))k "$PWD""#;
    let is_full = member.on_volume(&format!("{shrink}; ! head -c 1G /dev/zero >.filler")).await;
    sleep(time).await;
    member.on_volume(&format!(r#"rm -f .filler; mount -o remount,size={} "$PWD""#, volumes::SIZE)).await;
    is_full.then(|| member.name.clone())
}
