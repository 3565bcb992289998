//! The API server fills in a container's `imagePullPolicy` from its image's tag, and keeps it when the image changes.

use serde_json::Value;

use crate::{
    manifest::{pull_policy, text},
    observed::Deployment,
};

/// Names the policy of each container whose new image has another default than the one that was filled in. Only a
/// change of the image does that, so it restarts nothing by itself.
pub(super) fn follow_images(template: &mut Value, live: Option<&Deployment>) {
    let Some(live) = live.map(|deployment| &deployment.spec.template.spec) else { return };
    for (list, running) in [("containers", &live.containers), ("initContainers", &live.init_containers)] {
        let containers = template["spec"].get_mut(list).and_then(Value::as_array_mut).into_iter().flatten();
        for container in containers.filter(|it| text(&it["imagePullPolicy"]).is_empty()) {
            let policy = pull_policy(text(&container["image"]));
            let old = running.iter().find(|old| container["name"] == old.name);
            if old
                .is_some_and(|old| old.image_pull_policy == pull_policy(&old.image) && old.image_pull_policy != policy)
            {
                container["imagePullPolicy"] = policy.into();
            }
        }
    }
}
