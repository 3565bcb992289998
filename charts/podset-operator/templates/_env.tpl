{{- define "operator.env" -}}
OPERATOR_DEFAULT_IMAGE: {{ include "operator.mirrored" (list . .Values.defaultImage) | quote }}
{{- end -}}
