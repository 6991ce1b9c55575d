{{- define "vmforecast.name" -}}
{{- ternary .Release.Name (printf "%s-vmforecast" .Release.Name) (contains "vmforecast" .Release.Name) | trunc 56 | trimSuffix "-" -}}
{{- end -}}

{{- define "vmforecast.selector" -}}
app.kubernetes.io/name: vmforecast
app.kubernetes.io/instance: {{ .Release.Name | quote }}
{{- end -}}

{{- define "vmforecast.labels" -}}
{{ include "vmforecast.selector" . }}
app.kubernetes.io/version: {{ .Chart.AppVersion | quote }}
app.kubernetes.io/managed-by: {{ .Release.Service }}
{{- end -}}

{{- define "vmforecast.metadata" -}}
name: {{ include "vmforecast.name" . }}
namespace: {{ .Release.Namespace | quote }}
labels: {{- include "vmforecast.labels" . | nindent 2 }}
{{- end -}}

{{- define "vmforecast.image" -}}
{{ .Values.image.repository }}:{{ .Values.image.tag | default .Chart.AppVersion }}
{{- end -}}
