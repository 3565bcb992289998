{{- /* Helm never upgrades what is in crds/. These carry annotations that keep them when the release goes. */}}
{{- if .Values.crds.install }}
{{- range $path, $_ := .Files.Glob "generated/crds/*" }}
---
{{- $crd := $.Files.Get $path }}
{{- with $.Values.commonLabels }}
{{- $crd = regexReplaceAllLiteral "(?m)^metadata:" $crd (printf "metadata:\n  labels: %s" (toJson .)) }}
{{- end }}
{{ $crd }}
{{- end }}
{{- end }}
