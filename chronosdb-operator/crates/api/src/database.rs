//! `ChronosDB` and its spec.

use std::{collections::BTreeMap, time::Duration};

use k8s_openapi::{
    api::core::v1::{LocalObjectReference, PodSecurityContext, ResourceRequirements},
    apimachinery::pkg::apis::meta::v1::Condition,
};
use kube::CustomResource;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{
    auth::{Auth, Tenant},
    conditions,
    database_status::DatabaseStatus,
    external::External,
    interval::Interval,
    maintenance::MaintenanceWindow,
    placement::Placement,
    policy::BackupPolicy,
    reserved_flags,
    restore::{SET_ASIDE_NAME, Source},
    values::{IntervalOrNever, Size, any_quantities, labels_of_objects, labels_schema, or_empty, resource_rules},
};

/// The desired state of the database.
#[derive(CustomResource, Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[kube(
    group = "db.novacraft.com",
    version = "v1alpha1",
    kind = "ChronosDB",
    plural = "chronosdbs",
    shortname = "cdb",
    namespaced,
    status = "DatabaseStatus",
    derive = "PartialEq",
    doc = "A replicated key-value database whose engine is etcd.",
    scale(
        spec_replicas_path = ".spec.replicas",
        status_replicas_path = ".status.replicas",
        label_selector_path = ".status.selector"
    ),
    validation = Rule::new("size(self.metadata.name) <= 40")
        .message("the name may have 40 characters at most, since the names of its pods and Jobs begin with it"),
    validation = Rule::new("self.metadata.name.matches('^[a-z][-a-z0-9]*$')")
        .message("the name must begin with a letter and hold no dot, since Services are named after it"),
    printcolumn = r#"{"name":"Phase","type":"string","jsonPath":".status.phase"}"#,
    printcolumn = r#"{"name":"Members","type":"integer","jsonPath":".spec.replicas"}"#,
    printcolumn = r#"{"name":"Healthy","type":"integer","jsonPath":".status.readyReplicas"}"#,
    printcolumn = r#"{"name":"Version","type":"string","jsonPath":".status.engineVersion"}"#,
    printcolumn = r#"{"name":"Leader","type":"string","jsonPath":".status.leader"}"#,
    printcolumn = r#"{"name":"Data","type":"string","jsonPath":".status.usage"}"#,
    printcolumn = r#"{"name":"Backup","type":"date","jsonPath":".status.backup.lastSuccessTime"}"#,
    printcolumn = r#"{"name":"Age","type":"date","jsonPath":".metadata.creationTimestamp"}"#,
    printcolumn = r#"{"name":"Message","type":"string","jsonPath":".status.conditions[?(@.type==\"Ready\")].message"}"#
)]
#[serde(rename_all = "camelCase", default)]
pub struct DatabaseSpec {
    /// The number of members, from 1 to 9. Three tolerate the loss of one member, and five the loss of two.
    #[schemars(extend("x-kubernetes-validations" = [
        {"rule": "self >= 1 && self <= 9", "message": "must be from 1 to 9; to stop all members, set hibernated"},
    ]))]
    pub replicas: i32,
    /// An etcd version such as 3.5.16, or a name from the operator's release catalog. A change starts an upgrade.
    #[schemars(length(max = 63), extend("x-kubernetes-validations" = [
        {"rule": "!self.matches('^v?[0-9]+([.][0-9]+)?$')", "message": "must have its patch number too, such as 3.5.16"},
        {
            "rule": "self.matches('^[A-Za-z0-9][-A-Za-z0-9._]*$')",
            "message": "must be an etcd version such as 3.5.16, or a name from the release catalog",
        },
    ]))]
    pub version: String,
    /// Each member's volume.
    pub storage: Storage,
    /// If true, the operator updates the status but changes nothing else. The members keep running.
    pub paused: bool,
    /// Stop all members, and keep their data.
    pub hibernated: bool,
    /// Change this text to restart the members one at a time. The current time is a good value.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(max = 63))]
    pub restarted_at: Option<String>,
    /// How version upgrades are carried out.
    pub upgrade: UpgradePolicy,
    /// When healthy members may be restarted, upgraded and defragmented. Repairs never wait. Default: at any time.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub maintenance_window: Option<MaintenanceWindow>,
    /// When a failed member is replaced.
    pub healing: Healing,
    /// Backups, and the archive for restoring to a point in time.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub backup: Option<BackupPolicy>,
    /// Where to restore a new database's data from. It is ignored once the database has data, and may then be removed.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub restore_from: Option<Source>,
    /// Run no members, and back up an etcd that runs elsewhere, or take its data over. It is ignored if the database
    /// has other data.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub external: Option<External>,
    /// Settings of etcd itself.
    pub engine: EngineSettings,
    /// TLS certificates and their rotation.
    pub tls: Tls,
    /// etcd's authentication, and which other namespaces may have ChronosDBUsers.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub auth: Option<Auth>,
    /// The Service through which clients connect.
    pub service: ClientService,
    /// CPU and memory of each member. Default: requests of 100m and 256Mi, and no limits.
    #[serde(default, deserialize_with = "any_quantities", skip_serializing_if = "Option::is_none")]
    #[schemars(extend("x-kubernetes-validations" = resource_rules()))]
    pub resources: Option<ResourceRequirements>,
    /// Labels for every object that the operator creates for this database. Changing them restarts no member.
    #[serde(deserialize_with = "or_empty", skip_serializing_if = "BTreeMap::is_empty")]
    #[schemars(schema_with = "labels_of_objects")]
    pub labels: BTreeMap<String, String>,
    /// Labels for all pods: members, Jobs and the archiver. Those that the operator sets cannot be overridden.
    #[serde(deserialize_with = "or_empty", skip_serializing_if = "BTreeMap::is_empty")]
    #[schemars(schema_with = "labels_schema")]
    pub pod_labels: BTreeMap<String, String>,
    /// Annotations for the members' pods. Those that the operator sets cannot be overridden.
    #[serde(deserialize_with = "or_empty", skip_serializing_if = "BTreeMap::is_empty")]
    pub pod_annotations: BTreeMap<String, String>,
    /// The security context of all pods. runAsGroup and fsGroup default to runAsUser, which defaults to 65532. On
    /// OpenShift the namespace assigns them.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(extend("x-kubernetes-validations" = [
        {
            "rule": "(!has(self.runAsUser) || self.runAsUser > 0) && (!has(self.runAsNonRoot) || self.runAsNonRoot)",
            "message": "the pods never run as root: runAsUser must be above 0, and runAsNonRoot cannot be false",
        },
        {
            "rule": "!has(self.seccompProfile) || self.seccompProfile.type in ['RuntimeDefault', 'Localhost']",
            "message": "seccompProfile.type must be RuntimeDefault or Localhost",
        },
    ]))]
    pub pod_security_context: Option<PodSecurityContext>,
    /// The repository of etcd's images, without a tag. Default: the operator's setting.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(max = 255), extend("x-kubernetes-validations" = [{
        "rule": "self.matches('^([-A-Za-z0-9.]+:[0-9]+/)?[a-z0-9][-A-Za-z0-9._/]*$')",
        "message": "must be a repository without a tag, such as registry.example.com/etcd; the tag comes from version",
    }]))]
    pub image_repository: Option<String>,
    /// Secrets for pulling etcd's and the operator's images.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub image_pull_secrets: Option<Vec<LocalObjectReference>>,
    #[serde(flatten)]
    pub placement: Placement,
}

/// The settings of each member's volume.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", default)]
#[schemars(extend("x-kubernetes-validations" = [
    {
        "rule": "!isQuantity(self.size) || !quantity(self.size).isLessThan(quantity('500M'))",
        "message": "size must be at least 500M, since the engine's log alone takes 400M",
    },
]))]
pub struct Storage {
    /// The size of each volume, such as 8Gi. Existing volumes are expanded if their storage class allows it. A smaller
    /// size applies only to new volumes.
    pub size: Size,
    /// The storage class of new volumes. Existing volumes keep theirs. Default: the cluster's default class.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub storage_class_name: Option<String>,
    /// What happens to the volumes and the CA when the ChronosDB is deleted: Retain or Delete. Backups are always kept.
    pub when_deleted: WhenDeleted,
    /// Set-aside data to delete permanently. Each entry is a name from status.setAside.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 32), inner(length(max = 63)), extend("x-kubernetes-validations" = [{
        "rule": format!("self.all(name, name.matches('{SET_ASIDE_NAME}'))"),
        "message": "each must be a name from status.setAside, such as 1-k3x9qa",
    }]))]
    pub discard: Vec<String>,
}

/// Whether the volumes and the CA are deleted with the ChronosDB.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum WhenDeleted {
    Retain,
    Delete,
}

/// How version upgrades are carried out.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", default)]
pub struct UpgradePolicy {
    /// Take a verified backup before any member is upgraded.
    pub backup_first: bool,
    /// Roll back if a member is not healthy on the new version within this time.
    pub member_timeout: Interval,
}

/// When a failed member is replaced.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", default)]
pub struct Healing {
    /// Replace a member that has been down for this long, or Never. A member that has lost its data is replaced at
    /// once.
    pub replace_after: IntervalOrNever,
}

/// Settings of etcd itself.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", default)]
pub struct EngineSettings {
    /// How large the data may grow before etcd refuses writes. Default: a quarter of storage.size, or of the smallest
    /// volume while that is smaller, and at most 2Gi. The default is not lowered if the data needs the room.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub quota: Option<Size>,
    /// How long old revisions of keys are kept, or Never to leave compaction to the clients.
    pub compact_after: IntervalOrNever,
    /// More flags for etcd, each written as --name=value. Those that the operator sets are refused.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 32), inner(length(max = 1024)), extend("x-kubernetes-validations" = [
        {
            "rule": "self.all(flag, flag.matches('^--[a-z][-a-z0-9]*(=.*)?$'))",
            "message": "each flag must be written as --name=value",
        },
        {
            "rule": reserved_flags::not_reserved_rule(),
            "message": "flags for names, addresses, directories, TLS, membership, durability, logging output, quota \
                        and compaction are the operator's; use quota and compactAfter for the last two",
        },
    ]))]
    pub extra_flags: Vec<String>,
}

/// TLS certificates and their rotation.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", default)]
#[schemars(extend("x-kubernetes-validations" = [
    {"rule": "!self.caSignsClients || has(self.caSecret)", "message": "caSignsClients needs caSecret"},
]))]
pub struct Tls {
    /// A Secret with a CA of your own (tls.crt, tls.key, and optionally ca.crt) that signs the members' certificate.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(min = 1, max = 253))]
    pub ca_secret: Option<String>,
    /// Let the CA in caSecret sign the client certificate too. Any client certificate from that CA then has full
    /// access.
    pub ca_signs_clients: bool,
    /// More DNS names and IP addresses for the members' certificate.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 32), inner(length(max = 253)), extend("x-kubernetes-validations" = [{
        "rule": "self.all(name, name.matches('^([*][.])?[-A-Za-z0-9.]+$|^[0-9A-Fa-f]*:[0-9A-Fa-f]*:[0-9A-Fa-f:.]*$'))",
        "message": "each must be a DNS name or an IP address, without a scheme or port",
    }]))]
    pub extra_names: Vec<String>,
    /// How long certificates are valid, at least 1m. They are renewed when a third of that is left.
    pub certificate_lifetime: Interval,
    /// How long a CA rotation waits between its stages, so that clients can reload the client Secret.
    pub rotation_grace: Interval,
    /// Change this text to rotate the operator's CAs. The current time is a good value.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(max = 63))]
    pub rotated_at: Option<String>,
}

/// The Service through which clients connect.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct ClientService {
    /// ClusterIP, NodePort or LoadBalancer. Also add any external address to tls.extraNames.
    pub r#type: ServiceType,
    /// Annotations for the Service.
    #[serde(deserialize_with = "or_empty", skip_serializing_if = "BTreeMap::is_empty")]
    pub annotations: BTreeMap<String, String>,
    /// Also serve clients without TLS, on port 2383. Unless authentication is on, anyone who reaches that port has full
    /// control. A change restarts the members.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub plaintext: bool,
}

/// The type of the client Service.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum ServiceType {
    #[default]
    ClusterIP,
    NodePort,
    LoadBalancer,
}

impl Default for DatabaseSpec {
    fn default() -> Self {
        Self {
            replicas: 3,
            version: "1.2.3".into(),
            storage: Storage::default(),
            paused: false,
            hibernated: false,
            restarted_at: None,
            upgrade: UpgradePolicy::default(),
            maintenance_window: None,
            healing: Healing::default(),
            backup: None,
            restore_from: None,
            external: None,
            engine: EngineSettings::default(),
            tls: Tls::default(),
            auth: None,
            service: ClientService::default(),
            resources: None,
            labels: BTreeMap::new(),
            pod_labels: BTreeMap::new(),
            pod_annotations: BTreeMap::new(),
            pod_security_context: None,
            image_repository: None,
            image_pull_secrets: None,
            placement: Placement::default(),
        }
    }
}

impl Default for Storage {
    fn default() -> Self {
        Self {
            size: Size::gibibytes(8),
            storage_class_name: None,
            when_deleted: WhenDeleted::Retain,
            discard: Vec::new(),
        }
    }
}

impl Default for UpgradePolicy {
    fn default() -> Self {
        Self { backup_first: true, member_timeout: Duration::from_mins(5).into() }
    }
}

impl Default for Healing {
    fn default() -> Self {
        Self { replace_after: Duration::from_mins(30).into() }
    }
}

impl Default for EngineSettings {
    fn default() -> Self {
        Self { quota: None, compact_after: Duration::from_hours(1).into(), extra_flags: Vec::new() }
    }
}

impl Default for Tls {
    fn default() -> Self {
        Self {
            ca_secret: None,
            ca_signs_clients: false,
            extra_names: Vec::new(),
            certificate_lifetime: Duration::from_hours(365 * 24).into(),
            rotation_grace: Duration::from_hours(24).into(),
            rotated_at: None,
        }
    }
}

impl DatabaseSpec {
    /// `auth.enabled`, if it is set.
    pub fn auth_enabled(&self) -> Option<bool> {
        self.auth.as_ref()?.enabled
    }

    /// `auth.tenants`.
    pub fn tenants(&self) -> &[Tenant] {
        self.auth.as_ref().map_or(&[], |auth| &auth.tenants)
    }
}

impl ChronosDB {
    /// The condition of this type, unless it describes an earlier generation of the spec.
    pub fn condition(&self, r#type: &str) -> Option<&Condition> {
        let is_current = |it: &&Condition| it.type_ == r#type && it.observed_generation == self.metadata.generation;
        self.status.as_ref()?.conditions.iter().find(is_current)
    }

    /// Whether the database matches its current spec.
    pub fn is_ready(&self) -> bool {
        self.condition(conditions::READY).is_some_and(|ready| ready.status == "True")
    }

    /// The CustomResourceDefinition, including the rules that attributes on the types cannot express.
    pub fn definition() -> operator_core::Crd {
        let mut crd = operator_core::Crd::of::<Self>()
            .with_fractions_in(&["resources"])
            .with_fractions_in(&["backup", "resources"])
            .with_fractions_in(&["backup", "env"]);
        let root = crd.schema_mut();
        // A resource without a spec is a database with all defaults.
        root["required"] = serde_json::json!([]);
        let spec = &mut root["properties"]["spec"];
        spec["default"] = serde_json::json!({});
        spec["x-kubernetes-validations"] = serde_json::json!([{
            "rule": "!has(self.restoreFrom) || !has(self.restoreFrom.survivor) || !self.restoreFrom.survivor",
            "message": "a new database has no survivor: use a ChronosDBRestore for that",
        }, {
            "rule": "!has(self.restoreFrom) || !has(self.restoreFrom.setAside)",
            "message": "a new database has no set-aside data: use a ChronosDBRestore for that",
        }, {
            "rule": "!has(self.restoreFrom) || !has(self.restoreFrom.external)",
            "message": "to take an etcd over, set external.takeOver",
        }, {
            "rule": "!has(self.restoreFrom) || !has(self.external)",
            "message": "choose one of restoreFrom and external",
        }, {
            "rule": "!has(self.auth) || !has(self.auth.tenants) || size(self.auth.tenants) == 0 || !self.tls.caSignsClients",
            "message": "auth.tenants cannot go with tls.caSignsClients: anyone whom that CA gives a certificate could name themselves root",
        }, {
            "rule": "!has(self.auth) || !has(self.auth.enabled) || !self.auth.enabled || !has(self.engine.extraFlags) || \
                     self.engine.extraFlags.all(flag, !flag.startsWith('--enable-v2') || flag == '--enable-v2=false')",
            "message": "auth.enabled cannot go with --enable-v2, since the v2 API ignores these users' permissions",
        }]);
        let mut add_rule = |path: &str, rule: &str, message: &str| {
            let rules = spec.pointer_mut(&format!("{path}/x-kubernetes-validations")).and_then(|it| it.as_array_mut());
            rules.into_iter().for_each(|rules| rules.push(serde_json::json!({"rule": rule, "message": message})));
        };
        add_rule(
            "/properties/engine/properties/compactAfter",
            "!self.matches('(10[7-9][0-9]{3}|1[1-9][0-9]{4}|[2-9][0-9]{5})d')",
            "is longer than etcd can count; to keep all revisions, write Never",
        );
        add_rule(
            "/properties/tls/properties/certificateLifetime",
            "!self.matches('^(0{1,6}[dhm]|[0-9]{1,6}s){1,4}$') || duration(self.replace('d', 'h')) >= duration('1m')",
            "certificateLifetime must be at least 1m",
        );
        crd
    }
}
