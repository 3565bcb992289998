{{- if and .Values.rbac.aggregate (not .Values.watchNamespaces) }}
{{- $crds := list }}
{{- range $path, $_ := .Files.Glob "generated/crds/*" }}
{{- $crds = append $crds ($.Files.Get $path | fromYaml).spec }}
{{- end }}
{{- /* Kubernetes includes view in edit, and edit in admin. */}}
{{- range $role, $verbs := dict "view" (list "get" "list" "watch") "edit" (list "create" "update" "patch" "delete" "deletecollection") }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: {{ include "operator.name" $ }}-{{ $role }}
  labels:
    {{- include "operator.labels" $ | nindent 4 }}
    rbac.authorization.k8s.io/aggregate-to-{{ $role }}: "true"
rules:
  {{- range $crds }}
  - apiGroups: [{{ .group }}]
    resources:
      - {{ .names.plural }}
      {{- if hasKey (first .versions).subresources "scale" }}
      - {{ .names.plural }}/scale
      {{- end }}
      {{- if eq $role "view" }}
      - {{ .names.plural }}/status
      {{- end }}
    verbs: {{ toJson $verbs }}
  {{- end }}
{{- end }}
{{- end }}
