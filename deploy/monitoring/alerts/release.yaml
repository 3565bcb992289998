- alert: WebAppReleaseFailed
  expr: max by (namespace, name, phase) (webapp_release_phase{phase=~"Failed|RolledBack"}) == 1
  labels: {severity: warning}
  annotations: {summary: "A release of WebApp {{ $labels.namespace }}/{{ $labels.name }} has failed its trial ({{ $labels.phase }})."}
- alert: WebAppReleasePaused
  expr: max by (namespace, name) (webapp_release_phase{phase="Paused"}) == 1
  for: 24h
  labels: {severity: warning}
  annotations: {summary: "A release of WebApp {{ $labels.namespace }}/{{ $labels.name }} has waited a day to be promoted."}
