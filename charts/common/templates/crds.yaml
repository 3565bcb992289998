{{- /* Helm never upgrades what is in crds/. These carry annotations that keep them when the release goes. */}}
{{- if .Values.crds.install }}
{{- range $path, $_ := .Files.Glob "generated/crds/*" }}
---
{{ $.Files.Get $path }}
{{- end }}
{{- end }}
