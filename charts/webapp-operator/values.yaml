# Lets WebApps opt in to a restart when a ConfigMap or Secret that they reference changes.
# The operator may then list and watch Secrets and ConfigMaps.
restartOnConfigChange: false

# The Prometheus that the checks of releases ask, such as http://prometheus.monitoring.svc:9090. Whoever can write a
# WebApp can then query it.
prometheusUrl: ""

image:
  repository: ghcr.io/novacraft/webapp-operator
  # Empty is the chart's appVersion.
  tag: ""
  # Pins the image, as sha256:...
  digest: ""
  pullPolicy: IfNotPresent

resources:
  requests:
    cpu: 10m
    memory: 32Mi
  limits:
    memory: 256Mi

# --- From here on, `make generate` copies charts/common/values.yaml. ---

# Replaces the registry of every image that this chart chooses, and keeps the rest of its name.
# With `registry.example.com/mirror`, ghcr.io/novacraft/x becomes registry.example.com/mirror/novacraft/x.
imageRegistry: ""
# For the operator's own pods, as [{name: my-secret}].
imagePullSecrets: []
# Labels for every object of the release, pods included.
commonLabels: {}
# These two are merged into defaults that pass `restricted` Pod Security. The defaults set no user, so the pods run as
# the image's user 65532, or on OpenShift as the namespace's. To choose one, set runAsUser, runAsGroup and fsGroup.
podSecurityContext: {}
securityContext: {}
# HTTP_PROXY, HTTPS_PROXY and NO_PROXY. The API server and the databases' members are always reached directly.
proxy:
  httpProxy: ""
  httpsProxy: ""
  noProxy: localhost,127.0.0.1,.svc,.cluster.local

# One replica is the leader, and the others are on standby.
replicas: 2
# May be switched off only with one replica.
leaderElection: true
# Watch only these namespaces, with Roles in place of a ClusterRole. Empty watches all.
watchNamespaces: []
# How many resources are reconciled at once. 0 uses the operator's default.
concurrency: 0
# error, warn, info, debug or trace.
logLevel: info
# text or json.
logFormat: text
extraEnv: []

crds:
  # The CRDs are upgraded with the chart and kept on uninstall. Only one release in a cluster can own them.
  install: true
rbac:
  # Give Kubernetes' view, edit and admin roles access to these kinds. Ignored with watchNamespaces.
  aggregate: true
serviceAccount:
  annotations: {}

podLabels: {}
podAnnotations: {}
nodeSelector: {}
tolerations: []
affinity: {}
# Empty spreads the replicas over nodes where that is possible.
topologySpreadConstraints: []
priorityClassName: ""
podDisruptionBudget:
  # Created only with two replicas or more.
  enabled: true

networkPolicy:
  # Block all ingress to the operator's pods except scrapes of their metrics.
  enabled: false
  # NetworkPolicy peers that may scrape. Empty allows all.
  metricsFrom: []
  # NetworkPolicy egress rules. Empty allows all egress. If you set any, allow the API server and DNS.
  egress: []

metrics:
  # prometheus.io/* annotations on the operator's pods.
  scrapeAnnotations: true
  # These two need the Prometheus Operator's CRDs.
  serviceMonitor:
    enabled: false
    labels: {}
    interval: 30s
  prometheusRule:
    enabled: false
    labels: {}
  # A ConfigMap for Grafana's dashboard sidecar.
  dashboard:
    enabled: false
    labels:
      grafana_dashboard: "1"
