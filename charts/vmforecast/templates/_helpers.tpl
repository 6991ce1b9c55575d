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

{{- /* A whole number from a values file is a float, and would print as 2.0261001e+07. */}}
{{- define "vmforecast.text" -}}
{{ ternary . (int64 .) (kindIs "string" .) }}
{{- end -}}

{{- define "vmforecast.image" -}}
{{ .Values.image.repository }}:{{ include "vmforecast.text" (.Values.image.tag | default .Chart.AppVersion) }}
{{- end -}}

{{- /* The certificate for the external metrics API: the installed one, or else one made once for this rendering. */}}
{{- define "vmforecast.tls" -}}
{{- if not (hasKey .Release "tls") }}
{{- $name := include "vmforecast.name" . }}
{{- $data := (lookup "v1" "Secret" .Release.Namespace (printf "%s-tls" $name)).data }}
{{- if not $data }}
{{- $ca := genCA "vmforecast" 3650 }}
{{- $own := genSignedCert $name nil (list (printf "%s.%s.svc" $name .Release.Namespace)) 3650 $ca }}
{{- $data = dict "ca.crt" (b64enc $ca.Cert) "tls.crt" (b64enc $own.Cert) "tls.key" (b64enc $own.Key) }}
{{- end }}
{{- $_ := set .Release "tls" $data }}
{{- end }}
{{- toYaml .Release.tls }}
{{- end -}}
