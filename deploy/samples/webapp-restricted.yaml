# Runs in a namespace that enforces the `restricted` Pod Security level. The image runs as user 101, on port 8080.
apiVersion: web.novacraft.com/v1
kind: WebApp
metadata:
  name: restricted-webapp
spec:
  image: nginxdemos/nginx-hello
  replicas: 2
  port: 8080
  restricted: true
  podSecurityContext:
    runAsUser: 101
  disruptionBudget: {}
