- row: Databases
  panels:
    - title: Phase, and that of the last upgrade
      queries:
        "{{namespace}}/{{name}} {{phase}}": >-
          max by (namespace, name, phase) ({__name__=~"chronosdb_(upgrade_)?phase", namespace=~"$namespace"})
    - title: Healthy members
      queries:
        "{{namespace}}/{{name}}": max by (namespace, name) (chronosdb_healthy_members{namespace=~"$namespace"})
    - title: Has a leader
      queries:
        "{{namespace}}/{{name}}": max by (namespace, name) (chronosdb_has_leader{namespace=~"$namespace"})
    - title: Size against quota
      unit: percentunit
      queries:
        "{{namespace}}/{{name}}": max by (namespace, name) (chronosdb_size_bytes{namespace=~"$namespace"} / chronosdb_quota_bytes)
    - title: Time until a certificate expires
      unit: s
      queries:
        "{{namespace}}/{{name}}": >-
          min by (namespace, name) (chronosdb_certificate_expiry_timestamp_seconds{namespace=~"$namespace"}) - time()
- row: Backups
  panels:
    - title: Age of the newest backup
      unit: s
      queries:
        "{{namespace}}/{{name}}": >-
          time() - max by (namespace, name) (chronosdb_backup_last_success_timestamp_seconds{namespace=~"$namespace"} > 0)
    - title: Duration of the newest backup
      unit: s
      queries:
        "{{namespace}}/{{name}}": max by (namespace, name) (chronosdb_backup_last_duration_seconds{namespace=~"$namespace"})
    - title: Archive lag
      unit: s
      queries:
        "{{namespace}}/{{name}}": max by (namespace, name) (chronosdb_archive_lag_seconds{namespace=~"$namespace"})
- row: Members
  panels:
    - title: Committed proposals
      unit: ops
      queries:
        "{{namespace}}/{{database}}": >-
          max by (namespace, database)
          (rate(etcd_server_proposals_committed_total{database!="", namespace=~"$namespace"}[$__rate_interval]))
    - title: Log sync, 99th percentile
      unit: s
      queries:
        "{{namespace}}/{{pod}}": >-
          histogram_quantile(0.99, sum by (namespace, pod, le)
          (rate(etcd_disk_wal_fsync_duration_seconds_bucket{database!="", namespace=~"$namespace"}[$__rate_interval])))
    - title: Leader changes in an hour
      queries:
        "{{namespace}}/{{database}}": >-
          max by (namespace, database)
          (increase(etcd_server_leader_changes_seen_total{database!="", namespace=~"$namespace"}[1h]))
