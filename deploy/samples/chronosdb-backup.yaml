apiVersion: db.novacraft.com/v1alpha1
kind: ChronosDBBackup
metadata:
  name: my-backup
spec:
  database: my-chronos-instance
