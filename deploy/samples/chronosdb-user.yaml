# The database needs `auth: {enabled: true}`.
apiVersion: db.novacraft.com/v1alpha1
kind: ChronosDBUser
metadata:
  name: app
spec:
  database: my-chronos-instance
  permissions:
    - {prefix: /app/, access: ReadWrite}
