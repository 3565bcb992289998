- alert: <Kind>Unavailable
  expr: max by (namespace, name) (<prefix>_ready_replicas) == 0 and max by (namespace, name) (<prefix>_desired_replicas) > 0
  for: 5m
  labels: {severity: critical}
  annotations: {summary: "<Kind> {{ $labels.namespace }}/{{ $labels.name }} has no ready pod."}
