# Every operator's alerts. `make generate` fills in <Kind>, <prefix> and <operator>, and puts them in the charts.
# Aggregating by namespace and name keeps an alert going through a change of leader.
- alert: <Kind>OperatorDown
  expr: absent(controller_runtime_max_concurrent_reconciles{controller="<prefix>"})
  for: 10m
  labels: {severity: critical}
  annotations: {summary: "Prometheus gets no metrics from <operator>. It may be down."}
- alert: <Kind>OperatorHasNoLeader
  expr: max by (name) (leader_election_master_status{name=~"<operator>(-.+)?"}) == 0
  for: 5m
  labels: {severity: critical}
  annotations: {summary: "No replica holds the Lease {{ $labels.name }}, so nothing is reconciled."}
- alert: <Kind>ReconcilesFailing
  expr: >-
    sum by (namespace, controller) (rate(controller_runtime_reconcile_errors_total{controller=~"<prefix>.*"}[10m]))
    / sum by (namespace, controller) (rate(controller_runtime_reconcile_total{controller=~"<prefix>.*"}[10m])) > 0.5
  for: 30m
  labels: {severity: warning}
  annotations: {summary: "More than half of the {{ $labels.controller }} controller's reconciles fail."}
- alert: <Kind>Stalled
  expr: max by (namespace, name) (<prefix>_stalled) == 1<unless-failed-release>
  for: 10m
  labels: {severity: warning}
  annotations: {summary: "<Kind> {{ $labels.namespace }}/{{ $labels.name }} is stalled and needs a manual fix. Its Stalled condition gives the cause."}
- alert: <Kind>NotReady
  expr: max by (namespace, name) (<prefix>_ready) == 0 unless max by (namespace, name) (<prefix>_stalled) == 1<unless-on-trial>
  for: 30m
  labels: {severity: warning}
  annotations: {summary: "<Kind> {{ $labels.namespace }}/{{ $labels.name }} has not been ready for 30 minutes."}
