//! Resources that come back with a new UID and no status, as from Velero or `kubectl replace --force`.

use e2e::Object;
use serde_json::json;

use crate::site::{BACKUP, KIND, RESTORE, Site, resource};

/// The kinds, and what becomes of their children. A user whose Secret is deleted gets a new credential by design.
const VARIANTS: [(&[&str], &str); 4] =
    [(&[KIND], "Background"), (&[KIND], "Orphan"), (&["ChronosDBUser"], "Orphan"), (&[BACKUP, RESTORE], "Background")];

pub(super) async fn recreate(site: &Site, pick: usize) -> Option<String> {
    let ((kinds, policy), mut count) = (VARIANTS[pick % VARIANTS.len()], 0);
    for kind in kinds {
        for object in site.list(kind, "").await {
            site.delete_with(kind, object.name(), json!({"propagationPolicy": policy})).await;
            let is_gone = async || site.find(kind, object.name()).await.is_none_or(|it| it.uid() != object.uid());
            e2e::eventually("a deleted object to be gone", 120, async || is_gone().await.then_some(())).await;
            let mut again = resource(kind, object.name(), object["spec"].clone());
            for kept in ["labels", "annotations"] {
                again["metadata"][kept] = object["metadata"][kept].clone();
            }
            // Like those tools, it leaves what the operator has made first.
            if let Err(refusal) = site.try_create(again).await {
                assert!(refusal.contains("already exists"), "{refusal}");
            }
            count += 1;
        }
    }
    (count > 0).then(|| format!("{count} of {}, {policy}", kinds.join(" and ")))
}
