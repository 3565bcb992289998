OPERATOR_RESTART_ON_CONFIG_CHANGE: {{ .Values.restartOnConfigChange | quote }}
