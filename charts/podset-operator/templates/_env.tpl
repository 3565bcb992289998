OPERATOR_DEFAULT_IMAGE: {{ include "operator.mirrored" (list . .Values.defaultImage) | quote }}
{{- with .Values.defaultPod }}
OPERATOR_DEFAULT_POD: {{ toJson . | quote }}
{{- end }}
