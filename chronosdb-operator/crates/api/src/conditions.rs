//! The types of the conditions in the status.

/// Whether the database serves, whatever else is going on.
pub const AVAILABLE: &str = "Available";
pub const EVEN_SIZE: &str = "EvenSize";
pub const DELETES_DATA: &str = "DeletesData";
pub const ENGINE_OUTDATED: &str = "EngineOutdated";
pub const ROTATING: &str = "RotatingCA";
pub const MAINTENANCE_PENDING: &str = "MaintenancePending";
pub const UNWISE_SETTINGS: &str = "UnwiseSettings";
pub const DATA_SET_ASIDE: &str = "DataSetAside";
pub const AUTH_ENABLED: &str = "AuthEnabled";

pub const BACKUP_FAILING: &str = "BackupFailing";
pub const BACKUPS_AT_RISK: &str = "BackupsAtRisk";
pub const BACKUP_VOLUME_DIFFERS: &str = "BackupVolumeDiffers";
pub const RETENTION_DELAYED: &str = "RetentionDelayed";
pub const ARCHIVING: &str = "Archiving";
pub const RESTORE_FROM_IGNORED: &str = "RestoreFromIgnored";
