# A Secret, since a CLI configuration may have a token in it, and a proxy's address a password.
apiVersion: v1
kind: Secret
metadata:
  name: {{ .Release.Name }}-settings
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "terrane.labels" . | nindent 4 }}
data:
  cli-config: {{ .Values.cliConfig | b64enc | quote }}
  {{- range $name, $value := .Values.passEnv }}
  {{ printf "env.%s" $name | quote }}: {{ toString $value | b64enc | quote }}
  {{- end }}
