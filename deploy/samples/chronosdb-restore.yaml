# Replaces all that the database holds with the backup's content.
apiVersion: db.novacraft.com/v1alpha1
kind: ChronosDBRestore
metadata:
  name: my-restore
spec:
  database: my-chronos-instance
  source:
    backupName: my-backup
