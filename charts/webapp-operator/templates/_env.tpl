OPERATOR_RESTART_ON_CONFIG_CHANGE: {{ .Values.restartOnConfigChange | quote }}
{{- with .Values.prometheusUrl }}
OPERATOR_PROMETHEUS_URL: {{ quote . }}
{{- end }}
