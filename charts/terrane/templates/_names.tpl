{{- define "terrane.labels" -}}
app.kubernetes.io/name: terrane
app.kubernetes.io/instance: {{ .Release.Name | quote }}
{{- end }}

{{- define "terrane.image" -}}
{{ .Values.image.repository }}:{{ .Values.image.tag | default .Chart.AppVersion }}
{{- end }}
