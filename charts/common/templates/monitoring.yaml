{{- $metrics := .Values.metrics }}
{{- if $metrics.serviceMonitor.enabled }}
apiVersion: v1
kind: Service
metadata:
  {{- include "operator.metadata" . | nindent 2 }}
spec:
  clusterIP: None
  # An operator that is not ready is the one to look at.
  publishNotReadyAddresses: true
  selector:
    {{- include "operator.selector" . | nindent 4 }}
  ports:
    - name: metrics
      port: 8080
      targetPort: metrics
---
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata:
  {{- mergeOverwrite (include "operator.metadata" . | fromYaml) (pick $metrics.serviceMonitor "labels") | toYaml | nindent 2 }}
spec:
  jobLabel: app.kubernetes.io/name
  selector:
    matchLabels:
      {{- include "operator.selector" . | nindent 6 }}
  endpoints:
    - port: metrics
      interval: {{ $metrics.serviceMonitor.interval }}
      # Keeps a resource's namespace on its series, where Prometheus would put the operator's.
      honorLabels: true
{{- end }}
{{- if $metrics.prometheusRule.enabled }}
---
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  {{- mergeOverwrite (include "operator.metadata" . | fromYaml) (pick $metrics.prometheusRule "labels") | toYaml | nindent 2 }}
spec:
  {{- .Files.Get "generated/alerts.yaml" | fromYaml | toYaml | nindent 2 }}
{{- end }}
{{- if $metrics.dashboard.enabled }}
---
apiVersion: v1
kind: ConfigMap
metadata:
  {{- mergeOverwrite (include "operator.metadata" . | fromYaml) (pick $metrics.dashboard "labels") | toYaml | nindent 2 }}
data:
  {{ .Chart.Name }}.json: {{ .Files.Get "generated/dashboard.json" | toJson }}
{{- end }}
