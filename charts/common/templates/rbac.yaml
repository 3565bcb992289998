{{- $name := include "operator.name" . }}
{{- $rules := list }}
{{- range .Files.Get "rules.yaml" | fromYamlArray }}
{{- if or (not .when) (get $.Values (.when | default "")) }}
{{- $rules = append $rules (omit . "why" "when") }}
{{- end }}
{{- end }}
{{- $grants := list }}
{{- range uniq .Values.watchNamespaces }}
{{- /* Two releases of one name may watch one namespace while one replaces the other. */}}
{{- $grants = append $grants (dict "kind" "Role" "name" (printf "%s:%s" $.Release.Namespace $name) "namespace" . "rules" $rules) }}
{{- else }}
{{- $grants = append $grants (dict "kind" "ClusterRole" "name" $name "rules" $rules) }}
{{- end }}
{{- if .Values.leaderElection }}
{{- $lease := dict "apiGroups" (list "coordination.k8s.io") "resources" (list "leases") "verbs" (list "get" "create" "update") }}
{{- $grants = append $grants (dict "kind" "Role" "name" (printf "%s-election" $name) "namespace" .Release.Namespace "rules" (list $lease)) }}
{{- end }}
apiVersion: v1
kind: ServiceAccount
metadata:
  {{- include "operator.metadata" . | nindent 2 }}
  {{- with .Values.serviceAccount.annotations }}
  annotations:
    {{- toYaml . | nindent 4 }}
  {{- end }}
# The operator's pods ask for the token themselves.
automountServiceAccountToken: false
{{- range $grants }}
{{- $metadata := merge (pick . "name" "namespace") (dict "labels" (include "operator.labels" $ | fromYaml)) }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ .kind }}
metadata:
  {{- toYaml $metadata | nindent 2 }}
rules:
  {{- toYaml .rules | nindent 2 }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ .kind }}Binding
metadata:
  {{- toYaml $metadata | nindent 2 }}
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: {{ .kind }}
  name: {{ .name | quote }}
subjects:
  - kind: ServiceAccount
    name: {{ $name }}
    namespace: {{ $.Release.Namespace | quote }}
{{- end }}
