OPERATOR_AGENT_IMAGE: {{ include "operator.image" . | quote }}
OPERATOR_AGENT_PULL_POLICY: {{ .Values.image.pullPolicy | quote }}
OPERATOR_CATALOG: {{ toJson .Values.catalog | quote }}
OPERATOR_CLUSTER_DOMAIN: {{ .Values.clusterDomain | quote }}
OPERATOR_ENGINE_REPOSITORY: {{ include "operator.mirrored" (list . .Values.engineRepository) | quote }}
{{- /* `helm upgrade --reuse-values` knows no newer default. */}}
OPERATOR_MAX_BACKUP_JOBS: {{ .Values.maxBackupJobs | default 6 | quote }}
OPERATOR_MAX_REPLACEMENTS: {{ .Values.maxReplacements | quote }}
OPERATOR_NETWORK_POLICY: {{ .Values.databases.networkPolicy | quote }}
{{- $proxy := .Values.proxy | default dict }}
{{- if or $proxy.httpProxy $proxy.httpsProxy }}
OPERATOR_WORKERS_INHERIT_PROXY: "true"
{{- end }}
