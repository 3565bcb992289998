{{- $monitor := .Values.databases.podMonitor }}
{{- if $monitor.enabled }}
apiVersion: monitoring.coreos.com/v1
kind: PodMonitor
metadata:
  {{- mergeOverwrite (include "operator.metadata" . | fromYaml) (pick $monitor "labels") | toYaml | nindent 2 }}
spec:
  jobLabel: app.kubernetes.io/name
  namespaceSelector:
    {{- with .Values.watchNamespaces }}
    matchNames: {{ toJson . }}
    {{- else }}
    any: true
    {{- end }}
  selector:
    matchLabels:
      app.kubernetes.io/name: chronosdb
      db.novacraft.com/component: member
  podMetricsEndpoints:
    - port: metrics
      interval: {{ $monitor.interval }}
      relabelings:
        - sourceLabels: [__meta_kubernetes_pod_label_db_novacraft_com_database]
          targetLabel: database
{{- end }}
