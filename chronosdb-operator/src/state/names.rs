//! The names, labels and annotations of the objects that belong to a database.

use chronosdb_etcd::ports::CLIENT_PORT;
use chronosdb_protocol::{Addresses, Ordinal};
use operator_core::{INSTANCE, Key, MANAGED_BY};

use super::labels::StringMap;

pub const OPERATOR: &str = "chronosdb-operator";

pub const DATABASE_LABEL: &str = "db.novacraft.com/database";
pub const COMPONENT_LABEL: &str = "db.novacraft.com/component";
pub const MEMBER_COMPONENT: &str = "member";
pub const INCARNATION_LABEL: &str = "db.novacraft.com/incarnation";
/// The revision of the settings that a pod was made from.
pub const REVISION_LABEL: &str = "db.novacraft.com/revision";
/// The client Service selects pods where this is `true`.
pub const SERVING_LABEL: &str = "db.novacraft.com/serving";

/// On a ChronosDBUser's Secret: that user's name.
pub const USER_LABEL: &str = "db.novacraft.com/user";
/// On a ChronosDBUser's Secret: the name in etcd whose credential it holds.
pub const USERNAME_ANNOTATION: &str = "db.novacraft.com/username";
pub const USER_LIST_SUFFIX: &str = "-users";

/// The agent reads this annotation and the next whenever its container starts.
pub const ENGINE_IMAGE_ANNOTATION: &str = "db.novacraft.com/engine-image";
pub const ENGINE_VERSION_ANNOTATION: &str = "db.novacraft.com/engine-version";
pub const AGENT_IMAGE_ANNOTATION: &str = "db.novacraft.com/agent-image";
pub const DRAINED_ANNOTATION: &str = "db.novacraft.com/drained-at";
/// Changed only to make a controller or the kubelet sync the object.
pub const NUDGED_ANNOTATION: &str = "db.novacraft.com/nudged-at";
pub const MOVED_ANNOTATION: &str = "db.novacraft.com/moved-at";
/// The incarnations whose directories the pod's agent may delete.
pub const DISCARD_ANNOTATION: &str = "db.novacraft.com/discard";
/// On a claim: the request that the operator has last set, in bytes, and when.
pub const RESIZED_ANNOTATION: &str = "db.novacraft.com/resized";
/// On a claim whose StorageClass came from the spec, not from the cluster's default.
pub const CLASS_ANNOTATION: &str = "db.novacraft.com/storage-class";
/// The emptyDir volumes for which the cluster autoscaler need not keep a node.
pub const EVICTABLE_ANNOTATION: &str = "cluster-autoscaler.kubernetes.io/safe-to-evict-local-volumes";

pub const ENGINE_CONTAINER: &str = "etcd";
/// The object names that derive from a database's name.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Names(pub Key);

impl Names {
    pub fn database(&self) -> &str {
        &self.0.name
    }

    pub fn namespace(&self) -> &str {
        &self.0.namespace
    }

    /// The labels of every object that belongs to the database.
    pub fn labels(&self) -> StringMap {
        let name = self.database();
        [("app.kubernetes.io/name", "chronosdb"), (MANAGED_BY, OPERATOR), (INSTANCE, name), (DATABASE_LABEL, name)]
            .map(|(name, value)| (name.into(), value.into()))
            .into()
    }

    pub fn member(&self, ordinal: Ordinal) -> Key {
        self.0.sibling(&self.addresses().pod_name(ordinal))
    }

    pub fn claim(&self, ordinal: Ordinal) -> Key {
        self.0.sibling(&format!("data-{}-{ordinal}", self.database()))
    }

    pub fn record(&self) -> Key {
        self.with_suffix("record")
    }

    pub fn ca_secret(&self) -> Key {
        self.with_suffix("ca")
    }

    pub fn member_secret(&self) -> Key {
        self.with_suffix("member-tls")
    }

    pub fn client_secret(&self) -> Key {
        self.with_suffix("client-tls")
    }

    pub fn user_list(&self) -> Key {
        self.0.sibling(&format!("{}{USER_LIST_SUFFIX}", self.database()))
    }

    /// All Secrets that the database has or may get.
    pub fn secrets(&self) -> [Key; 4] {
        [self.ca_secret(), self.member_secret(), self.client_secret(), self.user_list()]
    }

    /// The URL of the client Service, by its full name.
    pub fn endpoint(&self, cluster_domain: &str) -> String {
        format!("https://{}.{cluster_domain}:{CLIENT_PORT}", self.addresses().client_host())
    }

    pub fn client_service(&self) -> Key {
        self.with_suffix("client")
    }

    pub fn peer_service(&self) -> Key {
        self.with_suffix("peers")
    }

    /// The name of the PodDisruptionBudget and the NetworkPolicy.
    pub fn members(&self) -> Key {
        self.with_suffix("members")
    }

    pub fn addresses(&self) -> Addresses<'_> {
        Addresses { namespace: self.namespace(), database: self.database() }
    }

    pub fn with_suffix(&self, suffix: impl std::fmt::Display) -> Key {
        self.0.sibling(&format!("{}-{suffix}", self.database()))
    }
}

/// On the CA Secret: the `spec.tls.rotatedAt` that it was made for. On the members' Secret: when the current stage of a
/// rotation began.
pub const ROTATION_ANNOTATION: &str = "db.novacraft.com/rotation";
